//! What a section's name says of its programs, as `section_defs` in libbpf's `libbpf.c` has it.

use self::Hook::*;

/// What kind of thing a program is attached to.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Hook {
    Kprobe,
    Kretprobe,
    /// Every traceable function that a glob matches.
    Functions,
    Syscall,
    Uprobe,
    Tracepoint,
    RawTracepoint,
    BtfTracepoint,
    Fentry,
    Fexit,
    ModifyReturn,
    Lsm,
    Iterator,
    StructOps,
    /// Something that exists only at run time, such as a socket or another program.
    Runtime,
}

/// One kind of section.
#[derive(Debug)]
pub struct Kind {
    /// One that ends with `+` may go on with a slash and a target.
    names: &'static str,
    /// In `enum bpf_prog_type`, without `BPF_PROG_TYPE_`.
    pub program_type: &'static str,
    /// In `enum bpf_attach_type`, without `BPF_`.
    attach_type: &'static str,
    pub hook: Hook,
}

const fn kind(
    names: &'static str,
    program_type: &'static str,
    attach_type: &'static str,
    hook: Hook,
) -> Kind {
    Kind {
        names,
        program_type,
        attach_type,
        hook,
    }
}

const fn address(name: &'static str, attach_type: &'static str) -> Kind {
    kind(name, "CGROUP_SOCK_ADDR", attach_type, Runtime)
}

