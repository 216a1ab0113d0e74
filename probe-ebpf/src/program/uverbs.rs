//! The uverbs read path: `ibv_read_counters`.
//!
//! A call is seen three times. A kprobe on `ib_uverbs_ioctl` notes it for its thread, a kprobe on
//! `uverbs_copy_to` sends the values that are about to be copied to the reader, and the return of
//! the `ioctl` system call gives the result. A return probe on the module's function would be
//! simpler, but the kernel keeps only a few of those pending and drops the rest in silence.

use aya_ebpf::{
    EbpfContext,
    helpers::{bpf_get_current_cgroup_id, bpf_get_current_pid_tgid, bpf_ktime_get_ns, generated},
    macros::{fexit, kprobe, map, raw_tracepoint},
    maps::HashMap,
    programs::{FExitContext, ProbeContext, RawTracePointContext},
};
use aya_log_ebpf::{debug, warn};
use bytemuck::Zeroable as _;
use kcompat_ebpf::{COMM_LEN, Call, Loss, MAX_CALLS, NO_OFFSET, state, tag};

use crate::{
    control, filter,
    memory::{self, Offset},
    output,
    uverbs_abi::{self as abi, VERBS_IOCTL},
};

macro_rules! offsets {
    ($($name:ident),* $(,)?) => {
        $(
            #[unsafe(no_mangle)]
            static $name: Offset = Offset::new(NO_OFFSET);
        )*
    };
}

offsets!(
    REGS_COMMAND,
    REGS_COMPAT_COMMAND,
    REGS_REQUEST,
    FILE_INODE,
    INODE_RDEV,
    FILE_PRIVATE_DATA,
    UVERBS_FILE_DEVICE,
    UVERBS_DEVICE_IB_DEV,
    IB_DEVICE_NAME,
);

const EBADF: i32 = 9;
const ENOTTY: i32 = 25;

/// The calls that have begun and not returned, by thread.
#[map]
static CALLS: HashMap<u64, Call> = HashMap::with_max_entries(MAX_CALLS, 0);

/// `ib_uverbs_ioctl(file, command, request)`.
#[kprobe]
pub fn uverbs_enter(ctx: ProbeContext) -> u32 {
    let _ = enter(&ctx);
    0
}

/// `uverbs_copy_to(bundle, attribute, from, size)`.
#[kprobe]
pub fn uverbs_values(ctx: ProbeContext) -> u32 {
    let _ = values(&ctx);
    0
}

/// The return of the native `ioctl` system call.
#[fexit]
pub fn uverbs_exit(ctx: FExitContext) -> u32 {
    let regs: u64 = ctx.arg(0);
    if register(regs, &REGS_COMMAND) as u32 == VERBS_IOCTL {
        leave(&ctx, register(regs, &REGS_REQUEST), ctx.arg(1));
    }
    0
}

/// The return of the `ioctl` system call of 32-bit programs.
#[fexit]
pub fn uverbs_exit32(ctx: FExitContext) -> u32 {
    let regs: u64 = ctx.arg(0);
    if register(regs, &REGS_COMPAT_COMMAND) as u32 == VERBS_IOCTL {
        let request = register(regs, &REGS_REQUEST) & u64::from(u32::MAX);
        leave(&ctx, request, ctx.arg(1));
    }
    0
}

/// The return of any system call, on kernels that have no fexit.
#[raw_tracepoint]
pub fn uverbs_sys_exit(ctx: RawTracePointContext) -> u32 {
    let regs: u64 = ctx.arg(0);
    let is_verb = |command| memory::member::<u32>(regs, command) == Some(VERBS_IOCTL);
    let mask = if is_verb(&REGS_COMMAND) {
        u64::MAX
    } else if is_verb(&REGS_COMPAT_COMMAND) {
        u64::from(u32::MAX)
    } else {
        return 0;
    };
    if let Some(request) = memory::member::<u64>(regs, &REGS_REQUEST) {
        leave(&ctx, request & mask, ctx.arg(1));
    }
    0
}

/// A saved register, by a plain load: every `ioctl` on the machine pays for this one.
#[inline(always)]
fn register(regs: u64, offset: &Offset) -> u64 {
    // SAFETY: the verifier knows both `regs` as a `pt_regs` and the offset, and checks the load.
    unsafe { *((regs + u64::from(offset.load())) as *const u64) }
}

#[inline(always)]
fn enter(ctx: &ProbeContext) -> Option<()> {
    if ctx.arg::<u64>(1)? as u32 != VERBS_IOCTL {
        return None;
    }
    let (file, request): (u64, u64) = (ctx.arg(0)?, ctx.arg(2)?);
    let thread = bpf_get_current_pid_tgid();
    forget_stale_call(ctx, thread);

    let identified = abi::is_counters_read(request);
    if identified == Some(false) {
        return None;
    }
    let mut call = Call::zeroed();
    call.tag = tag::UVERBS_READ;
    call.thread = thread;
    call.request = request;
    // SAFETY: these helpers take no pointer but `comm`, whose length they are given.
    unsafe {
        call.start_ns = bpf_ktime_get_ns();
        call.cgroup_id = bpf_get_current_cgroup_id();
        generated::bpf_get_current_comm(call.comm.as_mut_ptr().cast(), COMM_LEN as u32);
    }
    call.device_number = device_number(file).unwrap_or(0);
    if let Some(name) = device_name(file) {
        memory::kernel_string(name, &mut call.device);
    }
    if identified.is_none() {
        call.state |= state::UNIDENTIFIED;
    }
    // An unwanted call is noted too, so that its return is not taken for a missed start.
    if control::is_armed() && filter::passes(&call) {
        call.state |= state::WANTED;
    }
    // If the table is full, the call's return finds nothing and counts the loss.
    CALLS.insert(thread, &call, 0).ok()
}

