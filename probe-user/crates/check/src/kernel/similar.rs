//! Suggests what a kernel struct has in place of a missing member.

use kcompat_btf::{Btf, Field, TypeId, layout};

use crate::diagnostic::Note;

/// The most members that one search visits. Damaged BTF can multiply anonymous ones.
const MAX_VISITED: usize = 10_000;

/// Returns the members of `within` whose names resemble `name`, or that have that name inside a
/// named member: the two closest, or one that differs only in its underscores.
pub fn members(btf: &Btf, within: TypeId, name: &str, program_size: u64) -> Vec<Note> {
    let mut similar = Vec::new();
    let mut pending: Vec<_> = fields(btf, within).map(|field| (None, field)).collect();
    for _ in 0..MAX_VISITED {
        let Some((parent, field)) = pending.pop() else {
            break;
        };
        let own_name = Some(field.name).filter(|name| !name.is_empty());
        let is_similar = own_name.is_some_and(|own_name| match parent {
            None => layout::are_similar_names(name, own_name),
            Some(_) => own_name == name,
        });
        if is_similar {
            let edits = strsim::levenshtein(name.trim_matches('_'), field.name.trim_matches('_'));
            let distance = 2 * edits + usize::from(parent.is_some());
            similar.push((distance, parent, field.name, field.ty));
        }
        if parent.is_none() || own_name.is_none() {
            pending.extend(fields(btf, field.ty).map(|inner| (parent.or(own_name), inner)));
        }
    }
    similar.sort_by_key(|&(distance, ..)| distance);
    similar.truncate(if matches!(similar[..], [(0, ..), ..]) {
        1
    } else {
        2
    });
    let note = |(_, parent, name, ty): (usize, Option<&str>, &str, TypeId)| Note::SimilarMember {
        declaration: layout::declare(btf, ty, name),
        parent: parent.map(str::to_owned),
        sizes: (btf.size_of(ty).ok())
            .filter(|size| size.0 != program_size)
            .map(|size| (size.0, program_size)),
    };
    similar.into_iter().map(note).collect()
}

/// Returns the members of a struct or a union, last first; none for any other type.
fn fields(btf: &Btf, ty: TypeId) -> impl Iterator<Item = Field<'_>> {
    btf.resolved_fields(ty).into_iter().rev()
}