/// An attach type after `?` is one that the program can do without.
#[rustfmt::skip]
static KINDS: &[Kind] = &[
    kind("kprobe+", "KPROBE", "", Kprobe),
    kind("kretprobe+", "KPROBE", "", Kretprobe),
    kind("kprobe.multi+ kretprobe.multi+", "KPROBE", "TRACE_KPROBE_MULTI", Functions),
    kind("kprobe.session+", "KPROBE", "TRACE_KPROBE_SESSION", Functions),
    kind("ksyscall+ kretsyscall+", "KPROBE", "", Syscall),
    kind("uprobe+ uprobe.s+ uretprobe+ uretprobe.s+ usdt+ usdt.s+", "KPROBE", "", Uprobe),
    kind("uprobe.multi+ uprobe.multi.s+ uretprobe.multi+ uretprobe.multi.s+", "KPROBE", "TRACE_UPROBE_MULTI", Uprobe),
    kind("uprobe.session+ uprobe.session.s+", "KPROBE", "TRACE_UPROBE_SESSION", Uprobe),
    kind("tracepoint+ tracepoint.s+ tp+ tp.s+", "TRACEPOINT", "", Tracepoint),
    kind("raw_tracepoint+ raw_tracepoint.s+ raw_tp+ raw_tp.s+", "RAW_TRACEPOINT", "", RawTracepoint),
    kind("raw_tracepoint.w+ raw_tp.w+", "RAW_TRACEPOINT_WRITABLE", "", RawTracepoint),
    kind("tp_btf+ tp_btf.s+", "TRACING", "TRACE_RAW_TP", BtfTracepoint),
    kind("fentry+ fentry.s+", "TRACING", "TRACE_FENTRY", Fentry),
    kind("fexit+ fexit.s+", "TRACING", "TRACE_FEXIT", Fexit),
    kind("fsession+ fsession.s+", "TRACING", "TRACE_FSESSION", Fexit),
    kind("fmod_ret+ fmod_ret.s+", "TRACING", "MODIFY_RETURN", ModifyReturn),
    kind("fentry.multi+ fentry.multi.s+", "TRACING", "TRACE_FENTRY_MULTI", Functions),
    kind("fexit.multi+ fexit.multi.s+", "TRACING", "TRACE_FEXIT_MULTI", Functions),
    kind("fsession.multi+ fsession.multi.s+", "TRACING", "TRACE_FSESSION_MULTI", Functions),
    kind("iter+ iter.s+", "TRACING", "TRACE_ITER", Iterator),
    kind("lsm+ lsm.s+", "LSM", "LSM_MAC", Lsm),
    kind("lsm_cgroup+", "LSM", "LSM_CGROUP", Lsm),
    kind("struct_ops+ struct_ops.s+", "STRUCT_OPS", "", StructOps),
    kind("freplace+", "EXT", "", Runtime),
    kind("syscall", "SYSCALL", "", Runtime),
    kind("perf_event", "PERF_EVENT", "", Runtime),
    kind("socket", "SOCKET_FILTER", "", Runtime),
    kind("sk_reuseport", "SK_REUSEPORT", "", Runtime),
    kind("sk_reuseport/migrate", "SK_REUSEPORT", "SK_REUSEPORT_SELECT_OR_MIGRATE", Runtime),
    kind("tc classifier", "SCHED_CLS", "", Runtime),
    kind("tc/ingress", "SCHED_CLS", "?TCX_INGRESS", Runtime),
    kind("tc/egress", "SCHED_CLS", "?TCX_EGRESS", Runtime),
    kind("tcx/ingress", "SCHED_CLS", "TCX_INGRESS", Runtime),
    kind("tcx/egress", "SCHED_CLS", "TCX_EGRESS", Runtime),
    kind("netkit/primary", "SCHED_CLS", "NETKIT_PRIMARY", Runtime),
    kind("netkit/peer", "SCHED_CLS", "NETKIT_PEER", Runtime),
    kind("action", "SCHED_ACT", "", Runtime),
    kind("xdp xdp.frags", "XDP", "?XDP", Runtime),
    kind("xdp/devmap xdp.frags/devmap", "XDP", "XDP_DEVMAP", Runtime),
    kind("xdp/cpumap xdp.frags/cpumap", "XDP", "XDP_CPUMAP", Runtime),
    kind("lwt_in", "LWT_IN", "", Runtime),
    kind("lwt_out", "LWT_OUT", "", Runtime),
    kind("lwt_xmit", "LWT_XMIT", "", Runtime),
    kind("lwt_seg6local", "LWT_SEG6LOCAL", "", Runtime),
    kind("sockops", "SOCK_OPS", "CGROUP_SOCK_OPS", Runtime),
    kind("sk_skb", "SK_SKB", "", Runtime),
    kind("sk_skb/stream_parser", "SK_SKB", "SK_SKB_STREAM_PARSER", Runtime),
    kind("sk_skb/stream_verdict", "SK_SKB", "SK_SKB_STREAM_VERDICT", Runtime),
    kind("sk_skb/verdict", "SK_SKB", "SK_SKB_VERDICT", Runtime),
    kind("sk_msg", "SK_MSG", "SK_MSG_VERDICT", Runtime),
    kind("sk_lookup", "SK_LOOKUP", "SK_LOOKUP", Runtime),
    kind("lirc_mode2", "LIRC_MODE2", "LIRC_MODE2", Runtime),
    kind("flow_dissector", "FLOW_DISSECTOR", "FLOW_DISSECTOR", Runtime),
    kind("netfilter", "NETFILTER", "NETFILTER", Runtime),
    kind("cgroup/skb", "CGROUP_SKB", "", Runtime),
    kind("cgroup_skb/ingress", "CGROUP_SKB", "CGROUP_INET_INGRESS", Runtime),
    kind("cgroup_skb/egress", "CGROUP_SKB", "CGROUP_INET_EGRESS", Runtime),
    kind("cgroup/sock cgroup/sock_create", "CGROUP_SOCK", "CGROUP_INET_SOCK_CREATE", Runtime),
    kind("cgroup/sock_release", "CGROUP_SOCK", "CGROUP_INET_SOCK_RELEASE", Runtime),
    kind("cgroup/post_bind4", "CGROUP_SOCK", "CGROUP_INET4_POST_BIND", Runtime),
    kind("cgroup/post_bind6", "CGROUP_SOCK", "CGROUP_INET6_POST_BIND", Runtime),
    kind("cgroup/sysctl", "CGROUP_SYSCTL", "CGROUP_SYSCTL", Runtime),
    kind("cgroup/getsockopt", "CGROUP_SOCKOPT", "CGROUP_GETSOCKOPT", Runtime),
    kind("cgroup/setsockopt", "CGROUP_SOCKOPT", "CGROUP_SETSOCKOPT", Runtime),
    kind("cgroup/dev", "CGROUP_DEVICE", "CGROUP_DEVICE", Runtime),
    address("cgroup/bind4", "CGROUP_INET4_BIND"),
    address("cgroup/bind6", "CGROUP_INET6_BIND"),
    address("cgroup/connect4", "CGROUP_INET4_CONNECT"),
    address("cgroup/connect6", "CGROUP_INET6_CONNECT"),
    address("cgroup/connect_unix", "CGROUP_UNIX_CONNECT"),
    address("cgroup/sendmsg4", "CGROUP_UDP4_SENDMSG"),
    address("cgroup/sendmsg6", "CGROUP_UDP6_SENDMSG"),
    address("cgroup/sendmsg_unix", "CGROUP_UNIX_SENDMSG"),
    address("cgroup/recvmsg4", "CGROUP_UDP4_RECVMSG"),
    address("cgroup/recvmsg6", "CGROUP_UDP6_RECVMSG"),
    address("cgroup/recvmsg_unix", "CGROUP_UNIX_RECVMSG"),
    address("cgroup/getpeername4", "CGROUP_INET4_GETPEERNAME"),
    address("cgroup/getpeername6", "CGROUP_INET6_GETPEERNAME"),
    address("cgroup/getpeername_unix", "CGROUP_UNIX_GETPEERNAME"),
    address("cgroup/getsockname4", "CGROUP_INET4_GETSOCKNAME"),
    address("cgroup/getsockname6", "CGROUP_INET6_GETSOCKNAME"),
    address("cgroup/getsockname_unix", "CGROUP_UNIX_GETSOCKNAME"),
];

