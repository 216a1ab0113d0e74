//! The return of any system call, which completes calls on kernels that have no fexit.
//!
//! Newer kernels can preempt a program here, and then skip it for every other task on that CPU. A
//! call that is left open would get the result of its thread's next system call. So each program
//! has a twin to go behind it, which is skipped only if a second task is preempted in that.

use aya_ebpf::{macros::raw_tracepoint, programs::RawTracePointContext};

use crate::{calls, perf, sysfs, uverbs};

macro_rules! twins {
    ($($first:ident, $second:ident: |$ctx:ident| $leave:expr;)*) => {$(
        #[raw_tracepoint]
        pub fn $first($ctx: RawTracePointContext) -> u32 {
            $leave;
            0
        }

        #[raw_tracepoint]
        pub fn $second($ctx: RawTracePointContext) -> u32 {
            if calls::current().is_some() {
                $leave;
            }
            0
        }
    )*};
}

twins! {
    uverbs_sys_exit, uverbs_sys_exit_twin: |ctx| uverbs::leave_any(&ctx);
    hwstats_sys_exit, hwstats_sys_exit_twin: |ctx| sysfs::leave_hwstats(ctx.arg(1));
    mad_sys_exit, mad_sys_exit_twin: |ctx| sysfs::leave_mad(ctx.arg(1));
    perf_sys_exit, perf_sys_exit_twin: |ctx| perf::leave(ctx.arg(1));
}
