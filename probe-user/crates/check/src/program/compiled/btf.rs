//! Reads an object's structs from its BTF.

use std::collections::HashMap;

use anyhow::Result;
use kcompat_btf::{Btf, Kind, Type, TypeId};

use super::types::{CompiledTypes, Member, Struct, member_name};
use crate::program::budget::Budget;

pub fn read(btf: &Btf) -> Result<CompiledTypes> {
    let named = btf
        .definitions()
        .filter(|found| matches!(found.kind, Kind::Struct | Kind::Union));
    let mut ids: Vec<_> = named.map(|found| found.id).collect();
    let mut indices: HashMap<TypeId, usize> = ids.iter().copied().zip(0..).collect();
    let mut compiled = CompiledTypes {
        roots: (0..ids.len()).collect(),
        ..CompiledTypes::default()
    };
    let mut budget = Budget::default();
    while let Some(&id) = ids.get(compiled.structs.len()) {
        let mut found = Struct::default();
        if let Type::Record {
            kind, name, fields, ..
        } = btf.get(id)?
        {
            budget.spend_on(name)?;
            (found.name, found.is_union) = (name.to_owned(), kind == Kind::Union);
            for field in fields.iter().filter(|field| field.width.is_none()) {
                budget.spend(2 * size_of::<Member>() + field.name.len())?;
                let ty = btf.resolve(field.ty)?;
                let (is_pointer, inner) = match btf.get(ty)? {
                    Type::Pointer(target) => (true, btf.resolve(target)?),
                    _ => (false, ty),
                };
                let index = matches!(btf.get(inner)?, Type::Record { .. }).then(|| {
                    *indices.entry(inner).or_insert_with(|| {
                        ids.push(inner);
                        ids.len() - 1
                    })
                });
                found.members.push(Member {
                    name: member_name(field.name),
                    offset: field.offset.0 / 8,
                    size: btf.size_of(ty).map_or(0, |size| size.0),
                    embeds: index.filter(|_| !is_pointer),
                    points_to: index.filter(|_| is_pointer),
                });
            }
        }
        compiled.structs.push(found);
    }
    Ok(compiled)
}
