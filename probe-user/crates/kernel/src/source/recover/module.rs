//! A module's share of the lists, from its symbol table and its relocations.

use std::{collections::HashMap, fmt::Write as _};

use object::{
    File, Object as _, ObjectSection as _, ObjectSymbol as _, RelocationTarget, Section,
    SectionIndex, SymbolKind,
};

use super::{
    Lists,
    events::{self, CALL_CLASS, CLASS_PREFIX, Event},
    functions, is_word,
};
use crate::source::{Arch, Evidence};

/// A section's index, and an offset into it.
type Place = (usize, u64);

struct Defined<'a> {
    place: Place,
    size: u64,
    name: &'a str,
}

/// Only functions are listed: there are too many modules for their data to be worth its size.
pub fn from_module(elf: &File<'_>, name: &str, arch: Option<Arch>) -> Lists {
    let is_kept = |section: Section<'_, '_>| {
        let is_init = section.name().is_ok_and(|name| name.starts_with(".init"));
        (!is_init).then_some(section.index())
    };
    let kept: std::collections::HashSet<_> = elf.sections().filter_map(is_kept).collect();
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
        let defined = Defined {
            place: (section.0, symbol.address()),
            size: symbol.size(),
            name: text,
        };
        if symbol.kind() == SymbolKind::Text && !text.starts_with("__pfx_") {
            let class = if symbol.is_global() { 'T' } else { 't' };
            let _ = writeln!(kallsyms, "0 {class} {text}\t[{name}]");
            functions.push(defined);
        } else if text.starts_with("event_") {
            data.push(defined);
        }
    }
    if !is_word(name) {
        return Lists::new();
    }
    let mut lists = vec![(Evidence::Kallsyms, kallsyms)];
    if matches!(arch, Some(Arch::Amd64 | Arch::Arm64)) {
        functions.sort_by_key(|function| function.place);
        // Of the names for one place, the kernel goes by the first.
        functions.dedup_by_key(|function| function.place);
        let traceable = traceable(elf, &functions, functions::lead(arch));
        let text = traceable.map(|function| format!("{function} [{name}]\n"));
        lists.push((Evidence::AvailableFilterFunctions, text.collect()));
        lists.extend(
            module_events(elf, &data)
                .iter()
                .flat_map(|all| events::lists(all)),
        );
    }
    lists
}

/// Where each pointer in `section` is, and where it points.
fn pointers(elf: &File<'_>, section: &Section<'_, '_>) -> impl Iterator<Item = (u64, Place)> {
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
    functions: &[Defined<'a>],
    lead: u64,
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
        let site = (section, offset.wrapping_add(lead));
        let function = functions[..functions.partition_point(|one| one.place <= site)].last()?;
        let is_inside = function.place.0 == section && site.1 - function.place.1 < function.size;
        is_inside.then_some(function.name)
    })
}

fn module_events<'a>(elf: &File<'a>, data: &[Defined<'a>]) -> Option<Vec<Event<'a>>> {
    let Some(table) = elf.section_by_name("_ftrace_events") else {
        return Some(Vec::new());
    };
    let section = |index| elf.section_by_index(SectionIndex(index)).ok();
    let names: HashMap<_, _> = data.iter().map(|one| (one.place, one.name)).collect();
    let name_at = |place, prefix| names.get(&place)?.strip_prefix(prefix)?.split('.').next();
    let mut known = HashMap::<_, HashMap<_, _>>::new();
    let mut follow = |(index, offset): Place| {
        let all = || {
            section(index)
                .iter()
                .flat_map(|one| pointers(elf, one))
                .collect()
        };
        known.entry(index).or_insert_with(all).get(&offset).copied()
    };
    let event = |(_, call): (u64, Place)| {
        let class = follow((call.0, call.1.wrapping_add(CALL_CLASS)))?;
        let (index, offset) = follow(class)?;
        let system = section(index)?
            .data()
            .ok()?
            .get(usize::try_from(offset).ok()?..)?;
        Some(Event {
            system: events::word_at(system)?,
            name: name_at(call, "event_")?,
            class: name_at(class, CLASS_PREFIX)?,
        })
    };
    pointers(elf, &table).map(event).collect()
}
