//! The lock file: layouts that a team depends on. `docs/formats.md` describes its text.

mod read;
mod write;

use std::path::Path;

use anyhow::{Context as _, Result};

pub use self::write::write;
use crate::{
    layout::{Definition, ItemKind, Member},
    program::Location,
};

/// The version of the format.
const VERSION: u32 = 1;

#[derive(Debug)]
pub struct Lock {
    /// Its path, as the user gave it.
    pub name: String,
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
        read::parse(name, crate::kernel::text::decode(bytes)?)
    }
}

/// The definitions that count. A module's own type of a name that vmlinux has is another type.
pub fn pinnable(definitions: &[Definition]) -> impl Iterator<Item = &Member> {
    let is_in_vmlinux = definitions.iter().any(|one| one.modules.is_empty());
    let counted = definitions
        .iter()
        .filter(move |one| one.modules.is_empty() || !is_in_vmlinux);
    counted.map(|one| &one.member)
}
