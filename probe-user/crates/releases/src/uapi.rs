//! The release that added each name of the enums in include/uapi/linux/bpf.h, for kernels whose
//! BTF is not at hand.

use crate::{helpers, releases::Release};

/// An enum of the eBPF API.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Uapi {
    Helper,
    MapType,
    ProgramType,
    AttachType,
}

/// Each release, with the names that it added. For helpers and maps, whose order `helpers.txt`
/// has, only the first.
type History = &'static [(u64, u64, &'static str)];

#[rustfmt::skip]
const HELPERS: History = &[
    (3, 19, "unspec"), (4, 1, "probe_read"), (4, 2, "tail_call"), (4, 3, "get_cgroup_classid"),
    (4, 4, "redirect"), (4, 5, "skb_load_bytes"), (4, 6, "get_stackid"), (4, 8, "skb_change_proto"),
    (4, 9, "current_task_under_cgroup"), (4, 10, "get_numa_node_id"), (4, 11, "probe_read_str"),
    (4, 12, "get_socket_cookie"), (4, 13, "set_hash"), (4, 14, "redirect_map"), (4, 15, "xdp_adjust_meta"),
    (4, 16, "override_return"), (4, 17, "msg_redirect_map"), (4, 18, "xdp_adjust_tail"),
    (4, 19, "get_local_storage"), (4, 20, "sk_lookup_tcp"), (5, 0, "msg_pop_data"), (5, 1, "spin_lock"),
    (5, 2, "skc_lookup_tcp"), (5, 3, "send_signal"), (5, 4, "tcp_gen_syncookie"), (5, 5, "skb_output"),
    (5, 6, "tcp_send_ack"), (5, 7, "read_branch_records"), (5, 8, "ktime_get_boot_ns"),
    (5, 9, "skc_to_tcp6_sock"), (5, 10, "load_hdr_opt"), (5, 11, "task_storage_get"), (5, 12, "check_mtu"),
    (5, 13, "for_each_map_elem"), (5, 14, "sys_bpf"), (5, 15, "timer_init"), (5, 16, "get_branch_snapshot"),
    (5, 17, "find_vma"), (5, 18, "get_retval"), (5, 19, "kptr_xchg"), (6, 0, "tcp_raw_gen_syncookie_ipv4"),
    (6, 1, "ktime_get_tai_ns"), (6, 2, "cgrp_storage_get"),
];

#[rustfmt::skip]
const MAP_TYPES: History = &[
    (3, 19, "UNSPEC"), (4, 2, "PROG_ARRAY"), (4, 3, "PERF_EVENT_ARRAY"), (4, 6, "PERCPU_HASH"),
    (4, 8, "CGROUP_ARRAY"), (4, 10, "LRU_HASH"), (4, 11, "LPM_TRIE"), (4, 12, "ARRAY_OF_MAPS"),
    (4, 14, "DEVMAP"), (4, 15, "CPUMAP"), (4, 18, "XSKMAP"), (4, 19, "CGROUP_STORAGE"),
    (4, 20, "PERCPU_CGROUP_STORAGE"), (5, 2, "SK_STORAGE"), (5, 4, "DEVMAP_HASH"), (5, 6, "STRUCT_OPS"),
    (5, 8, "RINGBUF"), (5, 10, "INODE_STORAGE"), (5, 11, "TASK_STORAGE"), (5, 16, "BLOOM_FILTER"),
    (6, 1, "USER_RINGBUF"), (6, 2, "CGRP_STORAGE"), (6, 9, "ARENA"), (6, 19, "INSN_ARRAY"), (7, 2, "RHASH"),
];

#[rustfmt::skip]
const PROGRAM_TYPES: History = &[
    (3, 19, "SOCKET_FILTER"), (4, 1, "KPROBE SCHED_CLS SCHED_ACT"), (4, 7, "TRACEPOINT"), (4, 8, "XDP"),
    (4, 9, "PERF_EVENT"), (4, 10, "CGROUP_SKB CGROUP_SOCK LWT_IN LWT_OUT LWT_XMIT"), (4, 13, "SOCK_OPS"),
    (4, 14, "SK_SKB"), (4, 15, "CGROUP_DEVICE"), (4, 17, "SK_MSG RAW_TRACEPOINT CGROUP_SOCK_ADDR"),
    (4, 18, "LWT_SEG6LOCAL LIRC_MODE2"), (4, 19, "SK_REUSEPORT"), (4, 20, "FLOW_DISSECTOR"),
    (5, 2, "CGROUP_SYSCTL RAW_TRACEPOINT_WRITABLE"), (5, 3, "CGROUP_SOCKOPT"), (5, 5, "TRACING"),
    (5, 6, "STRUCT_OPS EXT"), (5, 7, "LSM"), (5, 9, "SK_LOOKUP"), (5, 14, "SYSCALL"), (6, 4, "NETFILTER"),
];

