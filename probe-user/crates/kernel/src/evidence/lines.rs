//! Checks and searches the lines of an evidence file in place.

use std::{
    slice,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use anyhow::{Result, bail, ensure};
use kcompat_btf::{
    blob::Blob,
    index::{Table, TableBuilder},
};
use memchr::memmem;

use crate::{cache::Cache, text, threads};

/// After this many lookups, building an index is cheaper than scanning again.
const MAX_SCANS: usize = 8;

/// Checks that there is a line that is not blank, and that `is_valid` accepts each such line,
/// trimmed. Evidence that is silently incomplete would give wrong verdicts.
pub fn validate<'a>(
    bytes: &'a [u8],
    expected: &str,
    mut is_valid: impl FnMut(&'a str) -> bool,
) -> Result<()> {
    let text = text::as_str(bytes)?;
    ensure!(
        !text.trim().is_empty(),
        "it is empty; save it again as root with `cat`, or remove it"
    );
    for (number, (line, start)) in (1..).zip(with_offsets(bytes)) {
        let line = text[start..start + line.len()].trim();
        if !line.is_empty() && !is_valid(line) {
            let start: String = line.chars().take(60).collect();
            bail!("line {number}: expected {expected}, found {start:?}; save the file again");
        }
    }
    Ok(())
}

/// Returns each line of `text` with its offset.
pub fn with_offsets(text: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    let mut next = 0;
    memchr::memchr_iter(b'\n', text)
        .chain([text.len()])
        .map(move |end| {
            let start = std::mem::replace(&mut next, end + 1);
            (&text[start..end], start)
        })
}

/// Indexes each line of `text` by the part that `key` returns of it, trimmed.
pub fn index_by(text: &[u8], key: impl Fn(&[u8]) -> &[u8]) -> Vec<u8> {
    let mut table = TableBuilder::default();
    for (line, start) in with_offsets(text) {
        table.add(key(line.trim_ascii()), start as u32);
    }
    table.finish()
}

/// How one kind of file is checked and indexed.
#[derive(Clone, Copy, Debug)]
pub struct Syntax {
    /// Tells its index from another kind's, in the cache.
    pub name: &'static str,
    pub check: fn(&[u8]) -> Result<()>,
    pub index: fn(&[u8]) -> Vec<u8>,
}

/// The lines of a file, which are returned trimmed.
#[derive(Debug)]
pub struct Lines {
    bytes: Blob,
    index: fn(&[u8]) -> Vec<u8>,
    /// The number of lookups so far.
    lookups: AtomicUsize,
    table: OnceLock<Table>,
}

impl Lines {
    /// Checks `bytes`, unless the cache has their index, which is stored only after that check.
    pub fn open(bytes: Blob, syntax: Syntax, cache: &Cache) -> Result<Self> {
        ensure!(
            u32::try_from(bytes.len()).is_ok(),
            "it is larger than 4 GiB"
        );
        let source = bytes.clone();
        let make = move || {
            let index = || Ok(Some((syntax.index)(&source)));
            let check = || (syntax.check)(&source).map(|()| None);
            let steps: [&(dyn Fn() -> Result<_> + Sync); 2] = [&index, &check];
            let results = threads::map(&steps, |step| step()).into_iter();
            Ok(results
                .collect::<Result<Vec<_>>>()?
                .swap_remove(0)
                .unwrap_or_default())
        };
        let table = match cache.derive(syntax.name, slice::from_ref(&bytes), make) {
            Some(stored) => Table::new(stored?).into(),
            None => (syntax.check)(&bytes).map(|()| OnceLock::new())?,
        };
        Ok(Self {
            bytes,
            index: syntax.index,
            lookups: AtomicUsize::new(0),
            table,
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        with_offsets(&self.bytes).filter_map(|(line, _)| trimmed(line))
    }

    /// Returns the first of the [candidates](Self::candidates) for `key` that `is_first` accepts,
    /// and all lines that follow it.
    pub fn starting_at<F: Fn(&str) -> bool>(
        &self,
        key: &str,
        is_first: F,
    ) -> impl Iterator<Item = &str> + use<'_, F> {
        let mut starts = self.candidate_starts(key);
        let first = starts.find(|&start| trimmed(self.line_at(start)).is_some_and(&is_first));
        let next = |&start: &usize| {
            Some(start + self.line_at(start).len() + 1).filter(|&next| next < self.bytes.len())
        };
        std::iter::successors(first, next).filter_map(|start| trimmed(self.line_at(start)))
    }

    /// Returns each line that contains `needle`, once.
    pub fn containing<'a>(&'a self, needle: &str) -> impl Iterator<Item = &'a str> {
        (self.starts_containing(needle)).filter_map(|start| trimmed(self.line_at(start)))
    }

    /// Returns the lines whose key is `key`, and perhaps others.
    pub fn candidates<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a str> {
        (self.candidate_starts(key)).filter_map(|start| trimmed(self.line_at(start)))
    }

    fn starts_containing(&self, needle: &str) -> impl Iterator<Item = usize> {
        let (finder, mut searched) = (memmem::Finder::new(needle), 0);
        let text: &[u8] = &self.bytes;
        std::iter::from_fn(move || {
            let at = searched + finder.find(text.get(searched..)?)?;
            let start = memchr::memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1);
            searched = start + self.line_at(start).len() + 1;
            Some(start)
        })
    }

    fn candidate_starts(&self, key: &str) -> impl Iterator<Item = usize> {
        let is_indexed =
            self.table.get().is_some() || self.lookups.fetch_add(1, Relaxed) >= MAX_SCANS;
        let build = || Table::new((self.index)(&self.bytes));
        let indexed = is_indexed.then(|| self.table.get_or_init(build).candidates(key.as_bytes()));
        let scanned = (!is_indexed).then(|| self.starts_containing(key));
        let indexed = indexed.into_iter().flatten().map(|start| start as usize);
        indexed.chain(scanned.into_iter().flatten())
    }

    fn line_at(&self, start: usize) -> &[u8] {
        (self.bytes.until(start, b'\n')).unwrap_or_else(|| self.bytes.part(start..usize::MAX))
    }
}

fn trimmed(line: &[u8]) -> Option<&str> {
    str::from_utf8(line).ok().map(str::trim)
}
