//! The features that map flags and map types need. See `BPF_F_*` in include/uapi/linux/bpf.h, and
//! `check_map_prog_compatibility` in kernel/bpf/verifier.c.

use crate::{
    feature::{self, Feature},
    uapi::MapType,
};

/// The `BPF_F_*` bits of `map_flags`.
pub mod flag {
    macro_rules! flags {
        ($($name:ident $bit:literal)*) => {
            $(pub const $name: u32 = 1 << $bit;)*
            const NAMES: &[(u32, &str)] = &[$(($name, concat!("BPF_F_", stringify!($name)))),*];
        };
    }

    flags! {
        NO_PREALLOC 0 NO_COMMON_LRU 1 NUMA_NODE 2 RDONLY 3 WRONLY 4 STACK_BUILD_ID 5 ZERO_SEED 6
        RDONLY_PROG 7 WRONLY_PROG 8 CLONE 9 MMAPABLE 10 PRESERVE_ELEMS 11 INNER_MAP 12
        SEGV_ON_FAULT 17 NO_USER_CONV 18 RB_OVERWRITE 19
    }

    /// Returns the name of one flag; `None` if no map of the tables' releases has it.
    pub fn name(flag: u32) -> Option<&'static str> {
        NAMES
            .iter()
            .find(|&&(bit, _)| bit == flag)
            .map(|&(_, name)| name)
    }
}

/// Returns the features that a map with these `map_flags` needs.
pub fn flag_features(flags: u32) -> impl Iterator<Item = Feature> {
    [
        (flag::ZERO_SEED, feature::MAP_ZERO_SEED),
        (
            flag::RDONLY_PROG | flag::WRONLY_PROG,
            feature::MAP_PROG_ACCESS,
        ),
        (flag::MMAPABLE, feature::MAP_MMAPABLE),
        (flag::PRESERVE_ELEMS, feature::MAP_PRESERVE_ELEMS),
        (flag::INNER_MAP, feature::MAP_INNER_MAP),
        (flag::RB_OVERWRITE, feature::MAP_RB_OVERWRITE),
    ]
    .into_iter()
    .filter_map(move |(bits, feature)| (flags & bits != 0).then_some(feature))
}

impl MapType {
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
            BloomFilter => feature::SLEEPABLE_BLOOM_FILTERS,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray as _;

    use super::*;
    use crate::{ReleaseRange, lists, table::SERIES, uapi::Enumerator};

    #[test]
    fn the_features_of_sleepable_programs_agree_with_every_series() {
        for &series in SERIES {
            let range = ReleaseRange::exactly(Some(series));
            for &map_type in MapType::VARIANTS {
                let exists = Enumerator::MapType(map_type).is_in(range) == Some(true);
                let has = (map_type.sleepable_feature()).map_or(Some(false), |it| range.has(it));
                let is_listed = lists::is_listed(series, "sleepable_maps", map_type.name());
                assert!(!exists || has == Some(is_listed), "{map_type} on {series}");
            }
        }
    }
}
