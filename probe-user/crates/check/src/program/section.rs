//! What a section's name says about its programs. The table follows `section_defs` in libbpf's
//! `libbpf.c`, and each loader narrows it to the names that it knows.

use kcompat_releases::uapi::{
    AttachType,
    ProgramType::{self, *},
};

/// The kind of attach target that a program has.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Hook {
    Kprobe,
    Kretprobe,
    /// Every traceable function that a glob matches.
    Multi,
    Ksyscall,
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
pub struct SectionDef {
    names: &'static [&'static str],
    /// Whether a slash and an attach target may follow the name.
    takes_target: bool,
    pub program_type: ProgramType,
    /// The attach type that the program is loaded with.
    pub attach_type: Option<AttachType>,
    /// Whether the program also works on a kernel that lacks the attach type.
    is_attach_type_optional: bool,
    pub hook: Hook,
}

const fn exact(names: &'static [&'static str], program_type: ProgramType) -> SectionDef {
    SectionDef {
        names,
        takes_target: false,
        program_type,
        attach_type: None,
        is_attach_type_optional: false,
        hook: Hook::Runtime,
    }
}

const fn with_target(
    names: &'static [&'static str],
    program_type: ProgramType,
    hook: Hook,
) -> SectionDef {
    SectionDef {
        takes_target: true,
        hook,
        ..exact(names, program_type)
    }
}

impl SectionDef {
    const fn needs(self, attach_type: AttachType) -> Self {
        Self {
            attach_type: Some(attach_type),
            ..self
        }
    }

    const fn prefers(self, attach_type: AttachType) -> Self {
        Self {
            is_attach_type_optional: true,
            ..self.needs(attach_type)
        }
    }

    /// Returns the attach type that the kernel must have.
    pub fn required_attach_type(&self) -> Option<AttachType> {
        self.attach_type.filter(|_| !self.is_attach_type_optional)
    }
}

