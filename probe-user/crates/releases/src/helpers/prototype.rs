//! What a helper takes and returns: the kernel's `struct bpf_func_proto`.
//!
//! Every release's types are expressed as the newest one's base types and flags.

use bitflags::bitflags;

use super::switch::{self, Caller, Case};
use crate::{
    own::OwnRules,
    release::ReleaseRange,
    table::{self, PROTOTYPES},
    uapi::Helper,
};

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Prototype {
    pub returns: Spec,
    pub arguments: [Spec; 5],
    pub is_gpl_only: bool,
    /// Whether an argument may point into a packet: `pkt_access`.
    pub accesses_packets: bool,
    /// Whether only a sleepable program may call it.
    pub may_sleep: bool,
}

/// The type of an argument or of the result.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub struct Spec {
    pub kind: Kind,
    pub flags: TypeFlags,
    /// The struct that it points to; `None` if the verifier decides that at each call.
    pub btf_type: Option<&'static str>,
    /// The size in bytes of memory that is [`TypeFlags::FIXED_SIZE`].
    pub size: Option<u32>,
}

/// The base types of `enum bpf_arg_type` and `enum bpf_return_type`.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub enum Kind {
    #[default]
    Unused,
    Void,
    /// A scalar result, or an argument that must be a scalar: `ARG_SCALAR`.
    Integer,
    Anything,
    ConstMapPtr,
    MapKey,
    MapValue,
    Mem,
    Arena,
    ConstSize,
    ConstSizeOrZero,
    ConstAllocSizeOrZero,
    Ctx,
    SpinLock,
    SockCommon,
    Socket,
    TcpSock,
    BtfId,
    BtfIdSockCommon,
    PercpuBtfId,
    MemOrBtfId,
    /// An argument. As a result it is [`Self::Mem`] with [`TypeFlags::RINGBUF`].
    RingbufMem,
    Func,
    Stack,
    ConstStr,
    Timer,
    KptrDest,
    Dynptr,
    Other,
}

bitflags! {
    /// `enum bpf_type_flag`.
    #[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
    pub struct TypeFlags: u16 {
        const MAYBE_NULL = 1;
        /// Of an argument: the memory may be read-only. Releases before 5.17 have no such memory.
        const READ_ONLY = 1 << 1;
        const UNINIT = 1 << 2;
        const WRITE = 1 << 3;
        const FIXED_SIZE = 1 << 4;
        const ALIGNED = 1 << 5;
        const RELEASE = 1 << 6;
        const TRUSTED = 1 << 7;
        const RCU = 1 << 8;
        const RINGBUF = 1 << 9;
        const DYNPTR_LOCAL = 1 << 10;
        const DYNPTR_RINGBUF = 1 << 11;
        const OTHER = 1 << 12;
    }
}

/// Returns the distinct prototypes that `helper` has for `caller`: the kernel's `own`, or else
/// those of the series that enclose `range`.
pub fn prototypes(
    range: ReleaseRange,
    own: &OwnRules,
    caller: Caller,
    helper: Helper,
) -> Vec<Prototype> {
    let (mut derived, mut read) = (Vec::new(), Vec::new());
    for &series in table::enclosing(range) {
        let case = switch::find(series, caller, helper);
        for key in case.into_iter().flat_map(Case::prototypes) {
            let parse = |text| Prototype::parse(helper, text);
            let listed = PROTOTYPES.get(series, key).map(parse);
            derived.extend(listed);
            read.extend(
                own.get(OwnRules::PROTOTYPE, key)
                    .map(parse)
                    .map(|own| Prototype {
                        // Before 6.2 a switch decided that, and the prototype had no flag for it.
                        may_sleep: own.may_sleep || listed.is_some_and(|listed| listed.may_sleep),
                        ..own
                    }),
            );
        }
    }
    table::distinct(if read.is_empty() { derived } else { read })
}

