//! The kernel config options that eBPF programs, maps and helpers depend on.

/// A kernel config option.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct ConfigOption {
    /// The name, without `CONFIG_`.
    pub name: &'static str,
    /// What the option provides, for messages.
    pub purpose: &'static str,
    /// A function that is built only with the option, and so reveals it when the config is missing.
    pub symbol: &'static str,
}

impl ConfigOption {
    pub(crate) const fn new(
        name: &'static str,
        purpose: &'static str,
        symbol: &'static str,
    ) -> Self {
        Self {
            name,
            purpose,
            symbol,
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

// The options of program types, attach types and map types, from include/linux/bpf_types.h, and
// those of hooks.
options! {
    BPF_LIRC_MODE2 "eBPF for infrared receivers" lirc_prog_attach;
    BPF_LSM "eBPF security hooks" bpf_lsm_verify_prog;
    BPF_SYSCALL "eBPF" bpf_prog_put;
    CGROUP_BPF "eBPF for cgroups" cgroup_bpf_prog_attach;
    FPROBE "fprobe, which kprobe.multi uses" register_fprobe_ips;
    INET "TCP/IP" tcp_sendmsg;
    KRETPROBES "return probes" register_kretprobe;
    NET "networking" sk_attach_bpf;
    NETFILTER_BPF_LINK "eBPF for netfilter" bpf_nf_link_attach;
    NETKIT "netkit" netkit_prog_attach;
    NET_XGRESS "tcx" tcx_prog_attach;
    PERF_EVENTS "perf events" perf_event_get;
    UPROBE_EVENTS "uprobes" uprobe_dispatcher;
    XDP_SOCKETS "XDP sockets" xsk_map_alloc;
}

// The other options that `tables/switches.txt` names.
options! {
    ARCH_HAS_NON_OVERLAPPING_ADDRESS_SPACE "bpf_probe_read" bpf_probe_read_compat;
    BPF_KPROBE_OVERRIDE "bpf_override_return" bpf_override_return;
    CGROUP_NET_CLASSID "cgroups' class ids" task_cls_state;
    SOCK_CGROUP_DATA "sockets' cgroups" cgroup_sk_alloc;
    SYN_COOKIES "SYN cookies" cookie_v4_check;
    XFRM "IPsec transforms" xfrm_state_alloc;
}
