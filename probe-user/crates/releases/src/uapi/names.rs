//! The enums of include/uapi/linux/bpf.h, with the release that added each enumerator.

use std::fmt;

use strum::{EnumString, IntoStaticStr, VariantArray};

use crate::release::Release;

/// Defines an enum from lines of `release => Variant...;`, which keep their order.
macro_rules! uapi_enum {
    (
        $(#[$doc:meta])*
        $name:ident($prefix:literal, $case:literal) { $($since:expr => $($variant:ident)+;)* }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, EnumString, Eq, Hash, IntoStaticStr, PartialEq, VariantArray)]
        #[strum(serialize_all = $case)]
        pub enum $name {
            $($($variant,)+)*
        }

        impl $name {
            /// Returns the name without its prefix.
            pub fn name(self) -> &'static str {
                self.into()
            }

            pub(super) fn added_in(self) -> Option<Release> {
                match self {
                    $($(Self::$variant)|+ => $since.into(),)*
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}{}", $prefix, self.name())
            }
        }
    };
}

uapi_enum! {
    /// `enum bpf_prog_type`.
    ProgramType("BPF_PROG_TYPE_", "SCREAMING_SNAKE_CASE") {
        Release(3, 19) => SocketFilter;
        Release(4, 1) => Kprobe SchedCls SchedAct;
        Release(4, 7) => Tracepoint;
        Release(4, 8) => Xdp;
        Release(4, 9) => PerfEvent;
        Release(4, 10) => CgroupSkb CgroupSock LwtIn LwtOut LwtXmit;
        Release(4, 13) => SockOps;
        Release(4, 14) => SkSkb;
        Release(4, 15) => CgroupDevice;
        Release(4, 17) => SkMsg RawTracepoint CgroupSockAddr;
        Release(4, 18) => LwtSeg6local LircMode2;
        Release(4, 19) => SkReuseport;
        Release(4, 20) => FlowDissector;
        Release(5, 2) => CgroupSysctl RawTracepointWritable;
        Release(5, 3) => CgroupSockopt;
        Release(5, 5) => Tracing;
        Release(5, 6) => StructOps Ext;
        Release(5, 7) => Lsm;
        Release(5, 9) => SkLookup;
        Release(5, 14) => Syscall;
        Release(6, 4) => Netfilter;
    }
}

uapi_enum! {
    /// `enum bpf_attach_type`, less the values that no section name selects.
    AttachType("BPF_", "SCREAMING_SNAKE_CASE") {
        Release(4, 10) => CgroupInetIngress CgroupInetEgress CgroupInetSockCreate;
        Release(4, 13) => CgroupSockOps;
        Release(4, 14) => SkSkbStreamParser SkSkbStreamVerdict;
        Release(4, 15) => CgroupDevice;
        Release(4, 17) => SkMsgVerdict CgroupInet4Bind CgroupInet6Bind CgroupInet4Connect
            CgroupInet6Connect CgroupInet4PostBind CgroupInet6PostBind;
        Release(4, 18) => CgroupUdp4Sendmsg CgroupUdp6Sendmsg LircMode2;
        Release(4, 20) => FlowDissector;
        Release(5, 2) => CgroupSysctl CgroupUdp4Recvmsg CgroupUdp6Recvmsg;
        Release(5, 3) => CgroupGetsockopt CgroupSetsockopt;
        Release(5, 5) => TraceRawTp TraceFentry TraceFexit;
        Release(5, 7) => ModifyReturn LsmMac;
        Release(5, 8) => TraceIter CgroupInet4Getpeername CgroupInet6Getpeername
            CgroupInet4Getsockname CgroupInet6Getsockname XdpDevmap;
        Release(5, 9) => CgroupInetSockRelease XdpCpumap SkLookup Xdp;
        Release(5, 13) => SkSkbVerdict;
        Release(5, 14) => SkReuseportSelect SkReuseportSelectOrMigrate;
        Release(5, 18) => TraceKprobeMulti;
        Release(6, 0) => LsmCgroup;
        Release(6, 4) => Netfilter;
        Release(6, 6) => TcxIngress TcxEgress TraceUprobeMulti;
        Release(6, 7) => CgroupUnixConnect CgroupUnixSendmsg CgroupUnixRecvmsg CgroupUnixGetpeername
            CgroupUnixGetsockname NetkitPrimary NetkitPeer;
        Release(6, 10) => TraceKprobeSession;
        Release(6, 13) => TraceUprobeSession;
        Release(7, 0) => TraceFsession;
        None => TraceFentryMulti TraceFexitMulti TraceFsessionMulti;
    }
}

