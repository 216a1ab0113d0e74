//! What a kernel has instead of a member that it lacks.

use kcompat_btf::{Btf, Type, TypeId, layout};

/// The members of `within` that look like `name`, or have that name one level further in.
pub(super) fn members(btf: &Btf, within: TypeId, name: &str, own_size: u64) -> Vec<String> {
    let Ok(Type::Record { fields, .. }) = btf.resolve(within).and_then(|id| btf.get(id)) else {
        return Vec::new();
    };
    let mut near = Vec::new();
    let mut open: Vec<_> = fields.into_iter().rev().map(|field| ("", field)).collect();
    for _ in 0..10_000 {
        let Some((parent, field)) = open.pop() else {
            break;
        };
        let is_near = if parent.is_empty() {
            layout::are_similar_names(name, field.name)
        } else {
            field.name == name
        };
        if is_near && !field.name.is_empty() {
            let distance =
                strsim::levenshtein(name.trim_matches('_'), field.name.trim_matches('_'));
            near.push((
                2 * distance + usize::from(!parent.is_empty()),
                parent,
                field.name,
                field.ty,
            ));
        }
        if (parent.is_empty() || field.name.is_empty())
            && let Ok(Type::Record { fields, .. }) =
                btf.resolve(field.ty).and_then(|id| btf.get(id))
        {
            let parent = if parent.is_empty() {
                field.name
            } else {
                parent
            };
            open.extend(fields.into_iter().rev().map(|inner| (parent, inner)));
        }
    }
    near.sort_by_key(|&(distance, ..)| distance);
    let most = if near.first().is_some_and(|best| best.0 == 0) {
        1
    } else {
        2
    };
    let describe = |&(_, parent, name, ty): &(usize, &str, &str, TypeId)| {
        let mut words = format!("it has `{}`", layout::declare(btf, ty, name));
        if !parent.is_empty() {
            words += &format!(" inside {parent}");
        }
        match btf.size_of(ty).ok().filter(|size| size.0 != own_size) {
            Some(size) => format!("{words}, of {size} bytes where the program has {own_size}"),
            None => words,
        }
    };
    near.iter().take(most).map(describe).collect()
}
