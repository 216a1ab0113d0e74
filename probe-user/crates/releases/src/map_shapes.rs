//! The sizes and flags that each type of map is created with.
//!
//! From each type's `map_alloc_check` and `map_alloc` under kernel/bpf, and in net/core/sock_map.c
//! and net/xdp/xskmap.c. They are the same from 5.10 to 7.3, but for the features named here.

use std::{fmt, ops::RangeInclusive};

use crate::{
    feature::{self, Feature},
    maps::flag::*,
    uapi::MapType::{self, *},
};

/// `MAX_BPF_STACK`, which bounds the keys of some maps.
const MAX_STACK: u32 = 512;
/// `PCPU_MIN_UNIT_SIZE`, before it is rounded up to a page.
const PER_CPU_UNIT: u32 = 32 << 10;
/// `KMALLOC_MAX_SIZE` is this many pages.
const MAX_ALLOCATION_PAGES: u32 = 1024;
/// `BPF_LOCAL_STORAGE_MAX_VALUE_SIZE` is a little less.
const MAX_LOCAL_STORAGE: u32 = u16::MAX as u32;
/// `sizeof(struct bpf_stack_build_id)`.
const BUILD_ID_FRAME: u32 = 32;

/// The numbers that a size may be.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Sizes {
    OneOf(&'static [u32]),
    Within(RangeInclusive<u32>),
    MultipleOf(u32),
}

const ANY: Sizes = Sizes::MultipleOf(1);
const ZERO: Sizes = Sizes::OneOf(&[0]);
const WORD: Sizes = Sizes::OneOf(&[4]);

impl Sizes {
    pub fn contains(&self, size: u32) -> bool {
        match self {
            Self::OneOf(sizes) => sizes.contains(&size),
            Self::Within(range) => range.contains(&size),
            Self::MultipleOf(unit) => size.is_multiple_of(*unit),
        }
    }
}

impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OneOf(sizes) => {
                let sizes: Vec<_> = sizes.iter().map(u32::to_string).collect();
                f.write_str(&sizes.join(" or "))
            }
            Self::Within(range) => write!(f, "{} to {}", range.start(), range.end()),
            Self::MultipleOf(unit) => write!(f, "a multiple of {unit}"),
        }
    }
}

impl MapType {
    pub fn key_sizes(self) -> Sizes {
        match self {
            Unspec | Hash | PercpuHash | LruHash | LruPercpuHash | HashOfMaps => ANY,
            Rhash => Sizes::Within(1..=u16::MAX.into()),
            Sockhash => Sizes::Within(1..=MAX_STACK),
            LpmTrie => Sizes::Within(5..=260),
            // `struct bpf_cgroup_storage_key` is padded to 16 bytes only on 64-bit machines.
            CgroupStorage | PercpuCgroupStorage => Sizes::OneOf(&[8, 12, 16]),
            Queue | Stack | Ringbuf | UserRingbuf | BloomFilter | Arena => ZERO,
            Array | PercpuArray | ProgArray | PerfEventArray | CgroupArray | ArrayOfMaps
            | StackTrace | Devmap | DevmapHash | Sockmap | Cpumap | Xskmap | ReuseportSockarray
            | SkStorage | InodeStorage | TaskStorage | CgrpStorage | StructOps | InsnArray => WORD,
        }
    }

