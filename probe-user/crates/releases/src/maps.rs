//! The features that map flags and map types need. See `BPF_F_*` in include/uapi/linux/bpf.h, and
//! `check_map_prog_compatibility` in kernel/bpf/verifier.c.

use crate::{
    feature::{self, Feature},
    uapi::MapType,
};

/// `BPF_F_NO_PREALLOC`.
pub const NO_PREALLOC: u32 = 1;

/// Returns the features that a map with these `map_flags` needs.
pub fn flag_features(flags: u32) -> impl Iterator<Item = Feature> {
    [
        (1 << 6, feature::MAP_ZERO_SEED),
        (3 << 7, feature::MAP_PROG_ACCESS),
        (1 << 10, feature::MAP_MMAPABLE),
        (1 << 11, feature::MAP_PRESERVE_ELEMS),
        (1 << 12, feature::MAP_INNER_MAP),
    ]
    .into_iter()
    .filter_map(move |(bits, feature)| (flags & bits != 0).then_some(feature))
}

impl MapType {
    /// Whether the kernel refuses a map of this type without [`NO_PREALLOC`].
    pub fn requires_no_prealloc(self) -> bool {
        use MapType::*;
        matches!(
            self,
            LpmTrie | SkStorage | InodeStorage | TaskStorage | CgrpStorage
        )
    }

    /// Whether [`feature::NO_PREALLOC_HASH`] concerns this type.
    pub fn is_preallocated_by_default(self) -> bool {
        matches!(self, Self::Hash | Self::PercpuHash | Self::HashOfMaps)
    }

    /// Returns the feature that lets a sleepable program use this type; `None` if no release does.
    pub fn sleepable_feature(self) -> Option<Feature> {
        use MapType::*;
        Some(match self {
            Hash | LruHash | Array | UserRingbuf | CgrpStorage | Arena | InsnArray | Rhash => {
                feature::SLEEPABLE
            }
            PercpuHash | PercpuArray | LruPercpuHash | ArrayOfMaps | HashOfMaps | Ringbuf => {
                feature::SLEEPABLE_RINGS
            }
            InodeStorage | SkStorage | TaskStorage => feature::SLEEPABLE_STORAGE,
            Queue | Stack => feature::SLEEPABLE_QUEUES,
            LpmTrie | ProgArray => feature::SLEEPABLE_TRIES,
            _ => return None,
        })
    }
}