uapi_enum! {
    /// `enum bpf_map_type`, in numeric order.
    MapType("BPF_MAP_TYPE_", "SCREAMING_SNAKE_CASE") {
        Release(3, 19) => Unspec Hash Array;
        Release(4, 2) => ProgArray;
        Release(4, 3) => PerfEventArray;
        Release(4, 6) => PercpuHash PercpuArray StackTrace;
        Release(4, 8) => CgroupArray;
        Release(4, 10) => LruHash LruPercpuHash;
        Release(4, 11) => LpmTrie;
        Release(4, 12) => ArrayOfMaps HashOfMaps;
        Release(4, 14) => Devmap Sockmap;
        Release(4, 15) => Cpumap;
        Release(4, 18) => Xskmap Sockhash;
        Release(4, 19) => CgroupStorage ReuseportSockarray;
        Release(4, 20) => PercpuCgroupStorage Queue Stack;
        Release(5, 2) => SkStorage;
        Release(5, 4) => DevmapHash;
        Release(5, 6) => StructOps;
        Release(5, 8) => Ringbuf;
        Release(5, 10) => InodeStorage;
        Release(5, 11) => TaskStorage;
        Release(5, 16) => BloomFilter;
        Release(6, 1) => UserRingbuf;
        Release(6, 2) => CgrpStorage;
        Release(6, 9) => Arena;
        Release(6, 19) => InsnArray;
        Release(7, 2) => Rhash;
    }
}

