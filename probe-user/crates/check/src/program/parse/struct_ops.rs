//! Parses the variables in `.struct_ops` and `.struct_ops.link`.

use std::collections::HashMap;

use anyhow::Result;
use kcompat_btf::{Btf, DatasecEntry, Type, essential_name};
use object::{Object as _, ObjectSection as _, ObjectSymbol as _, RelocationTarget};

use super::reader::Reader;
use crate::program::{DefectKind, DefectScope, StructOps};

pub fn read(
    reader: &mut Reader<'_>,
    btf: &Btf,
    entries: &[DatasecEntry<'_>],
) -> Result<Vec<StructOps>> {
    let mut all = Vec::new();
    for variable in entries {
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
            let (mut members, mut invalid) = (Vec::new(), None);
            for field in fields {
                let start = symbol.address().saturating_add(field.offset.0 / 8);
                let bytes = section.data_range(start, btf.size_of(field.ty)?.0)?;
                reader
                    .budget
                    .spend(64 + field.name.len() + bytes.map_or(0, <[u8]>::len))?;
                let target = targets.get(&start);
                let function = target.and_then(|&target| function_of(reader, target));
                if target.is_some() && function.is_none() {
                    invalid.get_or_insert(field.name);
                }
                if function.is_some() || bytes.unwrap_or_default().iter().any(|&byte| byte != 0) {
                    members.push((field.name.to_owned(), function));
                }
            }
            // `bpf_object__collect_st_ops_relos` in libbpf.c rejects such a member.
            if let Some(member) = invalid {
                let cause = DefectKind::StructOpsMemberNotProgram {
                    variable: variable.name.to_owned(),
                    member: member.to_owned(),
                };
                reader.object.add_defect(None, DefectScope::Open, cause);
            }
            all.push(StructOps {
                name: variable.name.to_owned(),
                kind: essential_name(kind).to_owned(),
                ty: btf.resolve(variable.ty)?,
                section: variable.section.to_owned(),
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
