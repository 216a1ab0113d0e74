//! Build options that the probes need.

/// A build option, and how to see it in a kernel whose config is not at hand.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Feature {
    /// The option, without `CONFIG_`.
    pub option: &'static str,
    /// What the probe needs it for.
    pub purpose: &'static str,
    /// A function that is built only with the option.
    pub witness: Option<&'static str>,
}

// Each witness is beside the kernel's source file that builds it.
/// `kernel/bpf/sysfs_btf.c`
pub const OWN_BTF: Feature = Feature::new("DEBUG_INFO_BTF", "its own BTF", "btf_vmlinux_init");
/// `kernel/bpf/btf.c`
pub const MODULE_BTF: Feature = Feature::new(
    "DEBUG_INFO_BTF_MODULES",
    "BTF for modules",
    "btf_module_notify",
);
/// `kernel/trace/bpf_trace.c`
pub const BPF_TRACING: Feature =
    Feature::new("BPF_EVENTS", "eBPF tracing", "perf_event_attach_bpf_prog");
/// `kernel/trace/trace_event_perf.c`
pub const KPROBES: Feature = Feature::new("KPROBE_EVENTS", "kprobes", "perf_kprobe_init");
/// `kernel/bpf/helpers.c`
pub const CGROUP_IDS: Feature = Feature::new("CGROUPS", "cgroup ids", "bpf_get_current_cgroup_id");
/// `kernel/trace/ftrace.c`
pub const DIRECT_CALLS: Feature = Feature::new(
    "DYNAMIC_FTRACE_WITH_DIRECT_CALLS",
    "fexit",
    "register_ftrace_direct",
);
/// `kernel/bpf/trampoline.c`
pub const TRAMPOLINES: Feature = Feature::new("BPF_JIT", "fexit", "bpf_trampoline_get");
/// `drivers/infiniband/core/uverbs_ioctl.c`
pub const UVERBS: Feature = Feature::new(
    "INFINIBAND_USER_ACCESS",
    "user-space RDMA",
    "ib_uverbs_ioctl",
);
/// `drivers/infiniband/core/device.c`
pub const RDMA: Feature = Feature::new("INFINIBAND", "RDMA", "ib_register_device");
/// `drivers/infiniband/core/user_mad.c`
pub const UMAD: Feature = Feature::new("INFINIBAND_USER_MAD", "user-space MADs", "ib_umad_write");
/// `drivers/infiniband/hw/mlx5/counters.c`
pub const MLX5: Feature = Feature::new("MLX5_INFINIBAND", "mlx5", "mlx5_ib_read_counters");
/// `security/security.c`
pub const SECURITY: Feature =
    Feature::new("SECURITY", "security hooks", "security_perf_event_read");

impl Feature {
    pub const fn new(option: &'static str, purpose: &'static str, witness: &'static str) -> Self {
        Self {
            option,
            purpose,
            witness: Some(witness),
        }
    }

    /// One that only the config shows.
    pub const fn without_witness(option: &'static str, purpose: &'static str) -> Self {
        Self {
            option,
            purpose,
            witness: None,
        }
    }

    /// Whether it builds a module that nobody can be reading counters through where it is not there.
    pub fn is_rdma(self) -> bool {
        [RDMA, UVERBS, UMAD, MLX5].contains(&self)
    }
}
