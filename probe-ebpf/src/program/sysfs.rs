//! Counters that are read as files, in `hw_counters/` and `counters/`.
//!
//! A kprobe on the function that formats the counter notes the call. By `kernfs_seq_stop` the text
//! is in the file's buffer, and the file's place in sysfs tells the counter, the port and the
//! device, so that none of the module's layouts is needed.

use aya_ebpf::{
    macros::{fexit, kprobe},
    programs::{FExitContext, ProbeContext},
};
use kcompat_ebpf::{Call, SysfsFile, state, tag};

use crate::{
    calls,
    memory::{self, FILE_PRIVATE_DATA, offsets},
    netlink, output, umad,
};

offsets!(
    KIOCB_FILE,
    SEQ_FILE_BUF,
    SEQ_FILE_PRIVATE,
    KERNFS_FILE_NODE,
    KERNFS_NODE_NAME,
    KERNFS_NODE_PARENT,
);

/// `show_pma_counter`.
#[kprobe]
pub fn mad_sysfs_enter(_ctx: ProbeContext) -> u32 {
    calls::open(&calls::begin(tag::MAD_SYSFS, 0));
    0
}

/// `get_perf_mad(device, port, attribute, ...)`, which tells how wide the counter is.
#[kprobe]
pub fn mad_sysfs_attribute(ctx: ProbeContext) -> u32 {
    if let Some(call) = calls::current_of(tag::MAD_SYSFS) {
        call.mad.attribute = u16::from_be(ctx.arg::<u64>(2).unwrap_or(0) as u16);
    }
    0
}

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

/// Completes the hwstats probe's call at the return of a system call.
#[inline(always)]
pub fn leave_hwstats(result: i64) {
    match current() {
        Some(call) => calls::finish(call, result),
        None => netlink::leave(),
    }
}

/// The same for the mad probe.
#[inline(always)]
pub fn leave_mad(result: i64) {
    match calls::current() {
        Some(call) if call.tag == tag::MAD_UMAD => umad::leave(call, result),
        Some(call) => calls::finish(call, result),
        None => {}
    }
}

#[inline(always)]
fn current() -> Option<&'static mut Call> {
    calls::current().filter(|call| matches!(call.tag, tag::HWSTATS_SYSFS | tag::MAD_SYSFS))
}

#[inline(always)]
fn capture(ctx: &ProbeContext) -> Option<()> {
    let call = current()?;
    if call.state & state::CAPTURED != 0 {
        // This is a later read, whose result must not pass for that of the noted one.
        calls::abandon();
        return None;
    }
    call.state |= state::CAPTURED;
    call.object = ctx.arg(0)?;
    let text = memory::member(call.object, &SEQ_FILE_BUF)?;
    let open_file = memory::member(call.object, &SEQ_FILE_PRIVATE)?;
    let file = memory::member(open_file, &KERNFS_FILE_NODE)?;

    // The file is in DEVICE/FOLDER, or in DEVICE/ports/PORT/FOLDER.
    let owner = parent(parent(file)?)?;
    let above = parent(owner)?;
    let mut word = [0; 8];
    memory::kernel_string(name(above)?, &mut word);
    let is_of_port = word == *b"ports\0\0\0";
    let device = if is_of_port { parent(above)? } else { owner };
    calls::name_device(call, name(device)?);

    let (file_name, port_name) = (name(file)?, name(owner)?);
    if calls::is_wanted(call) {
        output::send_part::<SysfsFile>(call, tag::VALUES, |room| {
            // SAFETY: the room is ours until it is sent, and any bytes are a valid `SysfsFile`.
            let room = unsafe { &mut *room };
            memory::kernel_string(file_name, &mut room.name);
            memory::kernel_string(if is_of_port { port_name } else { 0 }, &mut room.port);
            memory::kernel_string(text, &mut room.text);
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
