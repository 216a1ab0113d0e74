//! What changed between two kernels, and what each change comes from.

mod catalogue;
mod cause;
mod constants;
mod whole;

use anyhow::Result;
use foldhash::HashSet;
use kcompat_btf::layout::Member;
use kcompat_kernel::{
    Kernel,
    lookup::{Definition, ItemKind, Presence, Query},
};

pub use self::cause::Cause;
use crate::{
    show::{NameResult, ShowResult},
    type_diff::{self, Change, ChangeKind, Limits, Match},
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
    pub not_found: Vec<NameResult>,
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
    pub causes: Vec<usize>,
    /// Whether it has changes that no type inside it explains.
    pub has_own_changes: bool,
    /// For a definition that was added or removed while its name stayed: that definition.
    pub definition: Option<Member>,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum EntryKind {
    Item(ItemKind),
    /// A value of an enum that has no name.
    Constant,
    /// An out-of-tree module, none of whose types are at hand.
    Module,
    /// A name that was asked for, and that no BTF at hand has.
    Name,
}

impl EntryKind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Item(kind) => kind.word(),
            Self::Constant => "constant",
            Self::Module => "module",
            Self::Name => "name",
        }
    }
}

#[derive(Debug)]
pub struct Unknown {
    pub name: String,
    pub kind: EntryKind,
    pub why: String,
}

impl Unknown {
    fn new(name: &str, kind: EntryKind, kernel: &Kernel, why: &str) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            why: format!("{}: {why}", kernel.label()),
        }
    }
}

fn no_btf_for(module: &str) -> String {
    format!("no BTF for the module {module}")
}

impl Entry {
    /// One that came, went, or changed as a whole.
    fn whole(name: &str, kind: EntryKind, module: Option<&str>, what: ChangeKind) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            module: module.map(str::to_owned),
            sides: None,
            changes: vec![Change {
                path: String::new(),
                depth: 0,
                kind: what,
            }],
            causes: Vec::new(),
            has_own_changes: true,
            definition: None,
        }
    }
}

impl Diff {
    /// The changes between the definitions of one name.
    fn between(
        kernels: &[Kernel; 2],
        (name, kind): (&str, ItemKind),
        sides: [&[Definition]; 2],
        limits: Limits,
    ) -> Self {
        let (mut diff, kind) = (Self::default(), EntryKind::Item(kind));
        let name_stays = sides.iter().all(|side| !side.is_empty());
        let entry = |one: &Definition, what| {
            Entry::whole(name, kind, one.modules.first().map(String::as_str), what)
        };
        let alone = |one: &Definition, what| Entry {
            definition: name_stays.then(|| one.member.clone()),
            ..entry(one, what)
        };
        for pair in type_diff::match_definitions(kernels.each_ref(), sides) {
            match pair {
                Match::Both(old, new) => {
                    let changes = type_diff::compare_within(&old.member, &new.member, limits);
                    if !changes.is_empty() {
                        diff.entries.push(Entry {
                            changes,
                            sides: Some([old.member.clone(), new.member.clone()]),
                            ..entry(new, ChangeKind::Removed)
                        });
                    }
                }
                Match::Added(new) => {
                    diff.entries
                        .push(alone(new, ChangeKind::Added { instead_of: None }));
                }
                Match::Removed(old) => diff.entries.push(alone(old, ChangeKind::Removed)),
                Match::Unknown { side, module } if diff.unknown.is_empty() => {
                    let why = no_btf_for(module);
                    diff.unknown
                        .push(Unknown::new(name, kind, &kernels[side], &why));
                }
                Match::Unknown { .. } => {}
            }
        }
        diff
    }

    fn append(&mut self, other: Self) {
        self.entries.extend(other.entries);
        self.unknown.extend(other.unknown);
    }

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
        let mut constants = constants.diff;
        let is_constant = |one: &&Unknown| one.kind == EntryKind::Item(ItemKind::Constant);
        let told: HashSet<_> = diff
            .unknown
            .iter()
            .filter(is_constant)
            .map(|one| &one.name)
            .collect();
        constants.entries.retain(|one| !told.contains(&one.name));
        constants.unknown.retain(|one| !told.contains(&one.name));
        diff.append(constants);
        // A name that no BTF at hand has may still be in one that is not.
        for item in std::mem::take(&mut diff.not_found) {
            let mut each = kernels.iter().zip(&item.presence);
            let unknown = each.find_map(|(kernel, presence)| match presence {
                Presence::Unknown { why } => {
                    Some(Unknown::new(&item.name, EntryKind::Name, kernel, why))
                }
                _ => None,
            });
            match unknown {
                Some(unknown) => diff.unknown.push(unknown),
                None => diff.not_found.push(item),
            }
        }
        diff.causes = cause::trace(&mut diff.entries);
        Ok(diff)
    }

    fn of_names(kernels: &[Kernel; 2], queries: &[Query], limits: Limits) -> Result<Self> {
        let (page, mut diff) = (ShowResult::new(kernels, queries), Self::default());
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
                // Those are compared by value, apart from their enums.
                (None, ..) if kind == ItemKind::Constant => {}
                (None, [], []) if is_absent(old) != is_absent(new) => {
                    diff.entries.push(whole(if is_absent(old) {
                        ChangeKind::Added { instead_of: None }
                    } else {
                        ChangeKind::Removed
                    }));
                }
                (None, old, new) => {
                    diff.append(Self::between(
                        kernels,
                        (&item.name, kind),
                        [old, new],
                        limits,
                    ));
                }
            }
        }
        Ok(diff)
    }
}
