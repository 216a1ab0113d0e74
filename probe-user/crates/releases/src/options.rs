//! The config option that builds each program type, attach type and map type, as
//! include/linux/bpf_types.h has them.

use crate::{
    config::{self, ConfigOption},
    uapi::{AttachType, MapType, ProgramType},
};

impl ProgramType {
    /// Returns the option that the type needs beyond `CONFIG_BPF_SYSCALL`.
    pub fn config_option(self) -> Option<ConfigOption> {
        use ProgramType::*;
        Some(match self {
            Kprobe | Tracepoint | PerfEvent | RawTracepoint | RawTracepointWritable | Tracing => {
                config::BPF_EVENTS
            }
            SocketFilter | SchedCls | SchedAct | Xdp | LwtIn | LwtOut | LwtXmit | LwtSeg6local
            | SockOps | SkSkb | SkMsg | FlowDissector => config::NET,
            CgroupSkb | CgroupSock | CgroupDevice | CgroupSockAddr | CgroupSysctl
            | CgroupSockopt => config::CGROUP_BPF,
            SkReuseport | SkLookup => config::INET,
            StructOps | Ext => {
                ConfigOption::new("BPF_JIT", "the eBPF compiler", "bpf_jit_binary_alloc")
            }
            Lsm => config::BPF_LSM,
            LircMode2 => config::BPF_LIRC_MODE2,
            Netfilter => config::NETFILTER_BPF_LINK,
            Syscall => return None,
        })
    }
}

impl AttachType {
    /// Returns the option that the type needs beyond that of its program type.
    pub fn config_option(self) -> Option<ConfigOption> {
        use AttachType::*;
        Some(match self {
            TraceKprobeMulti | TraceKprobeSession => config::FPROBE,
            TcxIngress | TcxEgress => config::NET_XGRESS,
            NetkitPrimary | NetkitPeer => config::NETKIT,
            LsmCgroup => config::CGROUP_BPF,
            _ => return None,
        })
    }
}

impl MapType {
    /// Returns the option that the type needs beyond `CONFIG_BPF_SYSCALL`.
    pub fn config_option(self) -> Option<ConfigOption> {
        use MapType::*;
        Some(match self {
            CgroupArray | CgrpStorage => {
                ConfigOption::new("CGROUPS", "cgroups", "cgroup_get_from_fd")
            }
            CgroupStorage | PercpuCgroupStorage => config::CGROUP_BPF,
            StackTrace => config::PERF_EVENTS,
            InodeStorage => config::BPF_LSM,
            Devmap | DevmapHash | SkStorage | Cpumap => config::NET,
            Xskmap => config::XDP_SOCKETS,
            Sockmap | Sockhash | ReuseportSockarray => config::INET,
            _ => return None,
        })
    }
}
