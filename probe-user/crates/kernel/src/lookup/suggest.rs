//! Suggests near matches for a name that no kernel has.

use std::collections::BTreeSet;

use kcompat_btf::layout::{Body, Member, Pointee};
use rayon::prelude::*;

use super::{query::Query, search::search};
use crate::kernel::{Kernel, Unit};

const MAX_SUGGESTIONS: usize = 5;

/// The names that the user may have meant.
#[derive(Debug, Default)]
pub struct Suggestions {
    /// The nearest first.
    pub names: Vec<String>,
    /// Why a member path leads nowhere, if the reason is more than a missing member.
    pub note: Option<String>,
}

pub fn suggest(kernels: &[Kernel], query: &Query) -> Suggestions {
    // Step back along a member path to the last part that exists.
    for (dot, _) in query.text.rmatch_indices('.') {
        let (parent, rest) = (&query.text[..dot], &query.text[dot + 1..]);
        let parents = members_at(kernels, parent);
        if !parents.is_empty() {
            return among_members(&parents, rest);
        }
    }
    let Some(root) = query.plain_root() else {
        return Suggestions::default();
    };
    let near_in = |kernel: &Kernel| -> BTreeSet<_> {
        let near_in_unit = |unit: Unit<'_>| {
            let names = unit
                .btf
                .definitions()
                .filter_map(|found| str::from_utf8(found.name).ok());
            let enums = query.suggests_constant().then(|| unit.btf.enums());
            let constants = enums
                .into_iter()
                .flatten()
                .flat_map(|id| unit.btf.enumerator_names(id));
            names
                .chain(constants)
                .filter_map(|name| Some((distance(root, name)?, name.to_owned())))
                .collect::<Vec<_>>()
        };
        kernel
            .units()
            .into_par_iter()
            .flat_map_iter(near_in_unit)
            .collect()
    };
    let near: BTreeSet<_> = kernels.par_iter().flat_map_iter(near_in).collect();
    let rest = &query.text[root.len()..];
    let others = near.into_iter().filter(|(_, name)| name != root);
    let names = others.map(|(_, name)| name + rest);
    Suggestions {
        names: names.take(MAX_SUGGESTIONS).collect(),
        note: None,
    }
}

fn members_at(kernels: &[Kernel], path: &str) -> Vec<Member> {
    let queries: Vec<_> = Query::parse(path).into_iter().collect();
    let hits = kernels
        .iter()
        .filter_map(|kernel| search(kernel, &queries).ok());
    let definitions = hits.flat_map(|hits| hits.items.into_values().flatten());
    definitions.map(|definition| definition.member).collect()
}

/// Suggests members of `parents` for `rest`, the part of a path that was not found.
fn among_members(parents: &[Member], rest: &str) -> Suggestions {
    let (wanted, tail) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
    let mut near = BTreeSet::new();
    let mut note = None;
    for parent in parents {
        let path = &parent.name;
        match &parent.shape.body {
            Body::Pointer(Pointee { outline: to, .. }) => {
                note = Some(format!(
                    "{path} is a pointer to {to}, and pointers are not followed"
                ))
            }
            Body::Array { .. } => _ = near.insert((0, format!("{path}[0].{rest}"))),
            Body::Enum { values, .. } => near.extend(
                values
                    .iter()
                    .filter_map(|(name, _)| Some((distance(wanted, name)?, name.clone()))),
            ),
            _ => {}
        }
        for flat in parent.shape.flat_members() {
            let name = &flat.member.name;
            let tail = if name == wanted { "" } else { tail };
            near.extend(
                distance(wanted, name).map(|distance| (distance, format!("{path}.{name}{tail}"))),
            );
        }
    }
    Suggestions {
        names: near
            .into_iter()
            .map(|(_, name)| name)
            .take(MAX_SUGGESTIONS)
            .collect(),
        note,
    }
}

/// Returns how far `name` is from `wanted`, if it is near enough to suggest.
fn distance(wanted: &str, name: &str) -> Option<usize> {
    let allowed = (wanted.len() / 4).clamp(1, 3);
    let length_gap = wanted.len().abs_diff(name.len());
    if length_gap <= allowed {
        if wanted.eq_ignore_ascii_case(name) {
            return Some(0);
        }
        // Each edit brings in at most one letter, which rules most names out cheaply.
        let new_letters = name
            .bytes()
            .filter(|letter| !wanted.as_bytes().contains(letter))
            .count();
        let edits = (new_letters <= allowed).then(|| strsim::osa_distance(wanted, name));
        if let Some(edits) = edits.filter(|&edits| edits <= allowed) {
            return Some(edits);
        }
    }
    (wanted.len() >= 4 && name.contains(wanted)).then_some(allowed + length_gap)
}