#[rustfmt::skip]
static DEFINITIONS: &[SectionDef] = &[
    with_target(&["kprobe"], Kprobe, Hook::Kprobe),
    with_target(&["kretprobe"], Kprobe, Hook::Kretprobe),
    with_target(&["kprobe.multi", "kretprobe.multi"], Kprobe, Hook::Multi).needs(AttachType::TraceKprobeMulti),
    with_target(&["kprobe.session"], Kprobe, Hook::Multi).needs(AttachType::TraceKprobeSession),
    with_target(&["ksyscall", "kretsyscall"], Kprobe, Hook::Ksyscall),
    with_target(&["uprobe", "uprobe.s", "uretprobe", "uretprobe.s", "usdt", "usdt.s"], Kprobe, Hook::Uprobe),
    with_target(&["uprobe.multi", "uprobe.multi.s", "uretprobe.multi", "uretprobe.multi.s"], Kprobe, Hook::Uprobe).needs(AttachType::TraceUprobeMulti),
    with_target(&["uprobe.session", "uprobe.session.s"], Kprobe, Hook::Uprobe).needs(AttachType::TraceUprobeSession),
    with_target(&["tracepoint", "tracepoint.s", "tp", "tp.s"], Tracepoint, Hook::Tracepoint),
    with_target(&["raw_tracepoint", "raw_tracepoint.s", "raw_tp", "raw_tp.s"], RawTracepoint, Hook::RawTracepoint),
    with_target(&["raw_tracepoint.w", "raw_tp.w"], RawTracepointWritable, Hook::RawTracepoint),
    with_target(&["tp_btf", "tp_btf.s"], Tracing, Hook::BtfTracepoint).needs(AttachType::TraceRawTp),
    with_target(&["fentry", "fentry.s"], Tracing, Hook::Fentry).needs(AttachType::TraceFentry),
    with_target(&["fexit", "fexit.s"], Tracing, Hook::Fexit).needs(AttachType::TraceFexit),
    with_target(&["fsession", "fsession.s"], Tracing, Hook::Fexit).needs(AttachType::TraceFsession),
    with_target(&["fmod_ret", "fmod_ret.s"], Tracing, Hook::ModifyReturn).needs(AttachType::ModifyReturn),
    with_target(&["fentry.multi", "fentry.multi.s"], Tracing, Hook::Multi).needs(AttachType::TraceFentryMulti),
    with_target(&["fexit.multi", "fexit.multi.s"], Tracing, Hook::Multi).needs(AttachType::TraceFexitMulti),
    with_target(&["fsession.multi", "fsession.multi.s"], Tracing, Hook::Multi).needs(AttachType::TraceFsessionMulti),
    with_target(&["iter", "iter.s"], Tracing, Hook::Iterator).needs(AttachType::TraceIter),
    with_target(&["lsm", "lsm.s"], Lsm, Hook::Lsm).needs(AttachType::LsmMac),
    with_target(&["lsm_cgroup"], Lsm, Hook::Lsm).needs(AttachType::LsmCgroup),
    with_target(&["struct_ops", "struct_ops.s"], StructOps, Hook::StructOps),
    with_target(&["freplace"], Ext, Hook::Runtime),
    exact(&["syscall"], Syscall),
    exact(&["perf_event"], PerfEvent),
    exact(&["socket"], SocketFilter),
    exact(&["sk_reuseport"], SkReuseport),
    exact(&["sk_reuseport/migrate"], SkReuseport).needs(AttachType::SkReuseportSelectOrMigrate),
    exact(&["tc", "classifier"], SchedCls),
    exact(&["tc/ingress"], SchedCls).prefers(AttachType::TcxIngress),
    exact(&["tc/egress"], SchedCls).prefers(AttachType::TcxEgress),
    exact(&["tcx/ingress"], SchedCls).needs(AttachType::TcxIngress),
    exact(&["tcx/egress"], SchedCls).needs(AttachType::TcxEgress),
    exact(&["netkit/primary"], SchedCls).needs(AttachType::NetkitPrimary),
    exact(&["netkit/peer"], SchedCls).needs(AttachType::NetkitPeer),
    exact(&["action"], SchedAct),
    exact(&["xdp", "xdp.frags"], Xdp).prefers(AttachType::Xdp),
    exact(&["xdp/devmap", "xdp.frags/devmap"], Xdp).needs(AttachType::XdpDevmap),
    exact(&["xdp/cpumap", "xdp.frags/cpumap"], Xdp).needs(AttachType::XdpCpumap),
    exact(&["lwt_in"], LwtIn),
    exact(&["lwt_out"], LwtOut),
    exact(&["lwt_xmit"], LwtXmit),
    exact(&["lwt_seg6local"], LwtSeg6local),
    exact(&["sockops"], SockOps).needs(AttachType::CgroupSockOps),
    exact(&["sk_skb"], SkSkb),
    exact(&["sk_skb/stream_parser"], SkSkb).needs(AttachType::SkSkbStreamParser),
    exact(&["sk_skb/stream_verdict"], SkSkb).needs(AttachType::SkSkbStreamVerdict),
    exact(&["sk_skb/verdict"], SkSkb).needs(AttachType::SkSkbVerdict),
    exact(&["sk_msg"], SkMsg).needs(AttachType::SkMsgVerdict),
    exact(&["sk_lookup"], SkLookup).needs(AttachType::SkLookup),
    exact(&["lirc_mode2"], LircMode2).needs(AttachType::LircMode2),
    exact(&["flow_dissector"], FlowDissector).needs(AttachType::FlowDissector),
    exact(&["netfilter"], Netfilter).needs(AttachType::Netfilter),
    exact(&["cgroup/skb"], CgroupSkb),
    exact(&["cgroup_skb/ingress"], CgroupSkb).needs(AttachType::CgroupInetIngress),
    exact(&["cgroup_skb/egress"], CgroupSkb).needs(AttachType::CgroupInetEgress),
    exact(&["cgroup/sock", "cgroup/sock_create"], CgroupSock).needs(AttachType::CgroupInetSockCreate),
    exact(&["cgroup/sock_release"], CgroupSock).needs(AttachType::CgroupInetSockRelease),
    exact(&["cgroup/post_bind4"], CgroupSock).needs(AttachType::CgroupInet4PostBind),
    exact(&["cgroup/post_bind6"], CgroupSock).needs(AttachType::CgroupInet6PostBind),
    exact(&["cgroup/sysctl"], CgroupSysctl).needs(AttachType::CgroupSysctl),
    exact(&["cgroup/getsockopt"], CgroupSockopt).needs(AttachType::CgroupGetsockopt),
    exact(&["cgroup/setsockopt"], CgroupSockopt).needs(AttachType::CgroupSetsockopt),
    exact(&["cgroup/dev"], CgroupDevice).needs(AttachType::CgroupDevice),
    exact(&["cgroup/bind4"], CgroupSockAddr).needs(AttachType::CgroupInet4Bind),
    exact(&["cgroup/bind6"], CgroupSockAddr).needs(AttachType::CgroupInet6Bind),
    exact(&["cgroup/connect4"], CgroupSockAddr).needs(AttachType::CgroupInet4Connect),
    exact(&["cgroup/connect6"], CgroupSockAddr).needs(AttachType::CgroupInet6Connect),
    exact(&["cgroup/connect_unix"], CgroupSockAddr).needs(AttachType::CgroupUnixConnect),
    exact(&["cgroup/sendmsg4"], CgroupSockAddr).needs(AttachType::CgroupUdp4Sendmsg),
    exact(&["cgroup/sendmsg6"], CgroupSockAddr).needs(AttachType::CgroupUdp6Sendmsg),
    exact(&["cgroup/sendmsg_unix"], CgroupSockAddr).needs(AttachType::CgroupUnixSendmsg),
    exact(&["cgroup/recvmsg4"], CgroupSockAddr).needs(AttachType::CgroupUdp4Recvmsg),
    exact(&["cgroup/recvmsg6"], CgroupSockAddr).needs(AttachType::CgroupUdp6Recvmsg),
    exact(&["cgroup/recvmsg_unix"], CgroupSockAddr).needs(AttachType::CgroupUnixRecvmsg),
    exact(&["cgroup/getpeername4"], CgroupSockAddr).needs(AttachType::CgroupInet4Getpeername),
    exact(&["cgroup/getpeername6"], CgroupSockAddr).needs(AttachType::CgroupInet6Getpeername),
    exact(&["cgroup/getpeername_unix"], CgroupSockAddr).needs(AttachType::CgroupUnixGetpeername),
    exact(&["cgroup/getsockname4"], CgroupSockAddr).needs(AttachType::CgroupInet4Getsockname),
    exact(&["cgroup/getsockname6"], CgroupSockAddr).needs(AttachType::CgroupInet6Getsockname),
    exact(&["cgroup/getsockname_unix"], CgroupSockAddr).needs(AttachType::CgroupUnixGetsockname),
];

