//! Walks tar archives, which include Arch's packages.

use std::{
    cell::Cell,
    io::{self, Read},
};

use ::tar::EntryType;
use anyhow::{Context as _, Result, ensure};

use super::{
    entry::{Entry, Select, Visit, check_entry_count},
    limit::Limit,
    path::relative,
};

const DAMAGED: &str = "the tar archive is cut short or damaged";
/// The limit on one entry's headers, since the tar crate reads a long name into memory whole.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_TRAILER_BYTES: u64 = 32 << 20;

pub fn has_magic(start: &[u8]) -> bool {
    start.get(257..262) == Some(b"ustar")
}

/// Visits the selected files and links.
pub fn walk(input: &mut dyn Read, select: Select<'_>, visit: Visit<'_>) -> Result<()> {
    let budget = Cell::new(MAX_HEADER_BYTES);
    let mut archive = ::tar::Archive::new(Budgeted {
        input,
        budget: &budget,
    });
    for (count, member) in (1..).zip(archive.entries().context(DAMAGED)?) {
        let mut member = member.context(DAMAGED)?;
        check_entry_count(count)?;
        let path = relative(&String::from_utf8_lossy(&member.path_bytes())).to_owned();
        let in_member = || path.clone();
        let (len, kind) = (member.size(), member.header().entry_type());
        let target = member.link_name_bytes().unwrap_or_default();
        let target = String::from_utf8_lossy(&target).into_owned();
        let sparse_len = pax_sparse_len(&mut member).context(DAMAGED)?;
        Limit::FILE
            .check(sparse_len.unwrap_or(len))
            .with_context(in_member)?;
        budget.set(len.saturating_add(MAX_HEADER_BYTES));

        let mut content = member.take(len);
        let entry = match (select(&path), kind) {
            (Some(_), _) if sparse_len.is_some() => Some(Entry::SparseFile),
            (Some(limit), EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse) => {
                Some(Entry::File(
                    limit
                        .read(&mut content, Some(len))
                        .with_context(in_member)?,
                ))
            }
            (Some(_), EntryType::Link) => Some(Entry::HardLink(relative(&target).to_owned())),
            (Some(_), EntryType::Symlink) => Some(Entry::Symlink(target)),
            _ => None,
        };
        io::copy(&mut content, &mut io::sink()).with_context(in_member)?;
        ensure!(content.limit() == 0, "{DAMAGED}: {path} is incomplete");
        if let Some(entry) = entry {
            visit(&path, entry).with_context(in_member)?;
        }
    }
    // The tar crate stops after the first of the two empty blocks that end an archive. Reading on
    // detects an archive that was cut between members, and makes a decompressor verify its checksum.
    budget.set(MAX_TRAILER_BYTES);
    let trailer_len = io::copy(&mut archive.into_inner(), &mut io::sink())?;
    ensure!(trailer_len > 0, "{DAMAGED}: it has no end marker");
    Ok(())
}

/// Returns the real length of a sparse file, if pax headers describe its holes.
fn pax_sparse_len(member: &mut ::tar::Entry<'_, impl Read>) -> io::Result<Option<u64>> {
    if !member.header().entry_type().is_file() {
        return Ok(None);
    }
    let mut headers = member.pax_extensions()?.into_iter().flatten().flatten();
    let size = headers
        .find(|header| matches!(header.key(), Ok("GNU.sparse.realsize" | "GNU.sparse.size")));
    Ok(size.and_then(|size| size.value().ok()?.parse().ok()))
}

/// Like [`io::Take`], with a limit that can be changed while the tar crate owns the reader.
struct Budgeted<'a> {
    input: &'a mut dyn Read,
    budget: &'a Cell<u64>,
}

impl Read for Budgeted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.input.take(self.budget.get()).read(buffer)?;
        self.budget.set(self.budget.get() - len as u64);
        Ok(len)
    }
}
