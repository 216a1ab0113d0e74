//! The types that make up a [`Diff`].

use kcompat_btf::layout::Member;
use kcompat_kernel::{Kernel, lookup::ItemKind};

use crate::{
    missing::Missing,
    show::NameResult,
    type_diff::{Change, ChangeKind},
};

/// The differences between an old and a new kernel.
#[derive(Debug, Default)]
pub struct Diff {
    pub entries: Vec<Entry>,
    /// The root causes: first those whose size changed, then those with the most effects.
    pub causes: Vec<Cause>,
    pub unknown: Vec<Unknown>,
    /// The names that were asked for, and that neither kernel has.
    pub not_found: Vec<NameResult>,
}

/// A name that changed.
#[derive(Debug)]
pub struct Entry {
    pub name: String,
    pub kind: EntryKind,
    /// `None` for vmlinux.
    pub module: Option<String>,
    /// The old and the new layout, if both exist.
    pub sides: Option<[Member; 2]>,
    pub changes: Vec<Change>,
    /// Indices into [`Diff::causes`], starting with the cause that changed the size the most.
    pub causes: Vec<usize>,
    /// Whether the entry has changes that no embedded type explains.
    pub has_own_changes: bool,
    /// The definition that was added or removed, if both kernels still have the name.
    pub definition: Option<Member>,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum EntryKind {
    Item(ItemKind),
    /// An enumerator of an anonymous enum.
    Constant,
    /// An out-of-tree module without BTF.
    Module,
    /// A name that was asked for, and that no available BTF has.
    Name,
}

/// A root cause: a type whose own changes changed the types that embed it.
#[derive(Debug)]
pub struct Cause {
    /// The type's name, such as `struct mutex` or `atomic_t`.
    pub title: String,
    pub sides: [Member; 2],
    pub changes: Vec<Change>,
    /// The index of the type's own entry, if it has one.
    pub entry: Option<usize>,
    /// The indices of the entries that it changed.
    pub effects: Vec<usize>,
}

/// A name that cannot be compared, because one kernel's definition cannot be seen.
#[derive(Debug)]
pub struct Unknown {
    pub name: String,
    pub kind: EntryKind,
    /// That kernel's label, and what is missing.
    pub why: String,
}

impl Diff {
    pub(super) fn append(&mut self, other: Self) {
        self.entries.extend(other.entries);
        self.unknown.extend(other.unknown);
    }

    pub(super) fn add_unknown(
        &mut self,
        name: &str,
        kind: EntryKind,
        kernel: &Kernel,
        why: Missing<'_>,
    ) {
        self.unknown.push(Unknown {
            name: name.to_owned(),
            kind,
            why: format!("{}: {why}", kernel.label()),
        });
    }
}

impl Entry {
    pub(super) fn new(
        name: &str,
        kind: EntryKind,
        module: Option<&str>,
        changes: Vec<Change>,
    ) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            module: module.map(str::to_owned),
            sides: None,
            changes,
            causes: Vec::new(),
            has_own_changes: true,
            definition: None,
        }
    }

    /// Returns an entry for a name that was added, removed, renamed or renumbered as a whole.
    pub(super) fn whole(
        name: &str,
        kind: EntryKind,
        module: Option<&str>,
        change: ChangeKind,
    ) -> Self {
        Self::new(name, kind, module, vec![Change::of_type(change)])
    }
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