/// A program's section.
#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    /// `None` if the name gives no type.
    pub definition: Option<&'static SectionDef>,
    /// The part of the name that selected the definition, such as `fentry.s`.
    pub prefix: &'static str,
    /// The attach target; `None` if the loader chooses it.
    pub target: Option<String>,
    /// Whether the name only begins with a known one, and the loader does not accept that.
    pub is_legacy: bool,
}

impl Section {
    pub fn parse(name: &str) -> Self {
        let bare = name.strip_prefix('?').unwrap_or(name);
        let prefixes = (DEFINITIONS.iter())
            .flat_map(|definition| definition.names.iter().map(move |&name| (definition, name)));
        let matches = prefixes.filter_map(|(definition, prefix)| {
            let rest = bare.strip_prefix(prefix)?;
            let target = rest.strip_prefix('/').filter(|_| definition.takes_target);
            let is_exact = rest.is_empty() || target.is_some();
            (is_exact || !definition.takes_target).then_some((is_exact, prefix, definition, target))
        });
        let best = matches.max_by_key(|&(is_exact, prefix, ..)| (is_exact, prefix.len()));
        let target = best.and_then(|(.., target)| target);
        Self {
            name: name.to_owned(),
            definition: best.map(|(_, _, definition, _)| definition),
            prefix: best.map_or("", |(_, prefix, ..)| prefix),
            target: target.filter(|name| !name.is_empty()).map(str::to_owned),
            is_legacy: best.is_some_and(|(is_exact, ..)| !is_exact),
        }
    }

    /// Returns a section whose name says nothing.
    pub fn unknown(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            definition: None,
            prefix: "",
            target: None,
            is_legacy: false,
        }
    }

    /// Whether the name starts with `?`, which tells libbpf to load the program only on request.
    pub fn is_optional(&self) -> bool {
        self.name.starts_with('?')
    }

    /// Whether the kernel needs the attach target to load the program.
    pub fn is_bound_at_load(&self) -> bool {
        matches!(self.program_type(), Some(Tracing | Lsm | StructOps | Ext))
            && self.hook() != Hook::Multi
    }

    pub fn hook(&self) -> Hook {
        self.definition
            .map_or(Hook::Runtime, |definition| definition.hook)
    }

    pub fn program_type(&self) -> Option<ProgramType> {
        self.definition.map(|definition| definition.program_type)
    }

    /// Whether the verifier counts the program as a tracing program. `BPF_PROG_TYPE_TRACING` is not one.
    pub fn is_tracing(&self) -> bool {
        matches!(
            self.program_type(),
            Some(Kprobe | Tracepoint | PerfEvent | RawTracepoint | RawTracepointWritable)
        )
    }

    pub fn is_sleepable(&self) -> bool {
        self.prefix.ends_with(".s") || self.program_type() == Some(Syscall)
    }

    /// Whether it is an XDP program for packets in fragments.
    pub fn has_fragments(&self) -> bool {
        self.prefix.starts_with("xdp.frags")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_exact_prefix_selects_the_definition() {
        let section = Section::parse("?fentry.s/ib_core:ib_register_device");
        assert_eq!((section.prefix, section.hook()), ("fentry.s", Hook::Fentry));
        assert_eq!(
            section.target.as_deref(),
            Some("ib_core:ib_register_device")
        );
        assert!(section.is_sleepable() && !section.is_legacy);
    }

    #[test]
    fn only_a_name_without_a_target_may_have_a_legacy_suffix() {
        let legacy = Section::parse("xdp_filter");
        assert_eq!((legacy.program_type(), legacy.is_legacy), (Some(Xdp), true));
        assert_eq!(Section::parse("kprobe_vfs_read").program_type(), None);
    }
}
