//! The embedded eBPF objects, and how one is prepared for a read path's plan.
//!
//! The result is a plain ELF file, so that `check --builtin` can load the same bytes in a guest.

use std::collections::HashMap;

use anyhow::{Context as _, Result};
use kcompat_ebpf::{LATE_OFFSETS, filter};
use object::{
    LittleEndian, Object as _, ObjectSection as _, ObjectSymbol as _,
    elf::{STT_FUNC, STT_NOTYPE},
    read::elf::ElfFile64,
};

use crate::{
    paths::ReadPath,
    plan::{
        field::Global,
        planner::{ObjectArch, Plan},
    },
    recording::Filter,
};

/// The default size of each read path's ring buffer.
pub const DEFAULT_RING_KIB: u32 = 8192;
/// The global from which aya-log takes its level. 0 turns the log off.
const LOG_LEVEL: &str = "AYA_LOG_LEVEL";

type Elf = ElfFile64<'static, LittleEndian>;

/// An eBPF object that is ready to be loaded.
pub struct PreparedObject {
    /// The ELF file, with the values of its globals in it, and with only the plan's programs.
    pub bytes: Vec<u8>,
    /// `max_entries` by the name of the map.
    pub map_sizes: Vec<(&'static str, u32)>,
}

impl PreparedObject {
    pub(crate) fn new(
        arch: ObjectArch,
        read_path: ReadPath,
        plan: &Plan,
        filter: &Filter,
        ring_bytes: u32,
        log_level: u8,
    ) -> Result<Self> {
        let mut globals = vec![(LOG_LEVEL, vec![log_level])];
        for Global { name, value } in &plan.globals {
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
        let elf = Elf::parse(embedded(arch))?;
        let mut bytes = elf.data().to_vec();
        set_globals(&elf, &mut bytes, &globals)?;
        hide_other_programs(&elf, &mut bytes, plan)?;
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

/// Writes these bytes to each of the named globals, in a `copy` of the object.
fn set_globals(elf: &Elf, copy: &mut [u8], globals: &[(&str, Vec<u8>)]) -> Result<()> {
    let symbols: HashMap<_, _> = (elf.symbols())
        .filter_map(|symbol| Some((symbol.name().ok()?, symbol)))
        .collect();
    let file_offset = |name, len: usize| {
        let symbol = (symbols.get(name)).filter(|symbol| symbol.size() == len as u64)?;
        let section = elf.section_by_index(symbol.section_index()?).ok()?;
        usize::try_from(section.file_range()?.0 + symbol.address()).ok()
    };
    for (name, value) in globals {
        file_offset(name, value.len())
            .and_then(|start| copy.get_mut(start..start + value.len()))
            .with_context(|| missing(name))?
            .copy_from_slice(value);
    }
    Ok(())
}

/// Turns the programs that `plan` has no use for into plain labels, in a `copy` of the object. aya
/// links every program that it finds, whether or not it is ever loaded.
fn hide_other_programs(elf: &Elf, copy: &mut [u8], plan: &Plan) -> Result<()> {
    let section = |name| elf.section_by_name(name).with_context(|| missing(name));
    let subprograms = section(".text")?.index();
    let (table, _) = (section(".symtab")?.file_range()).with_context(|| missing(".symtab"))?;
    let is_planned = |name| {
        plan.hooks.iter().any(|hook| hook.program == name) || plan.spare_programs.contains(&name)
    };
    for symbol in elf.symbols() {
        let mut entry = *symbol.elf_symbol();
        if entry.st_type() == STT_FUNC
            && symbol.section_index() != Some(subprograms)
            && !is_planned(symbol.name()?)
        {
            entry.set_st_info(entry.st_bind(), STT_NOTYPE);
            let entry = object::bytes_of(&entry);
            let start = usize::try_from(table)? + symbol.index().0 * entry.len();
            copy[start..][..entry.len()].copy_from_slice(entry);
        }
    }
    Ok(())
}

/// Returns the error message for a program, map or global that the object lacks.
pub fn missing(name: &str) -> String {
    format!("the eBPF object has no {name}; rebuild it with `cargo xtask build-ebpf`")
}
