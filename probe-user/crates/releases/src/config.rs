//! The kernel config options that eBPF programs, maps and helpers depend on.

/// A kernel config option.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct ConfigOption {
    /// The name, without `CONFIG_`.
    pub name: &'static str,
    /// What the option provides, for messages.
    pub purpose: &'static str,
    /// A function that is built only with the option, and so reveals it when the config is missing.
    pub symbol: Option<&'static str>,
}

impl ConfigOption {
    pub const fn new(name: &'static str, purpose: &'static str, symbol: &'static str) -> Self {
        Self {
            name,
            purpose,
            symbol: Some(symbol),
        }
    }

    /// Returns an option that only the config reveals.
    pub const fn without_symbol(name: &'static str, purpose: &'static str) -> Self {
        Self {
            name,
            purpose,
            symbol: None,
        }
    }

    /// Whether the option builds an RDMA module.
    pub fn is_rdma(self) -> bool {
        [
            INFINIBAND,
            INFINIBAND_USER_ACCESS,
            INFINIBAND_USER_MAD,
            MLX5_INFINIBAND,
        ]
        .contains(&self)
    }
}

/// Defines a constant for each `NAME "purpose" symbol;`.
macro_rules! options {
    ($($(#[$doc:meta])* $name:ident $purpose:literal $symbol:ident;)*) => {$(
        $(#[$doc])*
        pub const $name: ConfigOption =
            ConfigOption::new(stringify!($name), $purpose, stringify!($symbol));
    )*};
}

// Each doc comment names the kernel source file that defines the symbol.
options! {
    /// `kernel/bpf/sysfs_btf.c`
    DEBUG_INFO_BTF "its own BTF" btf_vmlinux_init;
    /// `kernel/bpf/btf.c`
    DEBUG_INFO_BTF_MODULES "BTF for modules" btf_module_notify;
    /// `kernel/trace/bpf_trace.c`
    BPF_EVENTS "eBPF tracing" perf_event_attach_bpf_prog;
    /// `kernel/trace/trace_event_perf.c`
    KPROBE_EVENTS "kprobes" perf_kprobe_init;
    /// `kernel/bpf/helpers.c`
    CGROUPS "cgroup ids" bpf_get_current_cgroup_id;
    /// `kernel/trace/ftrace.c`
    DYNAMIC_FTRACE_WITH_DIRECT_CALLS "fexit" register_ftrace_direct;
    /// `kernel/bpf/trampoline.c`
    BPF_JIT "fexit" bpf_trampoline_get;
    /// `drivers/infiniband/core/uverbs_ioctl.c`
    INFINIBAND_USER_ACCESS "user-space RDMA" ib_uverbs_ioctl;
    /// `drivers/infiniband/core/device.c`
    INFINIBAND "RDMA" ib_register_device;
    /// `drivers/infiniband/core/user_mad.c`
    INFINIBAND_USER_MAD "user-space MADs" ib_umad_write;
    /// `drivers/infiniband/hw/mlx5/counters.c`
    MLX5_INFINIBAND "mlx5" mlx5_ib_read_counters;
    /// `security/security.c`
    SECURITY "security hooks" security_perf_event_read;
}
