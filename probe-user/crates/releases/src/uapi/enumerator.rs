//! A value of any of the eBPF API's enums, to be looked up in a kernel's BTF or dated.

use strum::VariantArray;

use super::names::{AttachType, Helper, MapType, ProgramType};
use crate::release::{Release, ReleaseRange};

/// One of the enums in include/uapi/linux/bpf.h.
#[derive(Clone, Copy, Debug, Eq, PartialEq, VariantArray)]
pub enum UapiEnum {
    Helper,
    MapType,
    ProgramType,
    AttachType,
}

impl UapiEnum {
    /// Returns the enum's name in C.
    pub fn name(self) -> &'static str {
        match self {
            Self::Helper => "bpf_func_id",
            Self::MapType => "bpf_map_type",
            Self::ProgramType => "bpf_prog_type",
            Self::AttachType => "bpf_attach_type",
        }
    }

    /// Returns the enumerator that is called `name` in C, if kcompat knows it.
    pub fn parse(self, name: &str) -> Option<Enumerator> {
        let bare = |prefix| name.strip_prefix(prefix);
        Some(match self {
            Self::Helper => Enumerator::Helper(bare("BPF_FUNC_")?.parse().ok()?),
            Self::MapType => Enumerator::MapType(bare("BPF_MAP_TYPE_")?.parse().ok()?),
            Self::ProgramType => Enumerator::ProgramType(bare("BPF_PROG_TYPE_")?.parse().ok()?),
            Self::AttachType => Enumerator::AttachType(bare("BPF_")?.parse().ok()?),
        })
    }
}

/// A value of a [`UapiEnum`].
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Enumerator {
    Helper(Helper),
    MapType(MapType),
    ProgramType(ProgramType),
    AttachType(AttachType),
}

impl Enumerator {
    pub fn owner(self) -> UapiEnum {
        match self {
            Self::Helper(_) => UapiEnum::Helper,
            Self::MapType(_) => UapiEnum::MapType,
            Self::ProgramType(_) => UapiEnum::ProgramType,
            Self::AttachType(_) => UapiEnum::AttachType,
        }
    }

    /// Whether a kernel has the enumerator, going by its release alone; `None` if that does not tell.
    pub fn is_in(self, range: ReleaseRange) -> Option<bool> {
        // Stable updates brought these to series older than the one that added them.
        let is_backported = matches!(
            self,
            Self::AttachType(AttachType::CgroupUdp4Recvmsg | AttachType::CgroupUdp6Recvmsg)
        );
        let has = range.reaches(self.added_in()?)?;
        (has || !is_backported).then_some(has)
    }

    /// Returns the first release that has the enumerator, if it is known.
    pub fn added_in(self) -> Option<Release> {
        match self {
            Self::Helper(helper) => helper.added_in(),
            Self::MapType(map_type) => map_type.added_in(),
            Self::ProgramType(program_type) => program_type.added_in(),
            Self::AttachType(attach_type) => attach_type.added_in(),
        }
    }
}
