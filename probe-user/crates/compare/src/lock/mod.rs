//! The lock file: layouts that a team depends on. `docs/layouts.md` describes its text.

mod read;
pub mod verify;
mod version1;
mod write;

use std::{borrow::Cow, path::Path};

use anyhow::{Context as _, Result};
use kcompat_btf::{Kind, layout::Member};
use kcompat_kernel::lookup::{Definition, ItemKind};
use kcompat_report::Location;

pub use self::write::write;
use crate::type_diff;

/// The version of the format that is written.
const VERSION: u32 = 2;

#[derive(Debug)]
pub struct Lock {
    /// Its path, as the user gave it.
    pub name: String,
    version: u32,
    /// How many named members deep it goes, if not all the way.
    pub depth: Option<usize>,
    pub pins: Vec<Pin>,
}

/// One name, and each layout that is accepted for it.
#[derive(Debug)]
pub struct Pin {
    pub name: String,
    pub kind: ItemKind,
    pub layouts: Vec<Layout>,
}

#[derive(Debug)]
pub struct Layout {
    pub member: Member,
    /// The modules that had it; empty if vmlinux did.
    pub modules: Vec<String>,
    /// The sets of definitions that it was found in, by number. A kernel must have all of one set.
    /// It is empty if no pinned kernel had more than one definition of the name.
    pub sets: Vec<usize>,
    /// Its heading in the file.
    pub location: Location,
}

impl Lock {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let read = || Self::parse(&name, &std::fs::read(path)?);
        read().with_context(|| name.clone())
    }

    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        read::parse(name, &kcompat_kernel::text::decode(bytes)?)
    }

    /// A kernel's `member`, with only the facts that a lock of this version holds.
    pub fn comparable<'a>(&self, member: &'a Member) -> Cow<'a, Member> {
        match self.version {
            1 => Cow::Owned(version1::reduce(member)),
            _ => Cow::Borrowed(member),
        }
    }

    /// The definitions that this lock is checked against. Version 1 pinned no module's beside vmlinux's.
    pub fn checked<'a>(
        &self,
        kind: ItemKind,
        definitions: &'a [Definition],
    ) -> Vec<&'a Definition> {
        let mut counted = pinnable(kind, definitions);
        if self.version == 1 && counted.iter().any(|one| one.modules.is_empty()) {
            counted.retain(|one| one.modules.is_empty());
        }
        counted
    }
}

/// The definitions that count. Where vmlinux has the name, a module's counts only if it is a
/// version of the same type, as a vendor's module has, and not an unrelated type of that name.
fn pinnable(kind: ItemKind, definitions: &[Definition]) -> Vec<&Definition> {
    let in_vmlinux = || definitions.iter().filter(|one| one.modules.is_empty());
    let is_version = |one: &Definition| match kind {
        ItemKind::Member => true,
        ItemKind::Named(Kind::Function) | ItemKind::Constant => false,
        _ => {
            in_vmlinux().any(|stock| type_diff::are_related(&stock.member.shape, &one.member.shape))
        }
    };
    let counts = |one: &&Definition| {
        one.modules.is_empty() || in_vmlinux().next().is_none() || is_version(one)
    };
    definitions.iter().filter(counts).collect()
}
