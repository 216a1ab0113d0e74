//! Reads an object's sections and symbols: its code, functions, data, maps and externs.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use kcompat_btf::{Btf, DatasecEntry, Type};
use object::{
    Object as _, ObjectSection as _, ObjectSymbol as _, SectionKind, Symbol, SymbolFlags,
    SymbolKind,
    elf::{STV_HIDDEN, STV_INTERNAL},
};

use super::reader::Reader;
use crate::program::{
    Binding, DataSection, DefectKind, DefectScope, Extern, ExternKind, Function, Global, Linkage,
    MapDefinition, Program, Reference, insn::Insn, maps, section::Section,
};

pub fn read(
    reader: &mut Reader<'_>,
    btf: Option<&Btf>,
    entries: &[DatasecEntry<'_>],
) -> Result<()> {
    // Older compilers give a program's symbol no type and no size.
    let mut functions = HashMap::<_, Vec<_>>::new();
    for symbol in reader.elf.symbols() {
        if symbol.kind() == SymbolKind::Text || symbol.is_global() {
            functions
                .entry(symbol.section_index())
                .or_default()
                .push(symbol);
        }
    }
    for section in reader.elf.sections() {
        let name = section.name()?;
        reader.budget.spend_on(name)?;
        if section.kind() == SectionKind::Text {
            let symbols = functions.remove(&Some(section.index()));
            add_code(reader, &section, symbols.unwrap_or_default(), btf)?;
        } else if !maps::is_section(name) {
            let is_read_only = name.starts_with(".rodata");
            reader
                .data
                .insert(section.index(), reader.object.data.len());
            let bytes = reader.contents(&section)?;
            reader.object.data.push(DataSection {
                name: name.to_owned(),
                is_read_only,
                bytes,
                size: section.size(),
                variables: Vec::new(),
            });
        }
    }

    let by_name = entries
        .iter()
        .rev()
        .map(|entry| (entry.name, entry))
        .collect();
    for symbol in reader.elf.symbols() {
        add_symbol(reader, &symbol, btf, &by_name)?;
    }
    Ok(())
}

fn add_code(
    reader: &mut Reader<'_>,
    section: &object::Section<'_, '_>,
    symbols: Vec<Symbol<'_, '_>>,
    btf: Option<&Btf>,
) -> Result<()> {
    let object = &mut reader.object;
    let (slots, rest) = section.data()?.as_chunks();
    let start = object.code.len();
    ensure!(rest.is_empty(), "a section ends inside an instruction");
    reader
        .budget
        .spend(slots.len() * (8 + size_of::<Insn>() + size_of::<Reference>()))?;
    let decode = |&slot| Insn::decode(slot, object.is_big_endian);
    object.code.extend(slots.iter().map(decode));
    reader
        .code
        .insert(section.index(), start..object.code.len());

    let section_name = section.name()?;
    for symbol in symbols
        .iter()
        .filter(|symbol| symbol.kind() == SymbolKind::Text)
    {
        let (offset, size) = (symbol.address(), symbol.size());
        let cause = if offset.saturating_add(size) > section.size() {
            DefectKind::FunctionOutOfBounds
        } else if (offset | size) % 8 != 0 {
            DefectKind::FunctionMisaligned
        } else {
            continue;
        };
        object.add_defect(None, DefectScope::Open, cause(symbol.name()?.to_owned()));
    }
    add_functions(reader, section_name, start, symbols, btf)
}

/// Adds the functions and programs of the code section that was added last, and begins at `start`.
fn add_functions(
    reader: &mut Reader<'_>,
    section_name: &str,
    start: usize,
    symbols: Vec<Symbol<'_, '_>>,
    btf: Option<&Btf>,
) -> Result<()> {
    let object = &mut reader.object;
    let first_insn =
        |symbol: &Symbol<'_, '_>| start.saturating_add((symbol.address() / 8) as usize);
    let mut symbols: Vec<_> = (symbols.into_iter())
        .map(|symbol| (first_insn(&symbol), symbol))
        .filter(|(at, _)| *at < object.code.len())
        .collect();
    symbols.sort_by_key(|(at, symbol)| (*at, !symbol.is_global()));
    symbols.dedup_by_key(|(at, _)| *at);
    for (index, (at, symbol)) in symbols.iter().enumerate() {
        let end = symbols
            .get(index + 1)
            .map_or(object.code.len(), |next| next.0);
        // A linker leaves the code of a weak function that it overrides, without a symbol.
        let end = match (symbol.size() / 8) as usize {
            0 => end,
            len => end.min(at.saturating_add(len)),
        };
        let name = symbol.name()?;
        let is_program = !section_name.starts_with(".text");
        if is_program {
            // Each program gets a result, with its findings, for every kernel.
            reader.budget.spend(8192 + 4 * section_name.len())?;
            object.programs.push(Program {
                name: name.to_owned(),
                section: Section::unknown(section_name),
                function: object.functions.len(),
                is_static: symbol.is_local(),
            });
        }
        object.functions.push(Function {
            name: name.to_owned(),
            code: *at..end,
            is_program,
            is_global: false,
            linkage: match btf.is_some_and(|btf| btf.is_global_function(name)) {
                false => Linkage::Static,
                true if is_hidden(symbol) => Linkage::Hidden,
                true => Linkage::Global,
            },
        });
    }
    Ok(())
}

fn add_symbol(
    reader: &mut Reader<'_>,
    symbol: &Symbol<'_, '_>,
    btf: Option<&Btf>,
    entries: &HashMap<&str, &DatasecEntry<'_>>,
) -> Result<()> {
    let (name, object) = (symbol.name()?, &mut reader.object);
    if name.is_empty() || matches!(symbol.kind(), SymbolKind::Section | SymbolKind::File) {
        return Ok(());
    }
    let declaration = || btf.zip(entries.get(name).copied());
    let Some(index) = symbol.section_index() else {
        if symbol.is_undefined() {
            reader.externs.insert(symbol.index(), object.externs.len());
            object.externs.push(Extern {
                name: name.to_owned(),
                is_weak: symbol.is_weak(),
                kind: extern_kind(name, declaration())?,
            });
        }
        return Ok(());
    };
    let section = reader.elf.section_by_index(index)?;
    let start = usize::try_from(symbol.address())?;
    if maps::is_section(section.name()?) {
        let (map, definition) = match declaration().filter(|(_, found)| found.section == ".maps") {
            Some((btf, found)) => (
                maps::from_type(name, btf, found.ty)?,
                MapDefinition::from_type(btf, found.ty),
            ),
            None => {
                let rest = section.data()?.get(start..).unwrap_or_default();
                let own = rest.get(..usize::try_from(symbol.size())?).unwrap_or(rest);
                reader.budget.spend(own.len())?;
                (
                    maps::from_bytes(name, rest, object.is_big_endian),
                    MapDefinition::from_bytes(own),
                )
            }
        };
        let members = definition.members.iter();
        (reader.budget).spend(members.map(|member| 64 + member.name.len()).sum())?;
        object.map_definitions.push(MapDefinition {
            binding: binding(symbol),
            ..definition
        });
        reader
            .budget
            .spend(map.special_fields.iter().map(|name| 64 + name.len()).sum())?;
        reader
            .maps
            .insert((index, symbol.address()), object.maps.len());
        object.maps.push(map);
    } else if let Some(&section) = reader.data.get(&index) {
        reader.budget.spend_on(name)?;
        let data = &mut object.data[section];
        data.variables.push((name.to_owned(), symbol.address()));
        if data.is_read_only && symbol.is_global() {
            object.globals.push(Global {
                name: name.to_owned(),
                section,
                bytes: start..start.saturating_add(symbol.size().try_into()?),
            });
        }
    }
    Ok(())
}

fn binding(symbol: &Symbol<'_, '_>) -> Binding {
    if symbol.is_local() {
        Binding::Local
    } else if symbol.is_weak() {
        Binding::Weak
    } else {
        Binding::Global
    }
}

fn is_hidden(symbol: &Symbol<'_, '_>) -> bool {
    let SymbolFlags::Elf { st_other, .. } = symbol.flags() else {
        return false;
    };
    matches!(st_other & 3, STV_INTERNAL | STV_HIDDEN)
}

fn extern_kind(name: &str, declaration: Option<(&Btf, &DatasecEntry<'_>)>) -> Result<ExternKind> {
    // A function is a kfunc only if it is declared in a section.
    if let Some(prototype) = declaration.and_then(|(btf, _)| btf.prototype(name)) {
        return Ok(ExternKind::Kfunc(prototype));
    }
    Ok(match declaration {
        Some((_, found)) if found.section == ".kconfig" => ExternKind::Kconfig(found.ty),
        Some((btf, found)) if found.section == ".ksyms" => {
            let ty = btf.resolve(found.ty)?;
            match btf.get(ty)? {
                Type::Void => ExternKind::Address,
                _ => ExternKind::Variable(ty),
            }
        }
        _ => ExternKind::Undeclared,
    })
}
