//! Tar archives, Arch's packages among them.

use std::io::{self, Read};

use ::tar::EntryType;
use anyhow::{Context as _, Result, ensure};

use super::{Limit, members::Members};
use crate::source::{
    names::{self, tidy},
    part::Part,
};

const DAMAGED: &str = "the tar archive is cut short or damaged";
/// The most that an entry's headers may take. A long name is read into memory whole.
const MAX_HEADER_BYTES: u64 = 1 << 20;

pub fn has_magic(start: &[u8]) -> bool {
    start.get(257..262) == Some(b"ustar")
}

/// Unpacks the regular files whose paths `wanted` accepts. No path is ever written to.
pub fn unpack(
    input: &mut dyn Read,
    depth: usize,
    wanted: impl Fn(&str) -> bool,
) -> Result<Vec<Part>> {
    let mut members = Members::new(depth);
    for_each_entry(input, |path, entry| {
        members.count()?;
        match entry {
            _ if !wanted(path) => Ok(()),
            Entry::File(file, len) => {
                let bytes = Limit::for_name(names::base(path)).read(file, Some(len))?;
                members.add(path.to_owned(), bytes)
            }
            Entry::HardLink(target) => members.link(path.to_owned(), tidy(&target).to_owned()),
            Entry::Symlink(target) => members.symlink(path, &target),
            Entry::Other => Ok(()),
        }
    })?;
    members.finish()
}

pub enum Entry<'a> {
    /// Its contents, and their length.
    File(&'a mut dyn Read, u64),
    HardLink(String),
    Symlink(String),
    Other,
}

/// Hands each entry to `found`, with its path.
pub fn for_each_entry(
    input: &mut dyn Read,
    mut found: impl FnMut(&str, Entry<'_>) -> Result<()>,
) -> Result<()> {
    let allowance = std::cell::Cell::new(MAX_HEADER_BYTES);
    let mut archive = ::tar::Archive::new(Allowed(input, &allowance));
    for entry in archive.entries().context(DAMAGED)? {
        let mut entry = entry.context(DAMAGED)?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let path = tidy(&path);
        let (len, kind) = (entry.size(), entry.header().entry_type());
        let target =
            String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
        let sparse_len = pax_sparse_len(&mut entry).context(DAMAGED)?;
        (Limit::FILE.check(sparse_len.unwrap_or(len))).with_context(|| path.to_owned())?;
        ensure!(
            sparse_len.is_none() || !names::promises_kernel(names::base(path)),
            "{path}: it is stored as a sparse file in the pax format; make the archive without --sparse"
        );
        allowance.set(len + MAX_HEADER_BYTES);

        let mut content = (&mut entry).take(len);
        let what = match kind {
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                Entry::File(&mut content, len)
            }
            EntryType::Link => Entry::HardLink(target),
            EntryType::Symlink => Entry::Symlink(target),
            _ => Entry::Other,
        };
        found(path, what).with_context(|| path.to_owned())?;
        io::copy(&mut content, &mut io::sink()).with_context(|| path.to_owned())?;
        ensure!(content.limit() == 0, "{DAMAGED}: {path} is incomplete");
    }
    // The reader stops after the first of the two empty blocks that end an archive. Reading on
    // finds an archive that was cut between members, and has a decompressor check its checksum.
    allowance.set(32 << 20);
    let rest = io::copy(&mut archive.into_inner(), &mut io::sink())?;
    ensure!(rest > 0, "{DAMAGED}: it has no end marker");
    Ok(())
}

/// The real length of a file whose holes pax headers describe. The tar crate fills only GNU's.
fn pax_sparse_len(entry: &mut ::tar::Entry<'_, impl Read>) -> io::Result<Option<u64>> {
    if !entry.header().entry_type().is_file() {
        return Ok(None);
    }
    let mut headers = entry.pax_extensions()?.into_iter().flatten().flatten();
    let size =
        headers.find(|one| matches!(one.key(), Ok("GNU.sparse.realsize" | "GNU.sparse.size")));
    Ok(size.and_then(|size| size.value().ok()?.parse().ok()))
}

/// A reader that ends once its allowance is used up.
struct Allowed<'a>(&'a mut dyn Read, &'a std::cell::Cell<u64>);

impl Read for Allowed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.0.take(self.1.get()).read(buffer)?;
        self.1.set(self.1.get() - len as u64);
        Ok(len)
    }
}
