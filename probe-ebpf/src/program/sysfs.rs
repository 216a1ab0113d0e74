//! Reads of the sysfs files in `hw_counters/` and `counters/`, shared by hwstats and mad.
//!
//! The read path's kprobe on the `show` function opens the call. At `kernfs_seq_stop` the text is
//! in the file's buffer, and the file's kernfs path gives the counter, the port and the device, so
//! no layout of `ib_core` is needed.

use aya_ebpf::{
    macros::{fexit, kprobe},
    programs::{FExitContext, ProbeContext},
};
use kcompat_ebpf::{Call, SysfsFile, state, tag};

use crate::{
    calls,
    memory::{self, FILE_PRIVATE_DATA, KERNFS_NODE_NAME, KERNFS_NODE_PARENT, offsets},
    output,
};

offsets!(KIOCB_FILE, SEQ_FILE_BUF, SEQ_FILE_PRIVATE, KERNFS_FILE_NODE,);

/// `kernfs_seq_stop(seq_file, position)`.
#[kprobe]
pub fn sysfs_values(ctx: ProbeContext) -> u32 {
    let _ = capture(&ctx);
    0
}

/// The return of `kernfs_fop_read_iter(kiocb, iterator)`.
#[fexit]
pub fn sysfs_exit(ctx: FExitContext) -> u32 {
    if let Some(call) = current() {
        let file = memory::member(ctx.arg(0), &KIOCB_FILE);
        let seq_file = file.and_then(|file| memory::member(file, &FILE_PRIVATE_DATA));
        if seq_file == Some(call.object) {
            calls::finish(call, ctx.arg(2));
        } else {
            calls::abandon();
        }
    }
    0
}

/// Returns the current thread's call if it is a sysfs read.
#[inline(always)]
pub fn current() -> Option<&'static mut Call> {
    calls::current().filter(|call| matches!(call.tag, tag::HWSTATS_SYSFS | tag::MAD_SYSFS))
}

#[inline(always)]
fn capture(ctx: &ProbeContext) -> Option<()> {
    let call = current()?;
    if call.state & state::CAPTURED != 0 {
        // This is a later read, whose result must not be attributed to the open call.
        calls::abandon();
        return None;
    }
    call.state |= state::CAPTURED;
    call.object = ctx.arg(0)?;
    let text = memory::member(call.object, &SEQ_FILE_BUF)?;
    let open_file = memory::member(call.object, &SEQ_FILE_PRIVATE)?;
    let file = memory::member(open_file, &KERNFS_FILE_NODE)?;

    // The file is in DEVICE/DIRECTORY, or in DEVICE/ports/PORT/DIRECTORY.
    let owner = parent(parent(file)?)?;
    let above = parent(owner)?;
    let mut above_name = [0; 8];
    memory::kernel_string(name(above)?, &mut above_name);
    let is_port_file = above_name == *b"ports\0\0\0";
    let device = if is_port_file { parent(above)? } else { owner };
    calls::name_device(call, name(device)?);

    let (file_name, port_name) = (name(file)?, name(owner)?);
    if calls::is_wanted(call) {
        output::send_payload::<SysfsFile>(call, tag::VALUES, |slot| {
            // SAFETY: the reservation is ours until it is sent, and any bytes are a `SysfsFile`.
            let slot = unsafe { &mut *slot };
            memory::kernel_string(file_name, &mut slot.name);
            memory::kernel_string(if is_port_file { port_name } else { 0 }, &mut slot.port);
            memory::kernel_string(text, &mut slot.text);
            Some(size_of::<SysfsFile>() as u32)
        });
    }
    Some(())
}

#[inline(always)]
fn parent(node: u64) -> Option<u64> {
    memory::member(node, &KERNFS_NODE_PARENT)
}

#[inline(always)]
fn name(node: u64) -> Option<u64> {
    memory::member(node, &KERNFS_NODE_NAME)
}
