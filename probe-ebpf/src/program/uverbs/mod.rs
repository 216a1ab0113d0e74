//! The uverbs read path: `ibv_read_counters`.
//!
//! A kprobe on `ib_uverbs_ioctl` opens the call, a kprobe on `uverbs_copy_to` sends the values that
//! are about to be copied to the reader, and the return of the `ioctl` system call gives the
//! result.

mod abi;

use core::mem::MaybeUninit;

use aya_ebpf::{
    EbpfContext,
    macros::{fexit, kprobe},
    programs::{FExitContext, ProbeContext},
};
use aya_log_ebpf::debug;
use kcompat_ebpf::{Call, Loss, state, tag};

use self::abi::VERBS_IOCTL;
use crate::{
    calls, control,
    memory::{self, FILE_PRIVATE_DATA, Offset, offsets},
    output::{self, Source},
};

offsets!(
    REGS_COMMAND,
    REGS_COMPAT_COMMAND,
    REGS_REQUEST,
    UVERBS_FILE_DEVICE,
    UVERBS_DEVICE_IB_DEV,
);

const EBADF: i32 = 9;
const ENOTTY: i32 = 25;

/// `ib_uverbs_ioctl(file, command, request)`.
#[kprobe]
pub fn uverbs_enter(ctx: ProbeContext) -> u32 {
    let _ = enter(&ctx);
    0
}

/// `mlx5_ib_read_counters(counters, attributes, bundle)`.
#[kprobe]
pub fn uverbs_mlx5(ctx: ProbeContext) -> u32 {
    let _ = descriptions(&ctx);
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
    if register::<u32>(regs, &REGS_COMMAND) == VERBS_IOCTL {
        leave(&ctx, register(regs, &REGS_REQUEST), ctx.arg(1));
    }
    0
}

/// The return of the `ioctl` system call of 32-bit programs.
#[fexit]
pub fn uverbs_exit32(ctx: FExitContext) -> u32 {
    let regs: u64 = ctx.arg(0);
    if register::<u32>(regs, &REGS_COMPAT_COMMAND) == VERBS_IOCTL {
        let request = register::<u32>(regs, &REGS_REQUEST).into();
        leave(&ctx, request, ctx.arg(1));
    }
    0
}

/// Completes the current thread's call at the return of any system call.
#[inline(always)]
pub fn leave_any<C: EbpfContext>(ctx: &C, regs: u64, result: i64) {
    let is_verb = |command| memory::member::<u32>(regs, command) == Some(VERBS_IOCTL);
    let mask = if is_verb(&REGS_COMMAND) {
        u64::MAX
    } else if is_verb(&REGS_COMPAT_COMMAND) {
        u64::from(u32::MAX)
    } else {
        return;
    };
    if let Some(request) = memory::member::<u64>(regs, &REGS_REQUEST) {
        leave(ctx, request & mask, result);
    }
}

/// Reads a saved register, or its low half, with a direct load, because this runs for every `ioctl`
/// on the machine.
#[inline(always)]
fn register<T: Copy>(regs: u64, offset: &Offset) -> T {
    // SAFETY: the verifier knows both `regs` as a `pt_regs` and the offset, and checks the load.
    unsafe { *((regs + u64::from(offset.load())) as *const T) }
}

#[inline(always)]
fn enter(ctx: &ProbeContext) -> Option<()> {
    if ctx.arg::<u64>(1)? as u32 != VERBS_IOCTL {
        return None;
    }
    let (file, request): (u64, u64) = (ctx.arg(0)?, ctx.arg(2)?);
    let identified = abi::is_counters_read(request);
    if identified == Some(false) {
        calls::abandon();
        return None;
    }
    let mut slot = MaybeUninit::uninit();
    let call = calls::begin(&mut slot, tag::UVERBS, request);
    call.device_number = memory::device_number(file);
    if let Some(device) = device(file) {
        calls::set_device(call, device);
    }
    if identified.is_none() {
        call.state |= state::UNIDENTIFIED;
    }
    // An unwanted call is stored too, so that its return does not count as a missed start. If the
    // map is full, the return hook finds no call and counts the loss.
    calls::try_open(call).then_some(())
}

#[inline(always)]
fn device(file: u64) -> Option<u64> {
    let uverbs_file = memory::member(file, &FILE_PRIVATE_DATA)?;
    let uverbs_device = memory::member(uverbs_file, &UVERBS_FILE_DEVICE)?;
    memory::member(uverbs_device, &UVERBS_DEVICE_IB_DEV)
}

/// Sends mlx5's slot descriptions. `mlx5_ib_mcounters` begins with its `ib_counters`.
#[inline(always)]
fn descriptions(ctx: &ProbeContext) -> Option<()> {
    let (call, counters) = (wanted_call()?, ctx.arg::<u64>(0)?);
    let count: u32 = memory::kernel(counters + control::MLX5_DESCRIPTION_COUNT.get())?;
    let list = memory::kernel(counters + control::MLX5_DESCRIPTIONS.get())?;
    let len = u64::from(count) * abi::MLX5_DESCRIPTION_LEN;
    output::send_bytes(call, tag::NAMES, Source::Kernel(list), len);
    Some(())
}

#[inline(always)]
fn values(ctx: &ProbeContext) -> Option<()> {
    // A driver may copy out attributes of its own during the same call.
    if ctx.arg::<u64>(1)? as u16 != abi::ATTR_BUFFER {
        return None;
    }
    let source = Source::Kernel(ctx.arg(2)?);
    output::send_bytes(wanted_call()?, tag::VALUES, source, ctx.arg(3)?);
    Some(())
}

/// It is a function of its own, so that any other `ioctl` does not pay for saving its registers.
#[inline(never)]
fn leave<C: EbpfContext>(ctx: &C, request: u64, result: i64) {
    let result = result as i32;
    let Some(call) = calls::current() else {
        // These two errors mean that the descriptor was not an RDMA device's.
        if result != -EBADF && result != -ENOTTY {
            count_missed_start(request);
        }
        return;
    };
    if call.object != request {
        // The open call's return was missed, and so was this call's entry.
        calls::abandon();
        return count_missed_start(request);
    }
    if identify(call) {
        // Read now rather than at entry, because the kernel has since paged the request in.
        if let Some(flags) = abi::flags(request) {
            call.detail = flags;
            call.state |= state::HAS_DETAIL;
        }
        debug!(ctx, "uverbs: thread {} got {}", call.thread as u32, result);
    }
    calls::finish(call, result.into());
}

#[inline(always)]
fn count_missed_start(request: u64) {
    if control::is_armed() && abi::is_counters_read(request) == Some(true) {
        control::count(Loss::StartMissed);
    }
}

#[inline(always)]
fn wanted_call() -> Option<&'static mut Call> {
    let call = calls::current()?;
    identify(call).then_some(call)
}

/// Whether `call` is a wanted read. Checks again a request that was paged out at entry.
#[inline(always)]
fn identify(call: &mut Call) -> bool {
    if call.state & state::UNIDENTIFIED != 0 && abi::is_counters_read(call.object) == Some(true) {
        call.state &= !state::UNIDENTIFIED;
    }
    calls::is_wanted(call)
}