impl Prototype {
    /// Parses a value of `tables/prototypes.txt`.
    fn parse(helper: Helper, text: &str) -> Self {
        let has = |flag| text.split(' ').any(|word| word == flag);
        let types = text.split(' ');
        let mut types = types.filter(|word| word.starts_with(char::is_uppercase));
        let mut returns = types.next().map(Spec::parse).unwrap_or_default();
        let mut arguments = [(); 5].map(|()| types.next().map(Spec::parse).unwrap_or_default());
        if returns.kind == Kind::RingbufMem {
            returns.kind = Kind::Mem;
            (returns.flags).set(TypeFlags::RINGBUF, helper == Helper::RingbufReserve);
        }
        // Before 5.19 the verifier knew these by their ids.
        if let Helper::SkRelease | Helper::RingbufSubmit | Helper::RingbufDiscard = helper {
            arguments[0].flags |= TypeFlags::RELEASE;
        }
        Self {
            returns,
            arguments,
            is_gpl_only: has("gpl_only"),
            accesses_packets: has("pkt_access"),
            may_sleep: has("might_sleep"),
        }
    }
}

impl Spec {
    fn parse(word: &str) -> Self {
        let (word, size) = word.split_once('#').unwrap_or((word, ""));
        let (word, btf_type) = word.split_once(':').unwrap_or((word, ""));
        let (base, flags) = word.split_once('|').unwrap_or((word, ""));
        let mut flags: TypeFlags = flags.split_terminator('|').map(flag).collect();
        flags.set(
            TypeFlags::MAYBE_NULL,
            flags.contains(TypeFlags::MAYBE_NULL) || base.ends_with("_OR_NULL"),
        );
        if base.contains("_UNINIT_") || flags.contains(TypeFlags::UNINIT) {
            flags |= TypeFlags::UNINIT | TypeFlags::WRITE;
        }
        let integer_size = match base {
            "PTR_TO_INT" => Some(4),
            "PTR_TO_LONG" => Some(8),
            _ => None,
        };
        if integer_size.is_some() {
            flags |= TypeFlags::FIXED_SIZE | TypeFlags::WRITE | TypeFlags::ALIGNED;
        }
        let kind = kind(base.trim_end_matches("_OR_NULL"));
        if kind == Kind::RingbufMem {
            // MEM_ALLOC stood for a ring buffer's memory until 6.2.
            flags -= TypeFlags::OTHER;
        }
        let name = Some(btf_type).filter(|name| !name.is_empty());
        let btf_type = name.and_then(|name| PROTOTYPES.intern(':', name));
        if name != btf_type {
            flags |= TypeFlags::OTHER;
        }
        Self {
            kind,
            flags,
            btf_type,
            size: integer_size.or(size.parse().ok()),
        }
    }
}

fn kind(name: &str) -> Kind {
    match name.trim_start_matches("PTR_TO_") {
        "DONTCARE" => Kind::Unused,
        "VOID" => Kind::Void,
        "INTEGER" | "SCALAR" => Kind::Integer,
        "ANYTHING" => Kind::Anything,
        "CONST_MAP_PTR" => Kind::ConstMapPtr,
        "MAP_KEY" => Kind::MapKey,
        "MAP_VALUE" | "UNINIT_MAP_VALUE" => Kind::MapValue,
        "MEM" | "UNINIT_MEM" | "INT" | "LONG" => Kind::Mem,
        "ARENA" => Kind::Arena,
        "CONST_SIZE" | "MEM_SIZE" => Kind::ConstSize,
        "CONST_SIZE_OR_ZERO" | "MEM_SIZE_OR_ZERO" => Kind::ConstSizeOrZero,
        "CONST_ALLOC_SIZE_OR_ZERO" => Kind::ConstAllocSizeOrZero,
        "CTX" => Kind::Ctx,
        "SPIN_LOCK" => Kind::SpinLock,
        "SOCK_COMMON" => Kind::SockCommon,
        "SOCKET" => Kind::Socket,
        "TCP_SOCK" => Kind::TcpSock,
        "BTF_ID" => Kind::BtfId,
        "BTF_ID_SOCK_COMMON" => Kind::BtfIdSockCommon,
        "PERCPU_BTF_ID" => Kind::PercpuBtfId,
        "MEM_OR_BTF_ID" => Kind::MemOrBtfId,
        "RINGBUF_MEM" | "ALLOC_MEM" => Kind::RingbufMem,
        "FUNC" => Kind::Func,
        "STACK" => Kind::Stack,
        "CONST_STR" => Kind::ConstStr,
        "TIMER" => Kind::Timer,
        "KPTR" | "KPTR_XCHG_DEST" => Kind::KptrDest,
        "DYNPTR" => Kind::Dynptr,
        _ => Kind::Other,
    }
}

