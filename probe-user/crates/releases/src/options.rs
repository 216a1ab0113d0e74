//! The build options behind each type of program and of map, as include/linux/bpf_types.h has them.

use crate::config::{self, ConfigOption};

const NET: ConfigOption = ConfigOption::new("NET", "networking", "sk_attach_bpf");
const INET: ConfigOption = ConfigOption::new("INET", "TCP/IP", "tcp_sendmsg");
const CGROUP_BPF: ConfigOption =
    ConfigOption::new("CGROUP_BPF", "eBPF for cgroups", "cgroup_bpf_prog_attach");
const LSM: ConfigOption =
    ConfigOption::new("BPF_LSM", "eBPF security hooks", "bpf_lsm_verify_prog");
const JIT: ConfigOption = ConfigOption::new("BPF_JIT", "the eBPF compiler", "bpf_jit_binary_alloc");
const PERF: ConfigOption = ConfigOption::new("PERF_EVENTS", "perf events", "perf_event_get");

pub const SYSCALL: ConfigOption = ConfigOption::new("BPF_SYSCALL", "eBPF", "bpf_prog_put");
pub const KRETPROBES: ConfigOption =
    ConfigOption::new("KRETPROBES", "return probes", "register_kretprobe");
pub const UPROBES: ConfigOption =
    ConfigOption::new("UPROBE_EVENTS", "uprobes", "uprobe_dispatcher");
pub const FPROBE: ConfigOption =
    ConfigOption::new("FPROBE", "probes on many functions", "register_fprobe_ips");

/// The options that `helpers.txt` names.
#[rustfmt::skip]
const OF_HELPERS: [ConfigOption; 9] = [
    NET,
    INET,
    config::CGROUPS,
    ConfigOption::new("ARCH_HAS_NON_OVERLAPPING_ADDRESS_SPACE", "bpf_probe_read", "bpf_probe_read_compat"),
    ConfigOption::new("BPF_KPROBE_OVERRIDE", "bpf_override_return", "bpf_override_return"),
    ConfigOption::new("CGROUP_NET_CLASSID", "cgroups' class ids", "task_cls_state"),
    ConfigOption::new("SOCK_CGROUP_DATA", "sockets' cgroups", "cgroup_sk_alloc"),
    ConfigOption::new("SYN_COOKIES", "SYN cookies", "cookie_v4_check"),
    ConfigOption::new("XFRM", "IPsec transforms", "xfrm_state_alloc"),
];

/// The option that a helper depends on. Only the config shows one that is not listed here.
pub fn of_helper(option: &'static str) -> ConfigOption {
    let known = OF_HELPERS.into_iter().find(|one| one.name == option);
    known.unwrap_or(ConfigOption::without_symbol(option, "a helper"))
}

pub fn of_program_type(name: &str) -> Option<ConfigOption> {
    Some(match name {
        "KPROBE"
        | "TRACEPOINT"
        | "PERF_EVENT"
        | "RAW_TRACEPOINT"
        | "RAW_TRACEPOINT_WRITABLE"
        | "TRACING" => config::BPF_EVENTS,
        "SK_REUSEPORT" | "SK_LOOKUP" => INET,
        "STRUCT_OPS" | "EXT" => JIT,
        "LSM" => LSM,
        "LIRC_MODE2" => ConfigOption::new(
            "BPF_LIRC_MODE2",
            "eBPF for infrared receivers",
            "lirc_prog_attach",
        ),
        "NETFILTER" => ConfigOption::new(
            "NETFILTER_BPF_LINK",
            "eBPF for netfilter",
            "bpf_nf_link_attach",
        ),
        "SYSCALL" | "" => return None,
        _ if name.starts_with("CGROUP_") => CGROUP_BPF,
        _ => NET,
    })
}

pub fn of_attach_type(name: &str) -> Option<ConfigOption> {
    match name {
        "TRACE_KPROBE_MULTI" | "TRACE_KPROBE_SESSION" => Some(FPROBE),
        "TCX_INGRESS" | "TCX_EGRESS" => {
            Some(ConfigOption::new("NET_XGRESS", "tcx", "tcx_prog_attach"))
        }
        "NETKIT_PRIMARY" | "NETKIT_PEER" => {
            Some(ConfigOption::new("NETKIT", "netkit", "netkit_prog_attach"))
        }
        "LSM_CGROUP" => Some(CGROUP_BPF),
        _ => None,
    }
}

pub fn of_map_type(name: &str) -> Option<ConfigOption> {
    Some(match name {
        "CGROUP_ARRAY" | "CGRP_STORAGE" => {
            ConfigOption::new("CGROUPS", "cgroups", "cgroup_get_from_fd")
        }
        "CGROUP_STORAGE" | "PERCPU_CGROUP_STORAGE" => CGROUP_BPF,
        "STACK_TRACE" => PERF,
        "INODE_STORAGE" => LSM,
        "DEVMAP" | "DEVMAP_HASH" | "SK_STORAGE" | "CPUMAP" => NET,
        "XSKMAP" => ConfigOption::new("XDP_SOCKETS", "XDP sockets", "xsk_map_alloc"),
        "SOCKMAP" | "SOCKHASH" | "REUSEPORT_SOCKARRAY" => INET,
        _ => return None,
    })
}
