//! The members of each context in include/uapi/linux/bpf.h, and which programs may touch them.
//!
//! The rules are the `*_is_valid_access` functions of net/core/filter.c and kernel/bpf/cgroup.c.

use std::ops::Range;

use self::{Content::*, Who::*, Width::*};
use crate::{
    release::Release,
    uapi::{
        AttachType::{self, *},
        ProgramType::{self, *},
    },
};

/// A member of a context, or a run of members that have the same rules.
#[derive(Clone, Debug)]
pub struct Member {
    /// The first member's name.
    pub name: &'static str,
    pub bytes: Range<i64>,
    pub content: Content,
    pub since: Release,
    width: Width,
    readers: Who,
    writers: Who,
}

/// What a load of a member gives.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Content {
    Number,
    Packet,
    PacketMeta,
    PacketEnd,
    FlowKeys,
    Socket,
    SocketOrNull,
    CommonSocketOrNull,
}

/// The sizes that an access may have.
#[derive(Clone, Copy, Debug)]
enum Width {
    Exactly(u8),
    /// Four bytes, or fewer for a load.
    Word,
    /// The same, or eight bytes.
    Words,
    Any,
}

#[derive(Clone, Copy, Debug)]
enum Who {
    All,
    Nobody,
    Types(&'static [ProgramType]),
    Attached(&'static [AttachType]),
}

impl Who {
    fn includes(self, (program_type, attach_type): (ProgramType, Option<AttachType>)) -> bool {
        match self {
            All => true,
            Nobody => false,
            Types(types) => types.contains(&program_type),
            Attached(types) => attach_type.is_some_and(|own| types.contains(&own)),
        }
    }
}

const fn member(name: &'static str, bytes: Range<i64>, width: Width) -> Member {
    Member {
        name,
        bytes,
        content: Number,
        since: Release::MIN,
        width,
        readers: All,
        writers: Nobody,
    }
}

impl Member {
    const fn read(self, readers: Who) -> Self {
        Self { readers, ..self }
    }

    const fn write(self, writers: Who) -> Self {
        Self { writers, ..self }
    }

    const fn holds(self, content: Content) -> Self {
        Self { content, ..self }
    }

    const fn since(self, major: u64, minor: u64) -> Self {
        let since = Release(major, minor);
        Self { since, ..self }
    }

    /// Whether `caller` may make this access, which starts in the member.
    pub fn allows(
        &self,
        caller: (ProgramType, Option<AttachType>),
        (offset, size): (i64, u8),
        is_write: bool,
    ) -> bool {
        let is_word = size == 4 || (size < 4 && !is_write);
        let has_width = match self.width {
            Exactly(width) => size == width,
            Word => is_word,
            Words => is_word || size == 8,
            Any => true,
        };
        let who = if is_write { self.writers } else { self.readers };
        let size = i64::from(size);
        has_width && offset % size == 0 && offset + size <= self.bytes.end && who.includes(caller)
    }
}

/// A struct of the UAPI that programs get a pointer to.
#[derive(Debug)]
pub struct Layout {
    pub name: &'static str,
    pub members: &'static [Member],
}

impl Layout {
    pub fn member_at(&self, offset: i64) -> Option<&'static Member> {
        (self.members.iter()).find(|member| member.bytes.contains(&offset))
    }
}

const TC: Who = Types(&[SchedCls, SchedAct]);
#[rustfmt::skip]
const SKB: Who = Types(&[SocketFilter, SchedCls, SchedAct, CgroupSkb, LwtIn, LwtOut, LwtXmit, LwtSeg6local, SkSkb]);
#[rustfmt::skip]
const SKB_BUT_SK_SKB: Who = Types(&[SocketFilter, SchedCls, SchedAct, CgroupSkb, LwtIn, LwtOut, LwtXmit, LwtSeg6local]);
#[rustfmt::skip]
const MARKERS: Who = Types(&[SchedCls, SchedAct, CgroupSkb, LwtIn, LwtOut, LwtXmit, LwtSeg6local]);
#[rustfmt::skip]
const SKB_BUT_FILTERS: Who = Types(&[SchedCls, SchedAct, CgroupSkb, LwtIn, LwtOut, LwtXmit, LwtSeg6local, SkSkb]);
#[rustfmt::skip]
const PACKET_READERS: Who = Types(&[SchedCls, SchedAct, CgroupSkb, LwtIn, LwtOut, LwtXmit, LwtSeg6local, SkSkb, ProgramType::FlowDissector]);
const CONNECTED: Who = Types(&[CgroupSkb, SkSkb]);
const TIMED: Who = Types(&[SchedCls, SchedAct, CgroupSkb]);

#[rustfmt::skip]
static SK_BUFF: Layout = Layout { name: "__sk_buff", members: &[
    member("len", 0..8, Word).read(SKB),
    member("mark", 8..12, Word).read(SKB_BUT_SK_SKB).write(MARKERS),
    member("queue_mapping", 12..16, Word).read(SKB).write(TC),
    member("protocol", 16..32, Word).read(SKB),
    member("priority", 32..36, Word).read(SKB).write(SKB_BUT_FILTERS),
    member("ingress_ifindex", 36..44, Word).read(SKB),
    member("tc_index", 44..48, Word).read(SKB).write(Types(&[SchedCls, SchedAct, SkSkb])),
    member("cb", 48..68, Any).read(SKB).write(SKB_BUT_SK_SKB),
    member("hash", 68..72, Word).read(SKB),
    member("tc_classid", 72..76, Word).read(TC).write(TC),
    member("data", 76..80, Exactly(4)).read(PACKET_READERS).holds(Packet).since(4, 7),
    member("data_end", 80..84, Exactly(4)).read(PACKET_READERS).holds(PacketEnd).since(4, 7),
    member("napi_id", 84..88, Word).read(SKB).since(4, 12),
    member("family", 88..92, Word).read(CONNECTED).since(4, 14),
    member("remote_ip4", 92..132, Exactly(4)).read(CONNECTED).since(4, 14),
    member("remote_port", 132..140, Word).read(CONNECTED).since(4, 14),
    member("data_meta", 140..144, Exactly(4)).read(TC).holds(PacketMeta).since(4, 15),
    member("flow_keys", 144..152, Exactly(8)).read(Types(&[ProgramType::FlowDissector])).holds(FlowKeys).since(4, 20),
    member("tstamp", 152..160, Exactly(8)).read(TIMED).write(TIMED).since(5, 0),
    member("wire_len", 160..164, Word).read(TC).since(5, 0),
    member("gso_segs", 164..168, Word).read(SKB).since(5, 1),
    member("sk", 168..176, Exactly(8)).read(SKB).holds(CommonSocketOrNull).since(5, 1),
    member("gso_size", 176..180, Word).read(SKB).since(5, 7),
    member("tstamp_type", 180..181, Exactly(1)).read(TC).since(5, 18),
    member("hwtstamp", 184..192, Exactly(8)).read(TIMED).since(5, 16),
]};

#[rustfmt::skip]
static XDP_MD: Layout = Layout { name: "xdp_md", members: &[
    member("data", 0..4, Exactly(4)).holds(Packet),
    member("data_end", 4..8, Exactly(4)).holds(PacketEnd),
    member("data_meta", 8..12, Exactly(4)).holds(PacketMeta).since(4, 15),
    member("ingress_ifindex", 12..20, Exactly(4)).since(4, 16),
    member("egress_ifindex", 20..24, Exactly(4)).read(Attached(&[XdpDevmap])).since(5, 8),
]};

const CREATORS: Who = Attached(&[CgroupInetSockCreate, CgroupInetSockRelease]);

/// `struct bpf_sock` as the context of a cgroup/sock program.
#[rustfmt::skip]
static SOCK_CONTEXT: Layout = Layout { name: "bpf_sock", members: &[
    member("bound_dev_if", 0..4, Exactly(4)).read(CREATORS).write(CREATORS),
    member("family", 4..16, Word),
    member("mark", 16..24, Exactly(4)).read(CREATORS).write(CREATORS).since(4, 14),
    member("src_ip4", 24..28, Word).read(Attached(&[CgroupInet4PostBind])),
    member("src_ip6", 28..44, Word).read(Attached(&[CgroupInet6PostBind])),
    member("src_port", 44..48, Word).read(Attached(&[CgroupInet4PostBind, CgroupInet6PostBind])),
    member("dst_port", 48..76, Word).since(5, 1),
    member("rx_queue_mapping", 76..80, Word).since(5, 8),
]};

/// `struct bpf_sock` behind a pointer to a full socket.
#[rustfmt::skip]
pub static SOCKET: Layout = Layout { name: "bpf_sock", members: &[
    member("bound_dev_if", 0..4, Exactly(4)),
    member("family", 4..16, Word),
    member("mark", 16..24, Exactly(4)),
    member("src_ip4", 24..76, Word),
    member("rx_queue_mapping", 76..80, Word).since(5, 8),
]};

/// The same behind a pointer that may be to a request or time-wait socket.
#[rustfmt::skip]
pub static COMMON_SOCKET: Layout = Layout { name: "bpf_sock", members: &[
    member("bound_dev_if", 0..4, Exactly(4)),
    member("family", 4..8, Word),
    member("type", 8..24, Word).read(Nobody),
    member("src_ip4", 24..76, Word),
    member("rx_queue_mapping", 76..80, Word).since(5, 8),
]};

#[rustfmt::skip]
pub static TCP_SOCKET: Layout = Layout { name: "bpf_tcp_sock", members: &[
    member("snd_cwnd", 0..80, Exactly(4)),
    member("bytes_received", 80..96, Exactly(8)),
    member("dsack_dups", 96..112, Exactly(4)).since(5, 3),
]};

#[rustfmt::skip]
pub static XDP_SOCKET: Layout = Layout { name: "bpf_xdp_sock", members: &[
    member("queue_id", 0..4, Exactly(4)),
]};

#[rustfmt::skip]
const IPV4: Who = Attached(&[CgroupInet4Bind, CgroupInet4Connect, CgroupInet4Getpeername, CgroupInet4Getsockname, CgroupUdp4Sendmsg, CgroupUdp4Recvmsg]);
#[rustfmt::skip]
const IPV6: Who = Attached(&[CgroupInet6Bind, CgroupInet6Connect, CgroupInet6Getpeername, CgroupInet6Getsockname, CgroupUdp6Sendmsg, CgroupUdp6Recvmsg]);
const UDP4: Who = Attached(&[CgroupUdp4Sendmsg]);
const UDP6: Who = Attached(&[CgroupUdp6Sendmsg]);

#[rustfmt::skip]
static SOCK_ADDR: Layout = Layout { name: "bpf_sock_addr", members: &[
    member("user_family", 0..4, Exactly(4)),
    member("user_ip4", 4..8, Word).read(IPV4).write(IPV4),
    member("user_ip6", 8..24, Words).read(IPV6).write(IPV6),
    member("user_port", 24..28, Word).write(All),
    member("family", 28..40, Exactly(4)),
    member("msg_src_ip4", 40..44, Word).read(UDP4).write(UDP4),
    member("msg_src_ip6", 44..60, Words).read(UDP6).write(UDP6),
    member("sk", 64..72, Exactly(8)).holds(Socket).since(5, 3),
]};

#[rustfmt::skip]
static SOCK_OPS: Layout = Layout { name: "bpf_sock_ops", members: &[
    member("op", 0..4, Exactly(4)),
    member("reply", 4..8, Exactly(4)).write(All),
    member("args", 4..72, Exactly(4)),
    member("is_fullsock", 72..164, Exactly(4)).since(4, 16),
    member("sk_txhash", 164..168, Exactly(4)).write(All).since(4, 16),
    member("bytes_received", 168..184, Exactly(8)).since(4, 16),
    member("sk", 184..192, Exactly(8)).holds(SocketOrNull).since(5, 3),
    member("skb_data", 192..200, Exactly(8)).holds(Packet).since(5, 10),
    member("skb_data_end", 200..208, Exactly(8)).holds(PacketEnd).since(5, 10),
    member("skb_len", 208..212, Exactly(4)).since(5, 10),
    member("skb_tcp_flags", 212..216, Word).since(5, 10),
    member("skb_hwtstamp", 216..224, Exactly(8)).since(6, 2),
]};

#[rustfmt::skip]
static SK_MSG_MD: Layout = Layout { name: "sk_msg_md", members: &[
    member("data", 0..8, Exactly(8)).holds(Packet),
    member("data_end", 8..16, Exactly(8)).holds(PacketEnd),
    member("family", 16..68, Exactly(4)).since(4, 18),
    member("size", 68..72, Exactly(4)).since(5, 0),
    member("sk", 72..80, Exactly(8)).holds(Socket).since(5, 8),
]};

#[rustfmt::skip]
static SK_REUSEPORT_MD: Layout = Layout { name: "sk_reuseport_md", members: &[
    member("data", 0..8, Exactly(8)).holds(Packet),
    member("data_end", 8..16, Exactly(8)).holds(PacketEnd),
    member("len", 16..32, Word),
    member("hash", 32..36, Exactly(4)),
    member("sk", 40..48, Exactly(8)).holds(Socket).since(5, 14),
    member("migrating_sk", 48..56, Exactly(8)).holds(CommonSocketOrNull).since(5, 14),
]};

#[rustfmt::skip]
static SK_LOOKUP: Layout = Layout { name: "bpf_sk_lookup", members: &[
    member("sk", 0..8, Exactly(8)).holds(SocketOrNull),
    member("family", 8..64, Word),
    member("ingress_ifindex", 64..68, Word).since(5, 17),
]};

#[rustfmt::skip]
static SYSCTL: Layout = Layout { name: "bpf_sysctl", members: &[
    member("write", 0..4, Word),
    member("file_pos", 4..8, Word).write(All),
]};

const GETTERS: Who = Attached(&[CgroupGetsockopt]);

#[rustfmt::skip]
static SOCKOPT: Layout = Layout { name: "bpf_sockopt", members: &[
    member("sk", 0..8, Exactly(8)).holds(Socket),
    member("optval", 8..16, Exactly(8)).holds(Packet),
    member("optval_end", 16..24, Exactly(8)).holds(PacketEnd),
    member("level", 24..32, Exactly(4)).write(Attached(&[CgroupSetsockopt])),
    member("optlen", 32..36, Exactly(4)).write(All),
    member("retval", 36..40, Exactly(4)).read(GETTERS).write(GETTERS),
]};

#[rustfmt::skip]
static DEVICE: Layout = Layout { name: "bpf_cgroup_dev_ctx", members: &[
    member("access_type", 0..4, Word),
    member("major", 4..12, Exactly(4)),
]};

impl ProgramType {
    /// Returns the layout of the context, if the UAPI fixes one.
    pub fn context(self) -> Option<&'static Layout> {
        Some(match self {
            SocketFilter
            | SchedCls
            | SchedAct
            | CgroupSkb
            | LwtIn
            | LwtOut
            | LwtXmit
            | LwtSeg6local
            | SkSkb
            | Self::FlowDissector => &SK_BUFF,
            Self::Xdp => &XDP_MD,
            CgroupSock => &SOCK_CONTEXT,
            CgroupSockAddr => &SOCK_ADDR,
            SockOps => &SOCK_OPS,
            SkMsg => &SK_MSG_MD,
            SkReuseport => &SK_REUSEPORT_MD,
            Self::SkLookup => &SK_LOOKUP,
            Self::CgroupSysctl => &SYSCTL,
            CgroupSockopt => &SOCKOPT,
            Self::CgroupDevice => &DEVICE,
            _ => return None,
        })
    }

