//! The perf read path: `read` and `readv` on a perf event. The values are copied from the reader's
//! own buffer. There are three ways to hook it:
//!
//! - fentry and fexit on `perf_read`, which need nothing else.
//! - A kprobe on `perf_read`, and the return of the system call. `readv` calls `perf_read` once for
//!   each iovec, and goes on only if the last was filled, so each entry completes the one before.
//! - If `perf_read` is notrace: a hook on `security_perf_event_read`, which it calls first, and
//!   hooks on its callers that record where the buffer is.

mod events;

use core::mem::MaybeUninit;

use aya_ebpf::{
    helpers::{bpf_get_current_task, bpf_ktime_get_ns},
    macros::{fentry, fexit, kprobe},
    programs::{FEntryContext, FExitContext, ProbeContext},
};
use kcompat_ebpf::{Call, Loss, state, tag};

use crate::{
    calls, control,
    memory::{self, FILE_PRIVATE_DATA, offsets},
    output::{self, Source},
};

offsets!(
    EVENT_READ_SIZE,
    FILE_OPERATIONS,
    OPERATIONS_READ_ITER,
    ITER_VECTOR,
    ITER_OFFSET,
    TASK_FLAGS,
);

/// `PF_IO_WORKER`, from Linux 5.12 on.
const IO_WORKER: u32 = 0x10;
/// The longest read of a single event. Such reads can be frequent, so they take no more room.
const SHORT_READ_BYTES: usize = 40;
const EFAULT: i64 = 14;
const ENOSPC: i64 = 28;

/// Indices of [`Call::scratch`]: the buffer's length, the bytes read into earlier iovecs, and the
/// `iov_iter` of a `readv` when `perf_read` is not hooked. With fentry on it, only the file.
const LENGTH: usize = 0;
const DONE: usize = 1;
const ITERATOR: usize = 2;
const FILE: usize = 0;

/// `perf_read(file, buffer, count, position)`.
#[fentry]
pub fn perf_fentry(ctx: FEntryContext) -> u32 {
    let mut slot = MaybeUninit::uninit();
    let call = calls::begin(&mut slot, tag::PERF, event_of(ctx.arg(0)));
    call.buffer = ctx.arg(1);
    call.scratch[FILE] = ctx.arg(0);
    // An unwanted call is stored too, so that its return does not count as a missed start.
    calls::try_open(call);
    0
}

/// The return of `perf_read`.
#[fexit]
pub fn perf_fexit(ctx: FExitContext) -> u32 {
    match calls::current() {
        Some(call) if call.buffer == ctx.arg(1) && call.scratch[FILE] == ctx.arg(0) => {
            report(call, ctx.arg(4));
            calls::close();
        }
        _ => {
            calls::abandon();
            if control::is_armed() {
                control::count(Loss::StartMissed);
            }
        }
    }
    0
}

/// `perf_read(file, buffer, count, position)`.
#[kprobe]
pub fn perf_kprobe(ctx: ProbeContext) -> u32 {
    if calls::current().is_none() {
        open_candidate(0, 0, 0);
    }
    let Some(call) = calls::current() else {
        return 0;
    };
    // SAFETY: the helper takes no argument.
    let flags = memory::member::<u32>(unsafe { bpf_get_current_task() }, &TASK_FLAGS);
    if flags.is_none_or(|flags| flags & IO_WORKER != 0) {
        // A worker of io_uring makes no system call, so nothing would complete its read.
        control::count(Loss::EndMissed);
        calls::close();
    } else {
        let argument = |index| ctx.arg(index).unwrap_or(0);
        next_buffer(call, event_of(argument(0)), argument(1), argument(2));
    }
    0
}

/// `vfs_read(file, buffer, count, position)`.
#[fentry]
pub fn perf_read_fentry(ctx: FEntryContext) -> u32 {
    if may_be_event(ctx.arg(0)) {
        open_candidate(ctx.arg(1), ctx.arg(2), 0);
    }
    0
}

/// `vfs_read(file, buffer, count, position)`.
#[kprobe]
pub fn perf_read_kprobe(ctx: ProbeContext) -> u32 {
    let argument = |index| ctx.arg(index).unwrap_or(0);
    if may_be_event(argument(0)) {
        open_candidate(argument(1), argument(2), 0);
    }
    0
}

/// `do_iter_read(file, iterator, position, flags)`.
#[fentry]
pub fn perf_readv_fentry(ctx: FEntryContext) -> u32 {
    if may_be_event(ctx.arg(0)) {
        open_candidate(0, 0, ctx.arg(1));
    }
    0
}

/// `do_iter_read(file, iterator, position, flags)`.
#[kprobe]
pub fn perf_readv_kprobe(ctx: ProbeContext) -> u32 {
    if may_be_event(ctx.arg(0).unwrap_or(0)) {
        open_candidate(0, 0, ctx.arg(1).unwrap_or(0));
    }
    0
}

/// `security_perf_event_read(event)`.
#[fentry]
pub fn perf_security_fentry(ctx: FEntryContext) -> u32 {
    let _ = on_security_check(ctx.arg(0));
    0
}

