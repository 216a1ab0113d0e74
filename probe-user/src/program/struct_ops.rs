//! The tables of callbacks that an object offers to the kernel.

use anyhow::Result;
use object::{Object as _, ObjectSection as _, ObjectSymbol as _, RelocationTarget};

use super::elf::Reader;
use crate::btf::{Btf, Declared, Type, essential_name};

/// One variable in `.struct_ops`.
#[derive(Debug)]
pub struct Operations {
    /// The kernel's struct that it fills in.
    pub kind: String,
    /// Whether it is attached through a link.
    pub is_linked: bool,
    /// Each member that is set, and the index of the function if it is set to one.
    pub members: Vec<(String, Option<usize>)>,
}

pub(super) fn read(
    reader: &Reader<'_>,
    btf: &Btf,
    declared: &[Declared<'_>],
) -> Result<Vec<Operations>> {
    let mut all = Vec::new();
    for variable in declared {
        let name = variable.section.trim_start_matches('?');
        if matches!(name, ".struct_ops" | ".struct_ops.link")
            && let Some(symbol) = reader.elf.symbol_by_name(variable.name)
            && let Some(section) = symbol.section_index()
            && let Type::Record {
                name: kind, fields, ..
            } = btf.get(btf.resolve(variable.ty)?)?
        {
            let section = reader.elf.section_by_index(section)?;
            let mut members = Vec::new();
            for field in fields {
                let start = symbol.address().saturating_add(field.offset.0 / 8);
                let bytes = section.data_range(start, btf.size_of(field.ty)?.0)?;
                let function = function_at(reader, &section, start)?;
                if function.is_some() || bytes.unwrap_or_default().iter().any(|&byte| byte != 0) {
                    members.push((field.name.to_owned(), function));
                }
            }
            all.push(Operations {
                kind: essential_name(kind).to_owned(),
                is_linked: name.ends_with(".link"),
                members,
            });
        }
    }
    Ok(all)
}

fn function_at(
    reader: &Reader<'_>,
    section: &object::Section<'_, '_>,
    offset: u64,
) -> Result<Option<usize>> {
    let found = section.relocations().find(|&(at, _)| at == offset);
    let Some(RelocationTarget::Symbol(index)) = found.map(|(_, relocation)| relocation.target())
    else {
        return Ok(None);
    };
    let symbol = reader.elf.symbol_by_index(index)?;
    let function = |section| reader.function_in(section, symbol.address());
    symbol.section_index().map(function).transpose()
}
