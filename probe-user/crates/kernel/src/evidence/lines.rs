//! Checks and searches the lines of an evidence file in place.

use anyhow::{Result, bail, ensure};
use kcompat_btf::{
    blob::Blob,
    index::{self, Index},
};
use memchr::memmem;

use crate::text;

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
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if !line.is_empty() && !is_valid(line) {
            let start: String = line.chars().take(60).collect();
            bail!("line {number}: expected {expected}, found {start:?}; save the file again");
        }
    }
    Ok(())
}

/// The lines of a file, which are returned trimmed.
#[derive(Debug)]
pub struct Lines {
    bytes: Blob,
    /// Returns the part of a line that it is looked up by.
    key: fn(&[u8]) -> &[u8],
    index: Index,
}

impl Lines {
    pub fn new(bytes: Blob, key: fn(&[u8]) -> &[u8]) -> Self {
        Self {
            bytes,
            key,
            index: Index::after(MAX_SCANS),
        }
    }

    /// Takes the index that the cache has for `bytes`.
    pub fn with_index(bytes: Blob, key: fn(&[u8]) -> &[u8], index: Blob) -> Self {
        Self {
            bytes,
            key,
            index: Index::with(index),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        index::lines(&self.bytes).filter_map(|(line, _)| trimmed(line))
    }

    /// Returns `line`, which is one of these lines, and all that follow it.
    pub fn starting_at(&self, line: &str) -> impl Iterator<Item = &str> + use<'_> {
        let start = line
            .as_ptr()
            .addr()
            .wrapping_sub(self.bytes.as_ptr().addr());
        let rest = self.bytes.get(start..).unwrap_or_default();
        index::lines(rest).filter_map(|(line, _)| trimmed(line))
    }

    /// Returns each line that contains `needle`, once.
    pub fn containing<'a>(&'a self, needle: &str) -> impl Iterator<Item = &'a str> {
        let (finder, mut searched) = (memmem::Finder::new(needle), 0);
        let lines = std::iter::from_fn(move || {
            let at = searched + finder.find(self.bytes.get(searched..)?)?;
            let start = memchr::memrchr(b'\n', &self.bytes[..at]).map_or(0, |newline| newline + 1);
            let line = self.line_at(start);
            searched = start + line.len() + 1;
            Some(line)
        });
        lines.filter_map(trimmed)
    }

    /// Returns the lines whose key is `key`, and perhaps others.
    pub fn candidates<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a str> {
        let keys = || {
            index::lines(&self.bytes)
                .map(|(line, start)| ((self.key)(line.trim_ascii()), start as u32))
        };
        let is_indexable = u32::try_from(self.bytes.len()).is_ok();
        let starts = is_indexable
            .then(|| self.index.candidates(key.as_bytes(), keys))
            .flatten();
        let scanned = starts.is_none().then(|| self.containing(key));
        let indexed = starts
            .into_iter()
            .flatten()
            .filter_map(|start| trimmed(self.line_at(start as usize)));
        indexed.chain(scanned.into_iter().flatten())
    }

    /// Whether any line contains `needle`. The end, where lists have their modules, is searched first.
    pub fn contains(&self, needle: &str) -> bool {
        let end = &self.bytes[self.bytes.len().saturating_sub(1 << 20)..];
        [end, &self.bytes]
            .iter()
            .any(|haystack| memmem::find(haystack, needle.as_bytes()).is_some())
    }

    fn line_at(&self, start: usize) -> &[u8] {
        let rest = self.bytes.get(start..).unwrap_or_default();
        &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())]
    }
}

fn trimmed(line: &[u8]) -> Option<&str> {
    str::from_utf8(line).ok().map(str::trim)
}