    /// Returns the names that a parameter's type may have to be taken for the context, and the
    /// kernel's own struct behind it. From include/linux/bpf_types.h.
    pub fn context_types(self) -> (&'static [&'static str], Option<&'static str>) {
        let kernel = match self {
            Kprobe => {
                let names = &[
                    "bpf_user_pt_regs_t",
                    "pt_regs",
                    "user_pt_regs",
                    "user_regs_struct",
                ];
                return (names, Some("pt_regs"));
            }
            PerfEvent => return (&["bpf_perf_event_data"], Some("bpf_perf_event_data_kern")),
            RawTracepoint | RawTracepointWritable => return (&["bpf_raw_tracepoint_args"], None),
            Self::Netfilter => return (&["bpf_nf_ctx"], Some("bpf_nf_ctx")),
            Self::Xdp => "xdp_buff",
            CgroupSock => "sock",
            CgroupSockAddr => "bpf_sock_addr_kern",
            SockOps => "bpf_sock_ops_kern",
            SkMsg => "sk_msg",
            SkReuseport => "sk_reuseport_kern",
            Self::SkLookup => "bpf_sk_lookup_kern",
            Self::CgroupSysctl => "bpf_sysctl_kern",
            CgroupSockopt => "bpf_sockopt_kern",
            Self::CgroupDevice => "bpf_cgroup_dev_ctx",
            _ => "sk_buff",
        };
        match self.context() {
            Some(layout) => (std::slice::from_ref(&layout.name), Some(kernel)),
            None => (&[], None),
        }
    }
}
