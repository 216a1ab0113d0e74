//! Hooking the return of every system call. The programs are `probe-ebpf/src/program/sys_exit.rs`.

use kcompat_btf::Kind;
use kcompat_kernel::Kernel;

use super::{ReadPath, function::Function, planner::Planner};

const ITERATOR: Function = Function::in_vmlinux(
    "__traceiter_sys_exit",
    &["pointer", "pointer to struct pt_regs", "integer"],
);

/// The program for the tracepoint, and the one for a kprobe on its iterator.
fn programs(probe: ReadPath) -> [&'static str; 2] {
    match probe {
        ReadPath::Uverbs => ["uverbs_sys_exit", "uverbs_iterator"],
        ReadPath::Hwstats => ["hwstats_sys_exit", "hwstats_iterator"],
        ReadPath::Mad => ["mad_sys_exit", "mad_iterator"],
        ReadPath::Perf => ["perf_sys_exit", "perf_iterator"],
    }
}

/// Completes every call there.
pub fn instead_of_fexit(planner: &mut Planner<'_>) {
    hook(planner, programs(planner.probe()));
}

/// Completes the calls that fexit skipped, on a kernel that is built to preempt its own code.
pub fn behind_fexit(planner: &mut Planner<'_>) {
    let kernel = planner.kernel;
    let preempts = match kernel.config() {
        Some(config) => {
            let models = ["PREEMPT", "PREEMPT_LAZY", "PREEMPT_RT"];
            models.iter().any(|model| config.is_enabled(model))
        }
        // Every kernel that can preempt has this function. A needless hook only costs time.
        None => kernel.kallsyms().is_none() || kernel.has_symbol("preempt_schedule"),
    };
    let programs = match planner.probe() {
        ReadPath::Uverbs => ["uverbs_rescue", "uverbs_rescue_iterator"],
        other => programs(other),
    };
    if preempts {
        planner.optional("a burst of readers can lose reads", |part| {
            hook(part, programs);
        });
    }
}

fn hook(planner: &mut Planner<'_>, [on_tracepoint, on_iterator]: [&'static str; 2]) {
    if can_preempt_tracepoints(planner.kernel) {
        planner.kprobe(on_iterator, &ITERATOR);
        planner.raw_tracepoint("idle", "sys_exit");
        planner.raw_tracepoint("idle_too", "sys_exit");
    } else {
        planner.raw_tracepoint(on_tracepoint, "sys_exit");
    }
}

/// That came with this struct, in Linux 6.13.
fn can_preempt_tracepoints(kernel: &Kernel) -> bool {
    let mut signs = kernel.vmlinux().btf.find(Kind::Struct, "tracepoint_ext");
    signs.next().is_some()
}
