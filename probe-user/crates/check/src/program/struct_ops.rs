//! The tables of callbacks that an object offers to the kernel.

use std::collections::HashMap;

use anyhow::Result;
use kcompat_btf::{Btf, DatasecEntry, Type, TypeId, essential_name};
use object::{Object as _, ObjectSection as _, ObjectSymbol as _, RelocationTarget};

use super::{DefectScope, elf::Reader};

/// One variable in `.struct_ops`.
#[derive(Debug)]
pub struct StructOps {
    /// The kernel's struct that it fills in.
    pub kind: String,
    /// The object's own definition of that struct.
    pub ty: TypeId,
    /// Whether libbpf creates it only if the loader asks, as a `?` before its section says.
    pub is_optional: bool,
    /// Whether it is attached through a link.
    pub uses_link: bool,
    /// Each member that is set, and the index of the function if it is set to one.
    pub members: Vec<(String, Option<usize>)>,
}

pub(super) fn read(
    reader: &mut Reader<'_>,
    btf: &Btf,
    declared: &[DatasecEntry<'_>],
) -> Result<Vec<StructOps>> {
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
            let relocations = section.relocations();
            let targets: HashMap<_, _> = relocations
                .map(|(at, relocation)| (at, relocation.target()))
                .take_while(|_| reader.budget.spend(96).is_ok())
                .collect();
            reader.budget.spend_on(kind)?;
            let mut members = Vec::new();
            for field in fields {
                let start = symbol.address().saturating_add(field.offset.0 / 8);
                let bytes = section.data_range(start, btf.size_of(field.ty)?.0)?;
                reader
                    .budget
                    .spend(64 + field.name.len() + bytes.map_or(0, <[u8]>::len))?;
                let target = targets.get(&start);
                let function = target.and_then(|&target| function_of(reader, target));
                if target.is_some() && function.is_none() {
                    // `bpf_object__collect_st_ops_relos` in libbpf.c.
                    let cause =
                        format_args!("{}.{} points to no program", variable.name, field.name);
                    reader.object.add_defect(None, DefectScope::Open, cause);
                }
                if function.is_some() || bytes.unwrap_or_default().iter().any(|&byte| byte != 0) {
                    members.push((field.name.to_owned(), function));
                }
            }
            all.push(StructOps {
                kind: essential_name(kind).to_owned(),
                ty: btf.resolve(variable.ty)?,
                is_optional: variable.section.starts_with('?'),
                uses_link: name.ends_with(".link"),
                members,
            });
        }
    }
    Ok(all)
}

fn function_of(reader: &Reader<'_>, target: RelocationTarget) -> Option<usize> {
    let RelocationTarget::Symbol(index) = target else {
        return None;
    };
    let symbol = reader.elf.symbol_by_index(index).ok()?;
    reader.function_in(symbol.section_index()?, symbol.address())
}
