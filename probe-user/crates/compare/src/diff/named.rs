//! Compares given names between two kernels.

use anyhow::Result;
use kcompat_kernel::{
    Kernel,
    lookup::{Definition, ItemKind, Presence, Query},
};

use super::result::{Diff, Entry, EntryKind};
use crate::{
    missing::Missing,
    show::ShowResult,
    type_diff::{ChangeKind, Limits, Match, NEW, OLD, compare_within, match_definitions},
};

/// Compares the names that `queries` match.
pub fn compare(kernels: &[Kernel; 2], queries: &[Query], limits: Limits) -> Result<Diff> {
    let (found, mut diff) = (ShowResult::new(kernels, queries), Diff::default());
    if let Some(problem) = found.problems.into_iter().next() {
        return Err(problem);
    }
    for item in found.items {
        let Some(kind) = item.kind else {
            diff.not_found.push(item);
            continue;
        };
        let (name, entry_kind) = (&item.name, EntryKind::Item(kind));
        let is_absent = [OLD, NEW].map(|side| matches!(item.presence[side], Presence::Absent));
        let mut sides = kernels.iter().zip(&item.presence);
        let missing = sides.find_map(|(kernel, presence)| match presence {
            Presence::Unknown { why } => Some((kernel, Missing::Other(why))),
            Presence::Present(all) if all.is_empty() && is_absent == [false; 2] => {
                Some((kernel, Missing::NotInBtf))
            }
            _ => None,
        });
        let whole = |change| Entry::whole(name, entry_kind, None, change);
        let definitions = [OLD, NEW].map(|side| item.presence[side].definitions());
        match (missing, definitions, is_absent) {
            (Some((kernel, why)), ..) => diff.add_unknown(name, entry_kind, kernel, why),
            // Constants are compared by value, apart from their enums.
            _ if kind == ItemKind::Constant => {}
            (_, [[], []], [true, false]) => diff.entries.push(whole(ChangeKind::ADDED)),
            (_, [[], []], [false, true]) => diff.entries.push(whole(ChangeKind::Removed)),
            _ => diff.append(compare_definitions(
                kernels,
                (name, kind),
                definitions,
                limits,
            )),
        }
    }
    Ok(diff)
}

/// Compares the old and the new definitions of one name.
pub fn compare_definitions(
    kernels: &[Kernel; 2],
    (name, kind): (&str, ItemKind),
    sides: [&[Definition]; 2],
    limits: Limits,
) -> Diff {
    let (mut diff, kind) = (Diff::default(), EntryKind::Item(kind));
    let both_have_name = sides.iter().all(|side| !side.is_empty());
    let unmatched = |definition: &Definition, change| Entry {
        definition: both_have_name.then(|| definition.member.clone()),
        ..Entry::whole(name, kind, first_module(definition), change)
    };
    for found in match_definitions(kernels.each_ref(), sides) {
        match found {
            Match::Both(old, new) => {
                let changes = compare_within(&old.member, &new.member, limits);
                if !changes.is_empty() {
                    diff.entries.push(Entry {
                        sides: Some([old.member.clone(), new.member.clone()]),
                        ..Entry::new(name, kind, first_module(new), changes)
                    });
                }
            }
            Match::Added(new) => diff.entries.push(unmatched(new, ChangeKind::ADDED)),
            Match::Removed(old) => diff.entries.push(unmatched(old, ChangeKind::Removed)),
            Match::Unknown { side, module } if diff.unknown.is_empty() => {
                diff.add_unknown(name, kind, &kernels[side], Missing::ModuleBtf(module));
            }
            Match::Unknown { .. } => {}
        }
    }
    diff
}

fn first_module(definition: &Definition) -> Option<&str> {
    definition.modules.first().map(String::as_str)
}
