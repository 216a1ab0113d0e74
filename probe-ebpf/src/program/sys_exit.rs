//! The return of any system call. It completes calls on kernels that have no fexit, and rescues
//! those whose fexit program was skipped.
//!
//! A kernel that preempts a task inside a program skips that program for every other task on that
//! CPU. That happens to fexit, and since Linux 6.13 to this tracepoint, but never to a kprobe. So
//! there the work is done in a kprobe on the function that calls the tracepoint's programs in turn,
//! which the kernel uses once there are two.

use aya_ebpf::{
    macros::{kprobe, raw_tracepoint},
    programs::{ProbeContext, RawTracePointContext},
};

use crate::{calls, perf, sysfs, uverbs};

macro_rules! exits {
    ($($tracepoint:ident, $kprobe:ident: |$ctx:ident, $regs:ident, $result:ident| $leave:expr;)*) => {$(
        #[raw_tracepoint]
        pub fn $tracepoint($ctx: RawTracePointContext) -> u32 {
            let ($regs, $result): (u64, i64) = ($ctx.arg(0), $ctx.arg(1));
            $leave;
            0
        }

        #[kprobe]
        pub fn $kprobe($ctx: ProbeContext) -> u32 {
            if let (Some($regs), Some($result)) = ($ctx.arg::<u64>(1), $ctx.arg::<i64>(2)) {
                $leave;
            }
            0
        }
    )*};
}

exits! {
    uverbs_sys_exit, uverbs_iterator: |ctx, regs, result| uverbs::leave_any(&ctx, regs, result);
    // With no call open, fexit has seen to it.
    uverbs_rescue, uverbs_rescue_iterator: |ctx, regs, result| if calls::current().is_some() {
        uverbs::leave_any(&ctx, regs, result);
    };
    hwstats_sys_exit, hwstats_iterator: |ctx, _regs, result| sysfs::leave_hwstats(result);
    mad_sys_exit, mad_iterator: |ctx, _regs, result| sysfs::leave_mad(result);
    perf_sys_exit, perf_iterator: |ctx, _regs, result| perf::leave(result);
}

#[raw_tracepoint]
pub fn idle(_: RawTracePointContext) -> u32 {
    0
}

/// It returns something else, lest the linker make one program of the two.
#[raw_tracepoint]
pub fn idle_too(_: RawTracePointContext) -> u32 {
    1
}