/// `security_perf_event_read(event)`.
#[kprobe]
pub fn perf_security_kprobe(ctx: ProbeContext) -> u32 {
    let _ = ctx.arg(0).and_then(on_security_check);
    0
}

/// The return of `vfs_read`.
#[fexit]
pub fn perf_read_fexit(ctx: FExitContext) -> u32 {
    leave(ctx.arg(4));
    0
}

/// The return of `do_iter_read`.
#[fexit]
pub fn perf_readv_fexit(ctx: FExitContext) -> u32 {
    leave(ctx.arg(4));
    0
}

#[inline(always)]
fn event_of(file: u64) -> u64 {
    memory::member(file, &FILE_PRIVATE_DATA).unwrap_or(0)
}

/// Files, pipes and sockets have `read_iter`, and a perf event has none.
#[inline(always)]
fn may_be_event(file: u64) -> bool {
    memory::member(file, &FILE_OPERATIONS)
        .and_then(|operations| memory::member::<u64>(operations, &OPERATIONS_READ_ITER))
        == Some(0)
}

/// Opens a call for a read that may turn out to be of a perf event.
#[inline(always)]
fn open_candidate(buffer: u64, length: u64, iterator: u64) {
    let mut slot = MaybeUninit::uninit();
    let call = calls::begin(&mut slot, tag::PERF, 0);
    if call.state & state::WANTED != 0 {
        call.state |= state::UNIDENTIFIED;
        call.buffer = buffer;
        call.scratch[LENGTH] = length;
        call.scratch[ITERATOR] = iterator;
        if !calls::try_open(call) {
            control::count(Loss::StartMissed);
        }
    }
}

/// Handles `security_perf_event_read`. `mmap` calls it too, but then no call is open.
#[inline(always)]
fn on_security_check(event: u64) -> Option<()> {
    let call = calls::current()?;
    let (mut buffer, mut length) = (call.buffer, call.scratch[LENGTH]);
    if call.scratch[ITERATOR] != 0 {
        let vector = memory::member(call.scratch[ITERATOR], &ITER_VECTOR)?;
        let offset: u64 = memory::member(call.scratch[ITERATOR], &ITER_OFFSET)?;
        let [base, len] = memory::kernel::<[u64; 2]>(vector)?;
        (buffer, length) = (base + offset, len - offset);
    }
    next_buffer(call, event, buffer, length);
    Some(())
}

/// Begins a read of `event` into `buffer`, and completes the read into the previous buffer.
#[inline(always)]
fn next_buffer(call: &mut Call, event: u64, buffer: u64, length: u64) {
    if calls::is_wanted(call) {
        let filled = call.scratch[LENGTH];
        if call.object == event && filled == read_size(event) {
            report(call, filled as i64);
            call.scratch[DONE] += filled;
        } else {
            control::count(Loss::EndMissed);
            call.scratch[DONE] = 0;
        }
        // SAFETY: the helper takes no argument.
        call.start_ns = unsafe { bpf_ktime_get_ns() };
    }
    call.state = state::WANTED;
    call.object = event;
    call.buffer = buffer;
    call.scratch[LENGTH] = length;
}

#[inline(always)]
pub fn leave(total: i64) {
    let Some(call) = calls::current() else {
        return;
    };
    if calls::is_wanted(call) {
        match last_result(call, total) {
            Some(result) => report(call, result),
            None => control::count(Loss::ValuesMissed),
        }
    }
    calls::close();
}

/// Returns the result of `perf_read` for the last buffer, if the system call's `total` implies it.
#[inline(always)]
fn last_result(call: &Call, total: i64) -> Option<i64> {
    let (done, size) = (call.scratch[DONE] as i64, read_size(call.object));
    if done == 0 && total <= 0 {
        Some(total)
    } else if total - done == size as i64 {
        Some(total - done)
    } else if total != done {
        None
    // `readv` does not report an error once it has filled a buffer.
    } else if call.scratch[LENGTH] < size {
        Some(-ENOSPC)
    } else {
        memory::user::<u64>(call.buffer)
            .is_none()
            .then_some(-EFAULT)
    }
}

#[inline(always)]
fn read_size(event: u64) -> u64 {
    memory::member::<u16>(event, &EVENT_READ_SIZE).map_or(0, u64::from)
}

#[inline(always)]
fn report(call: &mut Call, result: i64) {
    if !calls::is_wanted(call) {
        return;
    }
    let Some(attr) = events::attributes(call.object) else {
        return control::count(Loss::ValuesMissed);
    };
    call.detail = attr.read_format;
    let (values, len) = (Source::User(call.buffer), result as u64);
    if len <= SHORT_READ_BYTES as u64 {
        output::send_up_to::<SHORT_READ_BYTES>(call, tag::VALUES, values, len);
    } else if result > 0 {
        output::send_bytes(call, tag::VALUES, values, len);
    }
    if result != 0 {
        let _ = events::send(call, &attr);
    }
    calls::report(call, result);
}