    /// `flags` are the map's, and `page` is the kernel's page size.
    pub fn value_sizes(self, flags: u32, page: u32) -> Sizes {
        match self {
            Unspec | Array | StructOps | InsnArray | Rhash => ANY,
            Hash | LruHash | LpmTrie | Queue | Stack | BloomFilter => {
                Sizes::Within(1..=MAX_ALLOCATION_PAGES.saturating_mul(page))
            }
            PercpuHash | PercpuArray | LruPercpuHash | PercpuCgroupStorage => {
                Sizes::Within(1..=PER_CPU_UNIT.max(page))
            }
            CgroupStorage | SkStorage | InodeStorage | TaskStorage | CgrpStorage => {
                Sizes::Within(1..=MAX_LOCAL_STORAGE)
            }
            ProgArray | PerfEventArray | CgroupArray | ArrayOfMaps | HashOfMaps | Xskmap => WORD,
            Devmap | DevmapHash | Cpumap | Sockmap | Sockhash | ReuseportSockarray => {
                Sizes::OneOf(&[4, 8])
            }
            StackTrace if flags & STACK_BUILD_ID != 0 => Sizes::MultipleOf(BUILD_ID_FRAME),
            StackTrace => Sizes::MultipleOf(8),
            Ringbuf | UserRingbuf | Arena => ZERO,
        }
    }

    pub fn entry_counts(self) -> Sizes {
        match self {
            CgroupStorage | PercpuCgroupStorage | SkStorage | InodeStorage | TaskStorage
            | CgrpStorage => ZERO,
            _ => ANY,
        }
    }

    /// Returns the feature that a map with a key and a value of these sizes needs.
    pub fn size_feature(self, key: u32, value: u32, page: u32) -> Option<Feature> {
        match self {
            Hash | PercpuHash | LruHash | LruPercpuHash | HashOfMaps if key > MAX_STACK => {
                Some(feature::LARGE_KEYS)
            }
            Array if value > MAX_ALLOCATION_PAGES.saturating_mul(page) => {
                Some(feature::LARGE_ARRAY_VALUES)
            }
            CgroupStorage | PercpuCgroupStorage if value > page => {
                Some(feature::LARGE_CGROUP_STORAGE)
            }
            _ => None,
        }
    }

    /// Returns the flags that some release takes for this type.
    pub fn allowed_flags(self) -> u32 {
        const FROM_USER: u32 = RDONLY | WRONLY;
        const ACCESS: u32 = FROM_USER | RDONLY_PROG | WRONLY_PROG;
        match self {
            Hash | PercpuHash | HashOfMaps => NO_PREALLOC | NUMA_NODE | ACCESS | ZERO_SEED,
            LruHash | LruPercpuHash => NO_COMMON_LRU | NUMA_NODE | ACCESS | ZERO_SEED,
            Array => NUMA_NODE | ACCESS | MMAPABLE | INNER_MAP,
            PercpuArray | ReuseportSockarray | Queue | Stack | CgroupStorage
            | PercpuCgroupStorage => NUMA_NODE | ACCESS,
            PerfEventArray => NUMA_NODE | FROM_USER | PRESERVE_ELEMS,
            ProgArray | CgroupArray | ArrayOfMaps | Devmap | DevmapHash | Sockmap | Sockhash
            | Xskmap => NUMA_NODE | FROM_USER,
            StackTrace => NUMA_NODE | FROM_USER | STACK_BUILD_ID,
            LpmTrie => NO_PREALLOC | NUMA_NODE | ACCESS,
            BloomFilter => NUMA_NODE | ACCESS | ZERO_SEED,
            SkStorage | InodeStorage | TaskStorage | CgrpStorage => NO_PREALLOC | CLONE,
            Ringbuf => NUMA_NODE | RB_OVERWRITE,
            UserRingbuf | Cpumap => NUMA_NODE,
            Arena => MMAPABLE | SEGV_ON_FAULT | NO_USER_CONV,
            InsnArray => 0,
            Rhash => NO_PREALLOC | NUMA_NODE | ACCESS,
            Unspec | StructOps => u32::MAX,
        }
    }

    /// Returns the flags without which the kernel refuses a map of this type.
    pub fn required_flags(self) -> u32 {
        match self {
            LpmTrie | SkStorage | InodeStorage | TaskStorage | CgrpStorage | Rhash => NO_PREALLOC,
            Arena => MMAPABLE,
            _ => 0,
        }
    }
}
