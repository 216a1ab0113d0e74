//! The contents of a lock file, and which of a kernel's definitions it covers.

use std::borrow::Cow;

use kcompat_btf::{Kind, layout::Member};
use kcompat_kernel::lookup::{Definition, ItemKind};
use kcompat_report::Location;

use super::version1;
use crate::type_diff;

/// The version of the format that is written.
pub(super) const VERSION: u32 = 2;

/// A parsed lock file.
#[derive(Debug)]
pub struct Lock {
    /// The file's path, as the user gave it.
    pub name: String,
    pub(super) version: u32,
    /// The number of named members that the lock descends through, if it has a limit.
    pub depth: Option<usize>,
    pub pins: Vec<Pin>,
}

/// A pinned name, with each layout that is accepted for it.
#[derive(Debug)]
pub struct Pin {
    pub name: String,
    pub kind: ItemKind,
    /// Never empty.
    pub layouts: Vec<PinnedLayout>,
}

#[derive(Debug)]
pub struct PinnedLayout {
    pub member: Member,
    /// The modules that defined the layout; empty if vmlinux did.
    pub modules: Vec<String>,
    /// The numbers of the sets that the layout is in. A set is the definitions that one pinned kernel
    /// had, and a kernel must have all of one set. Empty if no pinned kernel had more than one.
    pub sets: Vec<usize>,
    /// The layout's heading in the file.
    pub location: Location,
}

impl Lock {
    /// Reduces a kernel's `member` to the facts that a lock of this version holds.
    pub(super) fn comparable<'a>(&self, member: &'a Member) -> Cow<'a, Member> {
        match self.version {
            1 => Cow::Owned(version1::reduce(member)),
            _ => Cow::Borrowed(member),
        }
    }

    /// Returns the definitions to check. Version 1 pins no module's definition beside vmlinux's.
    pub(super) fn covered<'a>(
        &self,
        kind: ItemKind,
        definitions: &'a [Definition],
    ) -> Vec<&'a Definition> {
        let mut covered = pinnable(kind, definitions);
        if self.version == 1 && covered.iter().any(is_in_vmlinux) {
            covered.retain(is_in_vmlinux);
        }
        covered
    }
}

/// Returns the definitions that a lock pins. If vmlinux defines the name, a module's definition is
/// included only if it is a version of the same type, as in a vendor's module.
pub(super) fn pinnable(kind: ItemKind, definitions: &[Definition]) -> Vec<&Definition> {
    let stock = || definitions.iter().filter(is_in_vmlinux);
    let is_version = |definition: &Definition| match kind {
        ItemKind::Member => true,
        ItemKind::Named(Kind::Function) | ItemKind::Constant => false,
        _ => stock()
            .any(|stock| type_diff::are_related(&stock.member.shape, &definition.member.shape)),
    };
    (definitions.iter())
        .filter(|found| is_in_vmlinux(found) || stock().next().is_none() || is_version(found))
        .collect()
}

fn is_in_vmlinux(definition: &&Definition) -> bool {
    definition.modules.is_empty()
}

impl Pin {
    /// Returns the kind and the name, such as `struct file`.
    pub(super) fn title(&self) -> String {
        format!("{} {}", self.kind.word(), self.name)
    }
}