impl Kind {
    /// The attach type that the program is loaded with, if any.
    pub fn attach_type(&self) -> Option<&'static str> {
        Some(self.attach_type.trim_start_matches('?')).filter(|name| !name.is_empty())
    }

    /// The attach type that the kernel has to know.
    pub fn needed_attach_type(&self) -> Option<&'static str> {
        self.attach_type()
            .filter(|_| !self.attach_type.starts_with('?'))
    }
}

/// A program's section.
#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    /// `None` if no loader would know the name.
    pub kind: Option<&'static Kind>,
    /// The part that gave the kind, such as `fentry.s`.
    pub prefix: &'static str,
    /// `None` if the loader chooses it.
    pub target: Option<String>,
    /// Whether it only begins with a known name, which libbpf accepted before its version 1.0.
    pub is_legacy: bool,
}

impl Section {
    pub fn parse(name: &str) -> Self {
        let bare = name.strip_prefix('?').unwrap_or(name);
        let names = KINDS
            .iter()
            .flat_map(|kind| kind.names.split(' ').map(move |name| (kind, name)));
        let fits = names.filter_map(|(kind, pattern)| {
            let prefix = pattern.trim_end_matches('+');
            let rest = bare.strip_prefix(prefix)?;
            let takes_target = prefix != pattern;
            let target = rest.strip_prefix('/').filter(|_| takes_target);
            let is_exact = rest.is_empty() || target.is_some();
            (is_exact || !takes_target).then_some((is_exact, prefix, kind, target))
        });
        let best = fits.max_by_key(|&(is_exact, prefix, ..)| (is_exact, prefix.len()));
        Self {
            name: name.to_owned(),
            kind: best.map(|(_, _, kind, _)| kind),
            prefix: best.map_or("", |(_, prefix, ..)| prefix),
            target: best
                .and_then(|(.., target)| target)
                .filter(|one| !one.is_empty())
                .map(str::to_owned),
            is_legacy: best.is_some_and(|(is_exact, ..)| !is_exact),
        }
    }

    pub fn hook(&self) -> Hook {
        self.kind.map_or(Runtime, |kind| kind.hook)
    }

    pub fn program_type(&self) -> &'static str {
        self.kind.map_or("", |kind| kind.program_type)
    }

    pub fn is_tracing(&self) -> bool {
        matches!(
            self.program_type(),
            "KPROBE" | "TRACEPOINT" | "PERF_EVENT" | "RAW_TRACEPOINT" | "RAW_TRACEPOINT_WRITABLE"
        )
    }

    pub fn is_sleepable(&self) -> bool {
        self.prefix.ends_with(".s") || self.prefix == "syscall"
    }
}
