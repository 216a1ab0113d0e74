//! Recovers a module's lines of each list, from its symbol table and its relocations.

use std::{
    collections::{HashMap, HashSet},
    fmt::Write as _,
};

use object::{
    File, Object as _, ObjectSection as _, ObjectSymbol as _, RelocationTarget, Section,
    SectionIndex, SymbolKind,
};

use super::{
    events::{self, CALL_CLASS, CLASS_PREFIX, Event, Lists},
    functions,
    word::{is_word, word_at},
};
use crate::{arch::Arch, evidence::Evidence};

/// A section's index, and an offset into it.
type Location = (usize, u64);

struct ModuleSymbol<'a> {
    location: Location,
    size: u64,
    name: &'a str,
}

/// Only functions and exported variables are listed: there are too many modules for the rest of
/// their data to be worth its size.
pub fn from_module(elf: &File<'_>, name: &str, arch: Option<Arch>) -> Lists {
    let is_kept = |section: Section<'_, '_>| {
        let is_init = section.name().is_ok_and(|name| name.starts_with(".init"));
        (!is_init).then_some(section.index())
    };
    let kept: HashSet<_> = elf.sections().filter_map(is_kept).collect();
    let exported: HashSet<_> = (elf.symbols())
        .filter_map(|symbol| symbol.name().ok()?.strip_prefix("__ksymtab_"))
        .collect();
    let (mut functions, mut data, mut kallsyms) = (Vec::new(), Vec::new(), String::new());
    for symbol in elf.symbols() {
        let section = symbol.section_index().filter(|index| kept.contains(index));
        let text = symbol
            .name()
            .ok()
            .filter(|text| !text.is_empty() && is_word(text));
        let Some((section, text)) = section.zip(text) else {
            continue;
        };
        let defined = ModuleSymbol {
            location: (section.0, symbol.address()),
            size: symbol.size(),
            name: text,
        };
        if symbol.kind() == SymbolKind::Text && !text.starts_with("__pfx_") {
            let class = if symbol.is_global() { 'T' } else { 't' };
            let _ = writeln!(kallsyms, "0 {class} {text}\t[{name}]");
            functions.push(defined);
        } else if text.starts_with("event_") {
            data.push(defined);
        } else if symbol.kind() == SymbolKind::Data && exported.contains(text) {
            let _ = writeln!(kallsyms, "0 D {text}\t[{name}]");
        }
    }
    if !is_word(name) {
        return Lists::new();
    }
    let mut lists = vec![(Evidence::Kallsyms, kallsyms)];
    if matches!(arch, Some(Arch::Amd64 | Arch::Arm64)) {
        functions.sort_by_key(|function| function.location);
        // Of several names for one address, the kernel uses the first.
        functions.dedup_by_key(|function| function.location);
        let traceable = traceable(elf, &functions, functions::site_padding(arch));
        let text = traceable.map(|function| format!("{function} [{name}]\n"));
        lists.push((Evidence::AvailableFilterFunctions, text.collect()));
        lists.extend(
            module_events(elf, &data)
                .iter()
                .flat_map(|events| events::to_lists(events)),
        );
    }
    lists
}

/// Returns the offset and the destination of each pointer in `section`.
fn pointers(elf: &File<'_>, section: &Section<'_, '_>) -> impl Iterator<Item = (u64, Location)> {
    section.relocations().filter_map(|(at, relocation)| {
        let RelocationTarget::Symbol(index) = relocation.target() else {
            return None;
        };
        let symbol = elf.symbol_by_index(index).ok()?;
        let offset = symbol.address().wrapping_add_signed(relocation.addend());
        Some((at, (symbol.section_index()?.0, offset)))
    })
}

fn traceable<'a>(
    elf: &File<'_>,
    functions: &[ModuleSymbol<'a>],
    padding: u64,
) -> impl Iterator<Item = &'a str> {
    let tables = ["__mcount_loc", "__patchable_function_entries"];
    let table = tables
        .into_iter()
        .find_map(|name| elf.section_by_name(name));
    let sites: Vec<_> = table
        .iter()
        .flat_map(|table| pointers(elf, table))
        .collect();
    sites.into_iter().filter_map(move |(_, (section, offset))| {
        let site = (section, offset.wrapping_add(padding));
        let function =
            functions[..functions.partition_point(|function| function.location <= site)].last()?;
        let is_inside =
            function.location.0 == section && site.1 - function.location.1 < function.size;
        is_inside.then_some(function.name)
    })
}

fn module_events<'a>(elf: &File<'a>, data: &[ModuleSymbol<'a>]) -> Option<Vec<Event<'a>>> {
    let Some(table) = elf.section_by_name("_ftrace_events") else {
        return Some(Vec::new());
    };
    let section = |index| elf.section_by_index(SectionIndex(index)).ok();
    let names: HashMap<_, _> = data
        .iter()
        .map(|symbol| (symbol.location, symbol.name))
        .collect();
    let name_at = |location, prefix| {
        names
            .get(&location)?
            .strip_prefix(prefix)?
            .split('.')
            .next()
    };
    let mut pointers_by_section = HashMap::<_, HashMap<_, _>>::new();
    let mut follow = |(index, offset): Location| {
        let all = || {
            section(index)
                .iter()
                .flat_map(|section| pointers(elf, section))
                .collect()
        };
        pointers_by_section
            .entry(index)
            .or_insert_with(all)
            .get(&offset)
            .copied()
    };
    let event = |(_, call): (u64, Location)| {
        let class = follow((call.0, call.1.wrapping_add(CALL_CLASS)))?;
        let (index, offset) = follow(class)?;
        let system = section(index)?
            .data()
            .ok()?
            .get(usize::try_from(offset).ok()?..)?;
        Some(Event {
            system: word_at(system)?,
            name: name_at(call, "event_")?,
            class: name_at(class, CLASS_PREFIX)?,
        })
    };
    pointers(elf, &table).map(event).collect()
}
