//! Plans the hooks that complete a call: fexit, or the return of every system call.
//!
//! `probe-ebpf/src/program/sys_exit.rs` has the programs, and explains why fexit needs a rescue.

use kcompat_report::HookKind;

use super::{
    argument::Argument::{Integer, Pointer, PointerTo},
    function::Function,
    hook::HookGroup,
    obstacle::Obstacle,
    planner::Planner,
    support,
};

const TRACEPOINT: &str = "sys_exit";
const ITERATOR: Function = Function::in_vmlinux(
    "__traceiter_sys_exit",
    &[Pointer, PointerTo("pt_regs"), Integer],
);
const RESCUE: HookGroup = HookGroup::detail("rescue", "a burst of readers can lose reads");

/// A read path's programs for the return of every system call. A kernel gets one of the two.
#[derive(Clone, Copy)]
pub struct SysExit {
    /// The program for the `sys_exit` tracepoint.
    pub on_tracepoint: &'static str,
    /// The program for a kprobe on the tracepoint's iterator.
    pub on_iterator: &'static str,
}

impl SysExit {
    /// Completes every call with these programs, instead of fexit.
    pub fn replace_fexit(self, planner: &mut Planner<'_>) {
        self.attach(planner);
        match support::has_fexit(planner.kernel) {
            _ if planner.options.no_fexit => {}
            None => planner.require_options(&support::FEXIT_OPTIONS),
            Some(_) => planner.add_obstacle(Obstacle::FexitMissing),
        }
    }

    /// Completes the calls whose fexit program was skipped, on kernels where that can happen.
    pub fn rescue_fexit(self, planner: &mut Planner<'_>) {
        if !planner.options.no_rescue && support::may_preempt(planner.kernel) {
            planner.optional(RESCUE, |planner| self.attach(planner));
        }
    }

    fn attach(self, planner: &mut Planner<'_>) {
        if support::has_preemptible_syscall_tracepoints(planner.kernel) {
            planner.kprobe(self.on_iterator, &ITERATOR);
            planner.raw_tracepoint("idle", TRACEPOINT);
            planner.raw_tracepoint("idle_too", TRACEPOINT);
        } else {
            planner.raw_tracepoint(self.on_tracepoint, TRACEPOINT);
        }
    }
}

/// Attaches each program of `exits` to the return of its function, backed by `rescue`. If any of
/// the functions does not support fexit, attaches `fallback` instead.
pub fn fexit_or(
    planner: &mut Planner<'_>,
    exits: &[(&'static str, &Function)],
    rescue: SysExit,
    fallback: SysExit,
) {
    let functions: Vec<_> = exits.iter().map(|&(_, function)| function).collect();
    if !planner.can_use_fexit(&functions) {
        return fallback.replace_fexit(planner);
    }
    for (program, function) in exits {
        planner.trampoline(program, HookKind::Fexit, function);
    }
    rescue.rescue_fexit(planner);
}
