//! Sizes maps as an application would before it loads its object.

use libbpf_rs::MapType;

/// A larger map is shrunk to this, so that it fits in the guest and is quick to create.
const MAX_BYTES: u64 = 8 << 20;
/// A map this large keeps its size, since the kernel may refuse that on any machine.
const IMPLAUSIBLE_BYTES: u64 = 4 << 30;
/// Roughly what a hash map spends on an entry besides its key and value.
const ENTRY_OVERHEAD: u64 = 64;
/// A stack of `PERF_MAX_STACK_DEPTH` addresses.
const STACK_BYTES: u32 = 127 * 8;

/// The sizes in a map's definition.
#[derive(Clone, Copy)]
pub struct MapSize {
    pub key: u32,
    pub value: u32,
    pub max_entries: u32,
}

impl MapSize {
    /// Fills in what the object leaves at 0, and shrinks a map that the guest has no room for.
    pub fn for_guest(self, kind: MapType) -> Self {
        let value = match (kind, self.value) {
            (MapType::StackTrace, 0) => STACK_BYTES,
            (_, value) => value,
        };
        let entry_bytes = match kind {
            // The libraries size a perf event array, and the others must have no size.
            MapType::PerfEventArray
            | MapType::CgroupStorage
            | MapType::PercpuCgroupStorage
            | MapType::CGrpStorage
            | MapType::InodeStorage
            | MapType::SkStorage
            | MapType::TaskStorage
            | MapType::StructOps
            | MapType::Unknown => return self,
            // An arena's pages are allocated on use.
            MapType::Arena => 0,
            MapType::RingBuf | MapType::UserRingBuf => 1,
            MapType::Array | MapType::PercpuArray => u64::from(value),
            _ => u64::from(self.key) + u64::from(value) + ENTRY_OVERHEAD,
        };
        let bytes = entry_bytes.saturating_mul(self.max_entries.into());
        let max_entries = if (MAX_BYTES..IMPLAUSIBLE_BYTES).contains(&bytes) {
            (MAX_BYTES / entry_bytes) as u32
        } else {
            self.max_entries
        };
        Self {
            key: self.key,
            value,
            max_entries: max_entries.max(1),
        }
    }
}