/// Drops what is left of a call whose return was missed, before this call could complete it.
#[inline(always)]
fn forget_stale_call(ctx: &ProbeContext, thread: u64) {
    if let Some(stale) = current_call(thread) {
        if stale.state & (state::WANTED | state::UNIDENTIFIED) == state::WANTED {
            control::count(Loss::EndMissed);
            warn!(ctx, "uverbs: thread {} returned unseen", thread as u32);
        }
        let _ = CALLS.remove(thread);
    }
}

#[inline(always)]
fn device_number(file: u64) -> Option<u32> {
    memory::member(memory::member(file, &FILE_INODE)?, &INODE_RDEV)
}

#[inline(always)]
fn device_name(file: u64) -> Option<u64> {
    let uverbs_file = memory::member(file, &FILE_PRIVATE_DATA)?;
    let uverbs_device = memory::member(uverbs_file, &UVERBS_FILE_DEVICE)?;
    let device = memory::member(uverbs_device, &UVERBS_DEVICE_IB_DEV)?;
    memory::address(device, &IB_DEVICE_NAME)
}

#[inline(always)]
fn values(ctx: &ProbeContext) -> Option<()> {
    // A driver may copy out attributes of its own during the same call.
    if ctx.arg::<u64>(1)? as u16 != abi::ATTR_BUFFER {
        return None;
    }
    let call = current_call(bpf_get_current_pid_tgid())?;
    if call.state & state::WANTED == 0 || !identify(call) {
        return None;
    }
    let count = ctx.arg::<u64>(3)? / size_of::<u64>() as u64;
    call.state |= match output::send_values(call, ctx.arg(2)?, count) {
        Ok(()) => state::VALUES_SENT,
        Err(Loss::RingFull) => state::VALUES_DROPPED,
        Err(_) => 0,
    };
    Some(())
}

#[inline(always)]
fn leave<C: EbpfContext>(ctx: &C, request: u64, result: i64) {
    let thread = bpf_get_current_pid_tgid();
    let result = result as i32;
    let Some(call) = current_call(thread) else {
        // These two errors mean that the descriptor was not an RDMA device's.
        if result != -EBADF && result != -ENOTTY {
            count_missed_start(request);
        }
        return;
    };
    if call.request != request {
        // The noted call's return was missed, and so was this one's entry.
        if call.state & state::WANTED != 0 {
            control::count(Loss::EndMissed);
        }
        count_missed_start(request);
    } else if call.state & state::WANTED != 0 && identify(call) {
        call.result = result;
        match finish(call) {
            Ok(()) => debug!(ctx, "uverbs: thread {} got {}", thread as u32, result),
            Err(Loss::RingFull) => control::count(Loss::RingFull),
            Err(_) => control::count(Loss::ValuesMissed),
        }
    }
    let _ = CALLS.remove(thread);
}

#[inline(always)]
fn count_missed_start(request: u64) {
    if control::is_armed() && abi::is_counters_read(request) == Some(true) {
        control::count(Loss::StartMissed);
    }
}

#[inline(always)]
fn finish(call: &mut Call) -> Result<(), Loss> {
    if call.result == 0 && call.state & state::VALUES_SENT == 0 {
        return Err(if call.state & state::VALUES_DROPPED != 0 {
            Loss::RingFull
        } else {
            Loss::ValuesMissed
        });
    }
    // SAFETY: the helper takes no argument.
    call.end_ns = unsafe { bpf_ktime_get_ns() };
    // Read now rather than at entry, because the kernel has since paged the request in.
    if let Some(flags) = abi::flags(call.request) {
        call.flags = flags;
        call.state |= state::HAS_FLAGS;
    }
    output::send_call(call)
}

/// Whether `call` reads counters, looking again at a request that was paged out at entry.
#[inline(always)]
fn identify(call: &mut Call) -> bool {
    if call.state & state::UNIDENTIFIED != 0 && abi::is_counters_read(call.request) == Some(true) {
        call.state &= !state::UNIDENTIFIED;
    }
    call.state & state::UNIDENTIFIED == 0
}

#[inline(always)]
fn current_call(thread: u64) -> Option<&'static mut Call> {
    // SAFETY: only the thread that an entry is keyed by changes or removes it, and each hook
    // holds one such reference at a time.
    CALLS.get_ptr_mut(thread).map(|call| unsafe { &mut *call })
}
