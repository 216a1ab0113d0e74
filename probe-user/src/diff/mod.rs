//! What changed between two kernels, and what each change comes from.

mod catalogue;
mod cause;
mod constants;
mod whole;

use anyhow::Result;

pub use self::cause::Cause;
use crate::{
    kernel::Kernel,
    layout::{
        self, Change, Definition, Item, ItemKind, Limits, Member, Page, Presence, Query, What,
    },
};

#[derive(Debug, Default)]
pub struct Diff {
    /// Only those that changed.
    pub entries: Vec<Entry>,
    /// The types whose own changes changed others, the one with the most effects first.
    pub causes: Vec<Cause>,
    /// The names that one kernel has, and that the other may have where it cannot be seen.
    pub unknown: Vec<Unknown>,
    /// The names that were asked for, and that neither kernel has.
    pub not_found: Vec<Item>,
}

/// One name that changed.
#[derive(Debug)]
pub struct Entry {
    pub name: String,
    pub kind: EntryKind,
    /// `None` for vmlinux.
    pub module: Option<String>,
    /// Both layouts, if there are two.
    pub sides: Option<[Member; 2]>,
    pub changes: Vec<Change>,
    /// The indices of the causes, the one that moved the most first.
    pub because: Vec<usize>,
    /// Whether it has changes that no type inside it explains.
    pub is_own: bool,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum EntryKind {
    Item(ItemKind),
    /// A value of an enum that has no name.
    Constant,
}

impl EntryKind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Item(kind) => kind.word(),
            Self::Constant => "constant",
        }
    }
}

#[derive(Debug)]
pub struct Unknown {
    pub name: String,
    pub kind: EntryKind,
    pub why: String,
}

/// Whether `kernel` may have `module`, with types that are not at hand.
fn is_unseen(kernel: &Kernel, module: &str) -> bool {
    kernel.may_hide_module(module) || kernel.files().left_out.modules.contains(module)
}

impl Entry {
    /// One that came, went, or changed as a whole.
    fn whole(name: &str, kind: EntryKind, module: Option<&str>, what: What) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            module: module.map(str::to_owned),
            sides: None,
            changes: vec![Change {
                path: String::new(),
                depth: 0,
                what,
            }],
            because: Vec::new(),
            is_own: true,
        }
    }

    /// The changes between the definitions of one name.
    fn between(
        name: &str,
        kind: ItemKind,
        old: &[Definition],
        new: &[Definition],
        limits: Limits,
    ) -> Vec<Self> {
        let entry = |(old, new): (Option<&Definition>, Option<&Definition>)| {
            let module = new.or(old)?.modules.first().map(String::as_str);
            let what = if old.is_none() {
                What::Added { instead_of: None }
            } else {
                What::Removed
            };
            let mut entry = Self::whole(name, EntryKind::Item(kind), module, what);
            if let Some((old, new)) = old.zip(new) {
                entry.changes = layout::compare_within(&old.member, &new.member, limits);
                entry.sides = Some([old.member.clone(), new.member.clone()]);
            }
            (!entry.changes.is_empty()).then_some(entry)
        };
        layout::partners(old, new)
            .into_iter()
            .filter_map(entry)
            .collect()
    }
}

impl Diff {
    /// With no queries, everything is compared. `depth` is how many named members deep to look.
    pub fn new(kernels: &[Kernel; 2], queries: &[Query], depth: Option<usize>) -> Result<Self> {
        let limits = Limits {
            depth: depth.unwrap_or(usize::MAX),
            is_brief: queries.is_empty(),
        };
        let (named, constants) = rayon::join(
            || {
                if queries.is_empty() {
                    whole::compare(kernels, limits)
                } else {
                    Self::of_names(kernels, queries, limits)
                }
            },
            || constants::compare(kernels, queries),
        );
        let mut diff = named?;
        diff.not_found.retain(|item| !constants.answers(&item.name));
        diff.entries.extend(constants.entries);
        diff.causes = cause::trace(&mut diff.entries);
        Ok(diff)
    }

    fn of_names(kernels: &[Kernel; 2], queries: &[Query], limits: Limits) -> Result<Self> {
        let (page, mut diff) = (Page::new(kernels, queries), Self::default());
        if let Some(problem) = page.problems.into_iter().next() {
            return Err(problem);
        }
        for item in page.items {
            let Some(kind) = item.kind else {
                diff.not_found.push(item);
                continue;
            };
            let [old, new] = [0, 1].map(|side| &item.presence[side]);
            let is_absent = |presence: &Presence| matches!(presence, Presence::Absent);
            let doubt = kernels
                .iter()
                .zip(&item.presence)
                .find_map(|(kernel, presence)| match presence {
                    Presence::Unknown { why } => Some(format!("{}: {why}", kernel.label())),
                    Presence::Present(all)
                        if all.is_empty() && !is_absent(old) && !is_absent(new) =>
                    {
                        Some(format!("{}: no BTF describes it", kernel.label()))
                    }
                    _ => None,
                });
            let whole = |what| Entry::whole(&item.name, EntryKind::Item(kind), None, what);
            match (doubt, old.definitions(), new.definitions()) {
                (Some(why), ..) => diff.unknown.push(Unknown {
                    name: item.name.clone(),
                    kind: EntryKind::Item(kind),
                    why,
                }),
                (None, [], []) if is_absent(old) != is_absent(new) => {
                    diff.entries.push(whole(if is_absent(old) {
                        What::Added { instead_of: None }
                    } else {
                        What::Removed
                    }));
                }
                (None, old, new) => diff
                    .entries
                    .extend(Entry::between(&item.name, kind, old, new, limits)),
            }
        }
        Ok(diff)
    }
}
