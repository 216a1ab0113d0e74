//! The embedded eBPF objects, and how one is prepared for a read path's plan.
//!
//! aya can set globals too, but it needs a new loader for each set of values, and each new loader
//! parses the whole kernel's BTF.

use anyhow::{Context as _, Result};
use kcompat_ebpf::{LATE_OFFSETS, filter};
use object::{Object as _, ObjectSection as _, ObjectSymbol as _};

use crate::{
    paths::ReadPath,
    plan::{field::Global, planner::ObjectArch},
    recording::Filter,
};

/// The default size of each read path's ring buffer.
pub const DEFAULT_RING_KIB: u32 = 8192;
/// The global from which aya-log takes its level. 0 turns the log off.
const LOG_LEVEL: &str = "AYA_LOG_LEVEL";

/// An eBPF object that is ready to be loaded.
pub struct PreparedObject {
    /// The ELF file, with the values of its globals in it.
    pub bytes: Vec<u8>,
    /// `max_entries` by the name of the map.
    pub map_sizes: Vec<(&'static str, u32)>,
}

impl PreparedObject {
    pub(crate) fn new(
        arch: ObjectArch,
        read_path: ReadPath,
        offsets: &[Global],
        filter: &Filter,
        ring_bytes: u32,
        log_level: u8,
    ) -> Result<Self> {
        let mut globals = vec![(LOG_LEVEL, vec![log_level])];
        for Global { name, value } in offsets {
            if !LATE_OFFSETS.contains(name) {
                globals.push((*name, u32::try_from(value.offset.0)?.to_le_bytes().to_vec()));
            }
        }
        let mut map_sizes = vec![("EVENTS", ring_bytes)];
        let mut active_filters: u32 = 0;
        for (map, bit, len) in [
            ("WANTED_PIDS", filter::PID, filter.pids.len()),
            ("WANTED_COMMS", filter::COMM, filter.comms.len()),
            ("WANTED_DEVICES", filter::DEVICE, filter.devices.len()),
        ] {
            map_sizes.push((map, u32::try_from(len.max(1))?));
            if len > 0 {
                active_filters |= bit;
            }
        }
        globals.push(("FILTERS", active_filters.to_le_bytes().to_vec()));
        for &owner in ReadPath::ALL {
            for &(map, size) in owner.maps {
                map_sizes.push((map, if owner == read_path { size } else { 1 }));
            }
        }
        let bytes = with_globals(embedded(arch), &globals)?;
        Ok(Self { bytes, map_sizes })
    }
}

/// Returns an object that `cargo xtask build-ebpf` builds. Both are little-endian.
fn embedded(arch: ObjectArch) -> &'static [u8] {
    match arch {
        ObjectArch::Amd64 => include_bytes!("../../../../probe-ebpf/objects/amd64.o"),
        ObjectArch::Arm64 => include_bytes!("../../../../probe-ebpf/objects/arm64.o"),
    }
}

/// Returns a copy of the object with these bytes in each of the named globals.
fn with_globals(original: &[u8], globals: &[(&str, Vec<u8>)]) -> Result<Vec<u8>> {
    let (elf, mut copy) = (object::File::parse(original)?, original.to_vec());
    let file_offset = |name, len: usize| {
        let symbol = (elf.symbol_by_name(name)).filter(|symbol| symbol.size() == len as u64)?;
        let section = elf.section_by_index(symbol.section_index()?).ok()?;
        usize::try_from(section.file_range()?.0 + symbol.address()).ok()
    };
    for (name, value) in globals {
        file_offset(name, value.len())
            .and_then(|start| copy.get_mut(start..start + value.len()))
            .with_context(|| missing(name))?
            .copy_from_slice(value);
    }
    Ok(copy)
}

/// Returns the error message for a program, map or global that the object lacks.
pub fn missing(name: &str) -> String {
    format!("the eBPF object has no {name}; rebuild it with `cargo xtask build-ebpf`")
}
