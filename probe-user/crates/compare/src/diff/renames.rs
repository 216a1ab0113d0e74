//! Detects that a removed name and an added one are the same definition, renamed.

use foldhash::HashMap;
use kcompat_btf::Kind;
use kcompat_kernel::lookup::ItemKind;

use super::inventory::Listed;

/// The least normalised Levenshtein similarity at which the names alone show a rename.
const MIN_SIMILARITY: f64 = 0.7;

/// Returns the new name of each renamed definition, given the definitions that only one side has.
///
/// A pair is a candidate if no other definition has its layout, or none whose name differs only in
/// the underscores around it.
pub fn find<'k>(one_sided: &[(usize, &Listed<'k>)]) -> HashMap<(&'k str, ItemKind), &'k str> {
    let mut by_layout = HashMap::<_, [Vec<_>; 2]>::default();
    let mut by_name = HashMap::<_, [Vec<_>; 2]>::default();
    for &(side, listed) in one_sided {
        if let Some(digest) = listed.digest {
            let (layout, name) = ((listed.kind, digest), listed.name.trim_matches('_'));
            by_layout.entry(layout).or_default()[side].push(listed);
            by_name.entry((layout, name)).or_default()[side].push(listed);
        }
    }
    let candidates = by_layout.values().chain(by_name.values());
    candidates
        .filter_map(|[old, new]| match (&old[..], &new[..]) {
            ([old], [new]) if is_rename(old, new) => Some((old.key(), new.name)),
            _ => None,
        })
        .collect()
}

/// The fewer members the shared layout has, the more similar the names must be.
fn is_rename(old: &Listed<'_>, new: &Listed<'_>) -> bool {
    let members = match old.kind {
        ItemKind::Named(Kind::Struct | Kind::Union | Kind::Enum) => {
            old.unit.btf.member_count(old.id)
        }
        _ => 0,
    };
    let [from, to] = [old.name, new.name].map(|name| name.trim_matches('_'));
    let is_shared = |word: &str| word.len() > 2 && to.split('_').any(|other| other == word);
    members > 3
        || (members > 1 && from.split('_').any(is_shared))
        || strsim::normalized_levenshtein(from, to) >= MIN_SIMILARITY
}
