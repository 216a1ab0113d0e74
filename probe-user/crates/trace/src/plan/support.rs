//! Detects the eBPF features of a kernel that plans depend on.

use kcompat_btf::{Kind, Type};
use kcompat_kernel::Kernel;
use kcompat_releases::{
    config::{self, ConfigOption},
    tracing::{self, Marker},
};

/// The config options that fentry and fexit need.
pub const FEXIT_OPTIONS: [ConfigOption; 2] =
    [config::DYNAMIC_FTRACE_WITH_DIRECT_CALLS, config::BPF_JIT];

/// Whether the kernel has ring buffers, the newest feature that the eBPF programs require.
/// Returns `None` if the BTF has no `enum bpf_map_type`.
pub fn has_ring_buffers(kernel: &Kernel) -> Option<bool> {
    let btf = kernel.vmlinux().btf;
    let map_types = btf.get(btf.find(Kind::Enum, "bpf_map_type").next()?).ok()?;
    let Type::Enum { values, .. } = map_types else {
        return None;
    };
    Some((values.iter()).any(|&(name, _)| name == tracing::RING_BUFFERS.name))
}

/// Whether fexit works, and is safe on a function that sleeps. Returns `None` if unknown.
pub fn has_fexit(kernel: &Kernel) -> Option<bool> {
    let options = FEXIT_OPTIONS.map(|option| kernel.has_option(option));
    if !has_struct(kernel, tracing::SAFE_FEXIT) || options.contains(&Some(false)) {
        return Some(false);
    }
    options.iter().all(Option::is_some).then_some(true)
}

/// Whether the kernel may preempt its own code. Without evidence the answer is yes, because a
/// needless hook only costs time.
pub fn may_preempt(kernel: &Kernel) -> bool {
    match kernel.config() {
        Some(config) => (tracing::PREEMPTING_MODELS.iter()).any(|model| config.is_enabled(model)),
        None => kernel.kallsyms().is_none() || kernel.has_symbol(tracing::PREEMPTION_SYMBOL),
    }
}

/// Whether a program on the `sys_exit` tracepoint can be preempted.
pub fn has_preemptible_syscall_tracepoints(kernel: &Kernel) -> bool {
    has_struct(kernel, tracing::PREEMPTIBLE_SYSCALL_TRACEPOINTS)
}

pub fn has_struct(kernel: &Kernel, marker: Marker) -> bool {
    let btf = kernel.vmlinux().btf;
    btf.find(Kind::Struct, marker.name).next().is_some()
}