uapi_enum! {
    /// `enum bpf_func_id`, in numeric order. A helper is displayed as programs call it.
    Helper("bpf_", "snake_case") {
        Release(3, 19) => Unspec MapLookupElem MapUpdateElem MapDeleteElem;
        Release(4, 1) => ProbeRead KtimeGetNs TracePrintk GetPrandomU32 GetSmpProcessorId
            SkbStoreBytes L3CsumReplace L4CsumReplace;
        Release(4, 2) => TailCall CloneRedirect GetCurrentPidTgid GetCurrentUidGid GetCurrentComm;
        Release(4, 3) => GetCgroupClassid SkbVlanPush SkbVlanPop SkbGetTunnelKey SkbSetTunnelKey
            PerfEventRead;
        Release(4, 4) => Redirect GetRouteRealm PerfEventOutput;
        Release(4, 5) => SkbLoadBytes;
        Release(4, 6) => GetStackid CsumDiff SkbGetTunnelOpt SkbSetTunnelOpt;
        Release(4, 8) => SkbChangeProto SkbChangeType SkbUnderCgroup GetHashRecalc GetCurrentTask
            ProbeWriteUser;
        Release(4, 9) => CurrentTaskUnderCgroup SkbChangeTail SkbPullData CsumUpdate SetHashInvalid;
        Release(4, 10) => GetNumaNodeId SkbChangeHead XdpAdjustHead;
        Release(4, 11) => ProbeReadStr;
        Release(4, 12) => GetSocketCookie GetSocketUid;
        Release(4, 13) => SetHash Setsockopt SkbAdjustRoom;
        Release(4, 14) => RedirectMap SkRedirectMap SockMapUpdate;
        Release(4, 15) => XdpAdjustMeta PerfEventReadValue PerfProgReadValue Getsockopt;
        Release(4, 16) => OverrideReturn SockOpsCbFlagsSet;
        Release(4, 17) => MsgRedirectMap MsgApplyBytes MsgCorkBytes MsgPullData Bind;
        Release(4, 18) => XdpAdjustTail SkbGetXfrmState GetStack SkbLoadBytesRelative FibLookup
            SockHashUpdate MsgRedirectHash SkRedirectHash LwtPushEncap LwtSeg6StoreBytes
            LwtSeg6AdjustSrh LwtSeg6Action RcRepeat RcKeydown SkbCgroupId GetCurrentCgroupId;
        Release(4, 19) => GetLocalStorage SkSelectReuseport SkbAncestorCgroupId;
        Release(4, 20) => SkLookupTcp SkLookupUdp SkRelease MapPushElem MapPopElem MapPeekElem
            MsgPushData;
        Release(5, 0) => MsgPopData RcPointerRel;
        Release(5, 1) => SpinLock SpinUnlock SkFullsock TcpSock SkbEcnSetCe GetListenerSock;
        Release(5, 2) => SkcLookupTcp TcpCheckSyncookie SysctlGetName SysctlGetCurrentValue
            SysctlGetNewValue SysctlSetNewValue Strtol Strtoul SkStorageGet SkStorageDelete;
        Release(5, 3) => SendSignal;
        Release(5, 4) => TcpGenSyncookie;
        Release(5, 5) => SkbOutput ProbeReadUser ProbeReadKernel ProbeReadUserStr
            ProbeReadKernelStr;
        Release(5, 6) => TcpSendAck SendSignalThread Jiffies64;
        Release(5, 7) => ReadBranchRecords GetNsCurrentPidTgid XdpOutput GetNetnsCookie
            GetCurrentAncestorCgroupId SkAssign;
        Release(5, 8) => KtimeGetBootNs SeqPrintf SeqWrite SkCgroupId SkAncestorCgroupId
            RingbufOutput RingbufReserve RingbufSubmit RingbufDiscard RingbufQuery CsumLevel;
        Release(5, 9) => SkcToTcp6Sock SkcToTcpSock SkcToTcpTimewaitSock SkcToTcpRequestSock
            SkcToUdp6Sock GetTaskStack;
        Release(5, 10) => LoadHdrOpt StoreHdrOpt ReserveHdrOpt InodeStorageGet InodeStorageDelete
            DPath CopyFromUser SnprintfBtf SeqPrintfBtf SkbCgroupClassid RedirectNeigh PerCpuPtr
            ThisCpuPtr RedirectPeer;
        Release(5, 11) => TaskStorageGet TaskStorageDelete GetCurrentTaskBtf BprmOptsSet
            KtimeGetCoarseNs ImaInodeHash SockFromFile;
        Release(5, 12) => CheckMtu;
        Release(5, 13) => ForEachMapElem Snprintf;
        Release(5, 14) => SysBpf BtfFindByNameKind SysClose;
        Release(5, 15) => TimerInit TimerSetCallback TimerStart TimerCancel GetFuncIp
            GetAttachCookie TaskPtRegs;
        Release(5, 16) => GetBranchSnapshot TraceVprintk SkcToUnixSock KallsymsLookupName;
        Release(5, 17) => FindVma Loop Strncmp GetFuncArg GetFuncRet GetFuncArgCnt;
        Release(5, 18) => GetRetval SetRetval XdpGetBuffLen XdpLoadBytes XdpStoreBytes
            CopyFromUserTask SkbSetTstamp ImaFileHash;
        Release(5, 19) => KptrXchg MapLookupPercpuElem SkcToMptcpSock DynptrFromMem
            RingbufReserveDynptr RingbufSubmitDynptr RingbufDiscardDynptr DynptrRead DynptrWrite
            DynptrData;
        Release(6, 0) => TcpRawGenSyncookieIpv4 TcpRawGenSyncookieIpv6 TcpRawCheckSyncookieIpv4
            TcpRawCheckSyncookieIpv6;
        Release(6, 1) => KtimeGetTaiNs UserRingbufDrain;
        Release(6, 2) => CgrpStorageGet CgrpStorageDelete;
    }
}

impl MapType {
    /// Returns the type with this number; `None` if it is newer than this table.
    pub fn from_number(number: u32) -> Option<Self> {
        Self::VARIANTS.get(number as usize).copied()
    }
}

impl Helper {
    /// Returns the helper that a call instruction names; `None` if no kernel has it.
    pub fn from_number(number: i32) -> Option<Self> {
        let helper = *Self::VARIANTS.get(usize::try_from(number).ok()?)?;
        (helper != Self::Unspec).then_some(helper)
    }
}
