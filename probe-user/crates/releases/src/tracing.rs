//! The kernel changes that kcompat's own eBPF programs adapt to.
//!
//! Vendors backport these, so each is detected by a name in the kernel's BTF or symbols. The
//! releases are only for messages. Paths are those of the kernel's source tree.

use crate::Release;

/// A kernel change, and the name that reveals it.
#[derive(Clone, Copy, Debug)]
pub struct Marker {
    /// The first mainline release with the change.
    pub since: Release,
    pub name: &'static str,
}

/// Ring buffers: a value of `enum bpf_map_type`, in `include/uapi/linux/bpf.h`.
pub const RING_BUFFERS: Marker = Marker {
    since: Release(5, 8),
    name: "BPF_MAP_TYPE_RINGBUF",
};

/// fexit is safe on functions that sleep: a struct in `include/linux/bpf.h`, backported to 5.10.y.
/// Without it, detaching frees the trampoline that a sleeping task will return to.
pub const SAFE_FEXIT: Marker = Marker {
    since: Release(5, 12),
    name: "bpf_tramp_image",
};

/// Programs on the system call tracepoints can be preempted: a struct in
/// `include/linux/tracepoint-defs.h`.
pub const PREEMPTIBLE_SYSCALL_TRACEPOINTS: Marker = Marker {
    since: Release(6, 13),
    name: "tracepoint_ext",
};

/// ethtool's netlink interface has the standard statistics: a struct in `net/ethtool/stats.c`.
pub const ETHTOOL_STANDARD_STATS: Marker = Marker {
    since: Release(5, 13),
    name: "stats_req_info",
};

/// The preemption models that preempt kernel code, from `kernel/Kconfig.preempt`.
pub const PREEMPTING_MODELS: [&str; 3] = ["PREEMPT", "PREEMPT_LAZY", "PREEMPT_RT"];

/// A function that every kernel with one of [`PREEMPTING_MODELS`] has, in `kernel/sched/core.c`.
pub const PREEMPTION_SYMBOL: &str = "preempt_schedule";

/// A kernfs node's parent before Linux 6.15, in `include/linux/kernfs.h`.
pub const KERNFS_PARENT_BEFORE_6_15: &str = "kernfs_node.parent";

/// The same member since Linux 6.15, which protects it with RCU.
pub const KERNFS_PARENT: &str = "kernfs_node.__parent";

/// A port's statistics before Linux 5.14, in `include/rdma/ib_verbs.h`. On kernels with this
/// member, `show_hw_stats` does not take the statistics as an argument.
pub const PORT_HW_STATS_BEFORE_5_14: &str = "ib_port_data.hw_stats";

/// The modules that may hold the uverbs code, from `drivers/infiniband/core/Makefile`. Since Linux
/// 7.2, the helpers that drivers call are outside `ib_uverbs`.
pub const UVERBS_MODULES: &[&str] = &["ib_uverbs", "ib_uverbs_support", "ib_core"];