fn flag(name: &str) -> TypeFlags {
    match name {
        "PTR_MAYBE_NULL" => TypeFlags::MAYBE_NULL,
        "MEM_RDONLY" => TypeFlags::READ_ONLY,
        "MEM_UNINIT" => TypeFlags::UNINIT,
        "MEM_WRITE" => TypeFlags::WRITE,
        "MEM_FIXED_SIZE" => TypeFlags::FIXED_SIZE,
        "MEM_ALIGNED" => TypeFlags::ALIGNED,
        "OBJ_RELEASE" => TypeFlags::RELEASE,
        "PTR_TRUSTED" => TypeFlags::TRUSTED,
        "MEM_RCU" => TypeFlags::RCU,
        "MEM_RINGBUF" => TypeFlags::RINGBUF,
        "DYNPTR_TYPE_LOCAL" => TypeFlags::DYNPTR_LOCAL,
        "DYNPTR_TYPE_RINGBUF" => TypeFlags::DYNPTR_RINGBUF,
        _ => TypeFlags::OTHER,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Release, uapi::ProgramType};

    fn on(release: Release, program_type: ProgramType, helper: Helper) -> Vec<Prototype> {
        let caller = Caller::Program(program_type, None);
        prototypes(
            ReleaseRange::exactly(Some(release)),
            OwnRules::NONE,
            caller,
            helper,
        )
    }

    #[test]
    fn every_type_of_the_table_has_a_name_here() {
        for (key, text) in PROTOTYPES.values("") {
            let prototype = Prototype::parse(Helper::Unspec, text);
            for spec in prototype.arguments.iter().chain([&prototype.returns]) {
                let is_other = spec.kind == Kind::Other || spec.flags.contains(TypeFlags::OTHER);
                assert!(!is_other, "{key}: {text}");
            }
        }
    }

    #[test]
    fn older_names_of_types_mean_what_the_newest_do() {
        for helper in [
            Helper::RingbufReserve,
            Helper::RingbufSubmit,
            Helper::ProbeReadKernel,
        ] {
            let all = ReleaseRange::exactly(None);
            let found = prototypes(
                all,
                OwnRules::NONE,
                Caller::Program(ProgramType::Kprobe, None),
                helper,
            );
            assert_eq!(found.len(), 1, "{found:#?}");
        }
    }

    #[test]
    fn the_kernels_own_prototype_takes_precedence() {
        let own = OwnRules::parse("prototype.get_current_task_btf PTR_TO_BTF_ID:new gpl_only");
        let (range, caller) = (ReleaseRange::exactly(None), Caller::OtherStructOps);
        let [found] = prototypes(range, &own, caller, Helper::GetCurrentTaskBtf)[..] else {
            panic!("there is not exactly one prototype");
        };
        assert_eq!(
            (found.returns.kind, found.returns.flags),
            (Kind::BtfId, TypeFlags::OTHER)
        );
    }

    #[test]
    fn the_prototype_depends_on_the_caller() {
        let first = |program_type| {
            on(Release(6, 12), program_type, Helper::GetSocketCookie)[0].arguments[0].kind
        };
        assert_eq!(first(ProgramType::SocketFilter), Kind::Ctx);
        assert_eq!(first(ProgramType::Tracing), Kind::BtfIdSockCommon);
    }

    #[test]
    fn a_kernel_between_two_series_has_the_prototypes_of_both() {
        let found = on(
            Release(6, 6),
            ProgramType::Kprobe,
            Helper::GetCurrentTaskBtf,
        );
        let is_trusted = |it: &Prototype| it.returns.flags.contains(TypeFlags::TRUSTED);
        assert_eq!(Vec::from_iter(found.iter().map(is_trusted)), [false, true]);
        assert_eq!(found[0].returns.btf_type, Some("task_struct"));
    }
}