#[rustfmt::skip]
const ATTACH_TYPES: History = &[
    (4, 10, "CGROUP_INET_INGRESS CGROUP_INET_EGRESS CGROUP_INET_SOCK_CREATE"), (4, 13, "CGROUP_SOCK_OPS"),
    (4, 14, "SK_SKB_STREAM_PARSER SK_SKB_STREAM_VERDICT"), (4, 15, "CGROUP_DEVICE"),
    (4, 17, "SK_MSG_VERDICT CGROUP_INET4_BIND CGROUP_INET6_BIND CGROUP_INET4_CONNECT CGROUP_INET6_CONNECT \
             CGROUP_INET4_POST_BIND CGROUP_INET6_POST_BIND"),
    (4, 18, "CGROUP_UDP4_SENDMSG CGROUP_UDP6_SENDMSG LIRC_MODE2"), (4, 20, "FLOW_DISSECTOR"),
    (5, 2, "CGROUP_SYSCTL CGROUP_UDP4_RECVMSG CGROUP_UDP6_RECVMSG"), (5, 3, "CGROUP_GETSOCKOPT CGROUP_SETSOCKOPT"),
    (5, 5, "TRACE_RAW_TP TRACE_FENTRY TRACE_FEXIT"), (5, 7, "MODIFY_RETURN LSM_MAC"),
    (5, 8, "TRACE_ITER CGROUP_INET4_GETPEERNAME CGROUP_INET6_GETPEERNAME CGROUP_INET4_GETSOCKNAME \
            CGROUP_INET6_GETSOCKNAME XDP_DEVMAP"),
    (5, 9, "CGROUP_INET_SOCK_RELEASE XDP_CPUMAP SK_LOOKUP XDP"), (5, 13, "SK_SKB_VERDICT"),
    (5, 14, "SK_REUSEPORT_SELECT SK_REUSEPORT_SELECT_OR_MIGRATE"), (5, 18, "TRACE_KPROBE_MULTI"),
    (6, 0, "LSM_CGROUP"), (6, 4, "NETFILTER"), (6, 6, "TCX_INGRESS TCX_EGRESS TRACE_UPROBE_MULTI"),
    (6, 7, "CGROUP_UNIX_CONNECT CGROUP_UNIX_SENDMSG CGROUP_UNIX_RECVMSG CGROUP_UNIX_GETPEERNAME \
            CGROUP_UNIX_GETSOCKNAME NETKIT_PRIMARY NETKIT_PEER"),
    (6, 10, "TRACE_KPROBE_SESSION"), (6, 13, "TRACE_UPROBE_SESSION"), (7, 0, "TRACE_FSESSION"),
];

impl Uapi {
    pub const ALL: [Self; 4] = [
        Self::Helper,
        Self::MapType,
        Self::ProgramType,
        Self::AttachType,
    ];

    pub fn enum_name(self) -> &'static str {
        match self {
            Self::Helper => "bpf_func_id",
            Self::MapType => "bpf_map_type",
            Self::ProgramType => "bpf_prog_type",
            Self::AttachType => "bpf_attach_type",
        }
    }

    /// How each of its enumerators begins.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Helper => "BPF_FUNC_",
            Self::MapType => "BPF_MAP_TYPE_",
            Self::ProgramType => "BPF_PROG_TYPE_",
            Self::AttachType => "BPF_",
        }
    }

    /// Whether stable updates brought `name` to series older than the one that added it.
    pub fn is_backported(self, name: &str) -> bool {
        self == Self::AttachType && matches!(name, "CGROUP_UDP4_RECVMSG" | "CGROUP_UDP6_RECVMSG")
    }

    /// The release that added `name`, which is given without the prefix.
    pub fn added_in(self, name: &str) -> Option<Release> {
        match self {
            Self::Helper => in_order(HELPERS, (0..).map_while(helpers::name), name),
            Self::MapType => in_order(MAP_TYPES, (0..).map_while(helpers::map_name), name),
            Self::ProgramType => listed(PROGRAM_TYPES, name),
            Self::AttachType => listed(ATTACH_TYPES, name),
        }
    }
}

fn listed(history: History, name: &str) -> Option<Release> {
    let has_it = |names: &str| names.split(' ').any(|other| other == name);
    let &(major, minor, _) = history.iter().find(|(.., names)| has_it(names))?;
    Some(Release(major, minor))
}

fn in_order<'a>(
    history: History,
    names: impl Iterator<Item = &'a str>,
    wanted: &str,
) -> Option<Release> {
    let mut release = None;
    for name in names {
        release = listed(history, name).or(release);
        if name == wanted {
            return release;
        }
    }
    None
}
