//! Groups the entries of a diff for display, so that each is reported in full only once.

use std::collections::BTreeMap;

use kcompat_btf::layout::Member;
use kcompat_report::words::count;

use crate::{
    diff::{Diff, Entry},
    type_diff::{Change, ChangeKind, describe},
};

/// A type or function with changes of its own, and the entries that those changes affect.
pub struct RootChange<'a> {
    pub title: String,
    pub sides: Option<&'a [Member; 2]>,
    pub changes: &'a [Change],
    /// The entries that have no changes of their own, and whose main cause this is.
    pub effects: Vec<&'a Entry>,
    /// The other entries that it affects, which are reported elsewhere.
    pub also_affected: Vec<&'a Entry>,
}

/// What happened to a name or a definition as a whole.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Existence {
    Removed,
    Added,
}

impl Existence {
    /// Returns `None` if `entry` is in both kernels.
    pub fn of(entry: &Entry) -> Option<Self> {
        match (&entry.sides, &entry.changes.first()?.kind) {
            (None, ChangeKind::Added { .. }) => Some(Self::Added),
            (None, ChangeKind::Removed) => Some(Self::Removed),
            _ => None,
        }
    }
}

/// Returns the entry's kind, name and module, such as `struct ib_qp [ib_core]`.
pub fn title(entry: &Entry) -> String {
    let (kind, name) = (entry.kind.word(), &entry.name);
    match &entry.module {
        Some(module) => format!("{kind} {name} [{module}]"),
        None => format!("{kind} {name}"),
    }
}

/// Returns the causes in their order, then the other entries that have changes of their own.
pub fn root_changes(diff: &Diff) -> Vec<RootChange<'_>> {
    let mut is_cause = vec![false; diff.entries.len()];
    let mut roots = Vec::new();
    for (index, cause) in diff.causes.iter().enumerate() {
        let affected = cause.effects.iter().map(|&effect| &diff.entries[effect]);
        let (effects, also_affected) =
            affected.partition(|entry| !entry.has_own_changes && entry.causes[0] == index);
        let (title, changes) = match cause.entry {
            Some(own) => {
                is_cause[own] = true;
                (title(&diff.entries[own]), &diff.entries[own].changes)
            }
            None => (cause.title.clone(), &cause.changes),
        };
        roots.push(RootChange {
            title,
            sides: Some(&cause.sides),
            changes,
            effects,
            also_affected,
        });
    }
    let mut others: Vec<_> = (diff.entries.iter().zip(is_cause))
        .filter_map(|(entry, is_cause)| (!is_cause).then_some(entry))
        .filter(|entry| entry.has_own_changes && Existence::of(entry).is_none())
        .collect();
    others.sort_by_key(|entry| entry.kind);
    roots.extend(others.into_iter().map(|entry| RootChange {
        title: title(entry),
        sides: entry.sides.as_ref(),
        changes: &entry.changes,
        effects: Vec::new(),
        also_affected: Vec::new(),
    }));
    roots
}

/// Returns a title and the names for each kind of thing that was removed, then added.
pub fn removed_and_added(diff: &Diff) -> impl Iterator<Item = (String, Vec<String>)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for entry in &diff.entries {
        if let Some(existence) = Existence::of(entry) {
            let key = (existence, entry.kind, entry.definition.is_some());
            groups.entry(key).or_default().push(entry);
        }
    }
    let name = |entry: &Entry| match &entry.definition {
        Some(definition) => format!("{} ({})", entry.name, describe::definition(definition)),
        None => entry.name.clone(),
    };
    groups
        .into_iter()
        .map(move |((existence, kind, name_remains), entries)| {
            let verb = match existence {
                Existence::Removed => "removed",
                Existence::Added => "added",
            };
            let title = if name_remains {
                let definitions = count(entries.len(), &format!("{} definition", kind.word()));
                format!("{definitions} {verb}, where the name has others")
            } else {
                format!("{} {verb}", count(entries.len(), kind.word()))
            };
            (title, entries.into_iter().map(name).collect())
        })
}

/// Returns a title and the names for each reason that names could not be compared.
pub fn not_comparable(diff: &Diff) -> impl Iterator<Item = (String, Vec<String>)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for unknown in &diff.unknown {
        groups
            .entry(&unknown.why)
            .or_default()
            .push(unknown.name.clone());
    }
    groups.into_iter().map(|(reason, names)| {
        let title = format!("{} not comparable ({reason})", count(names.len(), "name"));
        (title, names)
    })
}
