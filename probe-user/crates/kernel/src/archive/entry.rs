//! The interface between the archive walkers and their callers.

use anyhow::{Result, ensure};

use super::limit::Limit;

/// A root file system with a desktop has a third as many entries.
const MAX_ENTRIES: usize = 1 << 20;

/// A selected member of an archive.
pub enum Entry {
    File(Vec<u8>),
    /// A file whose holes are described by pax headers. The tar crate fills only GNU's holes.
    SparseFile,
    /// A hard link, with the path of its target in the archive.
    HardLink(String),
    /// A symbolic link, with its target as written.
    Symlink(String),
}

/// Given a member's path, returns the size limit to read it with, or `None` to skip the member.
pub type Select<'a> = &'a dyn Fn(&str) -> Option<Limit>;

/// Receives the path and the contents of each selected member.
pub type Visit<'a> = &'a mut dyn FnMut(&str, Entry) -> Result<()>;

pub fn check_entry_count(count: usize) -> Result<()> {
    ensure!(
        count <= MAX_ENTRIES,
        "it has more than {MAX_ENTRIES} entries, the limit for one archive"
    );
    Ok(())
}
