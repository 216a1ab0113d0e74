//! Which helpers take which maps: `check_map_func_compatibility` in kernel/bpf/verifier.c.

use crate::feature::Feature;
use crate::uapi::{
    AttachType,
    Helper::{self, *},
    MapType::{self, *},
    ProgramType,
};

/// `BPF_F_RDONLY_PROG` and `BPF_F_WRONLY_PROG`.
pub const READ_ONLY: u32 = 1 << 7;
pub const WRITE_ONLY: u32 = 1 << 8;

/// The maps that only some helpers take. Those of the second list take no other map, and those of
/// the third do.
#[rustfmt::skip]
const SPECIAL: &[(&[MapType], &[Helper], &[Helper])] = &[
    (&[ProgArray], &[TailCall], &[]),
    (&[PerfEventArray], &[PerfEventRead, PerfEventOutput, PerfEventReadValue, SkbOutput, XdpOutput], &[]),
    (&[Ringbuf], &[RingbufOutput, RingbufReserve, RingbufQuery, RingbufReserveDynptr], &[]),
    (&[UserRingbuf], &[UserRingbufDrain], &[]),
    (&[StackTrace], &[GetStackid], &[]),
    (&[CgroupArray], &[SkbUnderCgroup, CurrentTaskUnderCgroup], &[]),
    (&[CgroupStorage, PercpuCgroupStorage], &[GetLocalStorage], &[]),
    (&[Devmap, DevmapHash, Xskmap], &[RedirectMap], &[MapLookupElem]),
    (&[Cpumap], &[RedirectMap], &[]),
    (&[ArrayOfMaps, HashOfMaps], &[], &[MapLookupElem]),
    (&[Sockmap], &[SkRedirectMap, SockMapUpdate, MsgRedirectMap, SkSelectReuseport], &[MapLookupElem]),
    (&[Sockhash], &[SkRedirectHash, SockHashUpdate, MsgRedirectHash, SkSelectReuseport], &[MapLookupElem]),
    (&[ReuseportSockarray], &[SkSelectReuseport], &[]),
    (&[Queue, Stack], &[MapPeekElem, MapPopElem, MapPushElem], &[]),
    (&[BloomFilter], &[MapPeekElem, MapPushElem], &[]),
    (&[SkStorage], &[SkStorageGet, SkStorageDelete], &[]),
    (&[InodeStorage], &[InodeStorageGet, InodeStorageDelete], &[]),
    (&[TaskStorage], &[TaskStorageGet, TaskStorageDelete], &[]),
    (&[CgrpStorage], &[CgrpStorageGet, CgrpStorageDelete], &[]),
];

/// Whether a program of this type may pass `map` to `helper`.
pub fn takes(
    helper: Helper,
    map: MapType,
    caller: (ProgramType, Option<AttachType>),
    has: &dyn Fn(Feature) -> bool,
) -> bool {
    match (helper, map) {
        (MapUpdateElem | MapDeleteElem, Sockmap | Sockhash) => {
            may_change_sockets(helper, caller, has)
        }
        (MapLookupPercpuElem, _) => matches!(map, PercpuArray | PercpuHash | LruPercpuHash),
        (ForEachMapElem, _) => matches!(
            map,
            Hash | Array | PercpuHash | PercpuArray | LruHash | LruPercpuHash | Rhash
        ),
        _ => match SPECIAL.iter().find(|(maps, ..)| maps.contains(&map)) {
            Some((_, own, shared)) => own.contains(&helper) || shared.contains(&helper),
            None => !SPECIAL.iter().any(|(_, own, _)| own.contains(&helper)),
        },
    }
}

impl MapType {
    /// Whether the kernel demands a key size of 0.
    pub fn has_no_keys(self) -> bool {
        matches!(
            self,
            Ringbuf | UserRingbuf | Queue | Stack | BloomFilter | Arena
        )
    }
}

/// `may_update_sockmap`.
fn may_change_sockets(
    helper: Helper,
    caller: (ProgramType, Option<AttachType>),
    has: &dyn Fn(Feature) -> bool,
) -> bool {
    use ProgramType::*;
    match caller {
        (Tracing, attach_type) => attach_type == Some(AttachType::TraceIter),
        (SockOps, _) => helper == MapDeleteElem,
        (SkReuseport | SkLookup, _) => true,
        (SocketFilter | SchedCls | SchedAct | Xdp | FlowDissector, _) => {
            !has(super::FEWER_SOCKMAP_WRITERS)
        }
        _ => false,
    }
}
