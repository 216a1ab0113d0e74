//! Hooks on the return of every system call. They complete calls on kernels without fexit, and
//! rescue calls whose fexit program was skipped.
//!
//! If a task is preempted inside a program, the kernel's recursion protection skips that program
//! for every other task on the CPU. That applies to fexit and, since Linux 6.13, to the `sys_exit`
//! tracepoint, but never to a kprobe. On those kernels a kprobe on `__traceiter_sys_exit` does the
//! work. The kernel calls that iterator once the tracepoint has two programs.

use aya_ebpf::{
    macros::{kprobe, raw_tracepoint},
    programs::{ProbeContext, RawTracePointContext},
};

use crate::{calls, ethtool, hwstats, mad, perf, uverbs};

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
    // If no call is open, fexit has completed it.
    uverbs_rescue, uverbs_rescue_iterator: |ctx, regs, result| if calls::current().is_some() {
        uverbs::leave_any(&ctx, regs, result);
    };
    hwstats_sys_exit, hwstats_iterator: |ctx, _regs, result| hwstats::leave(result);
    mad_sys_exit, mad_iterator: |ctx, _regs, result| mad::leave(result);
    perf_sys_exit, perf_iterator: |ctx, _regs, result| perf::leave(result);
    ethtool_sys_exit, ethtool_iterator: |ctx, _regs, result| ethtool::leave(result);
}

/// Does nothing. With [`idle_too`], it makes the kernel call `__traceiter_sys_exit`.
#[raw_tracepoint]
pub fn idle(_: RawTracePointContext) -> u32 {
    0
}

/// Returns a different value than [`idle`], so that the linker does not merge the two.
#[raw_tracepoint]
pub fn idle_too(_: RawTracePointContext) -> u32 {
    1
}
