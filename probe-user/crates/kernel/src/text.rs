//! Text evidence, as editors and other systems save it.

use anyhow::{Context as _, Result, bail, ensure};
use kcompat_btf::{
    blob::Blob,
    index::{self, Index},
};
use memchr::memmem;

const BOM: &str = "\u{feff}";

/// Returns a reader of `input` as UTF-8 without a byte-order mark.
pub fn reader(input: impl std::io::Read) -> impl std::io::Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input)
}

/// Returns the text of a small file.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let mut decoded = Vec::new();
    std::io::copy(&mut reader(bytes), &mut decoded)?;
    as_str(&decoded).map(str::to_owned)
}

pub(crate) fn as_str(bytes: &[u8]) -> Result<&str> {
    let text = str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'));
    let text = text.context("it is not UTF-8 text; save it again with `cat`")?;
    Ok(text.strip_prefix(BOM).unwrap_or(text))
}

/// Hands `accept` each line that is not blank, trimmed. It is an error if it refuses one, or if
/// there is none: evidence that is silently incomplete would give wrong verdicts.
pub(super) fn for_each_line<'a>(
    text: &'a str,
    expected: &str,
    mut accept: impl FnMut(&'a str) -> bool,
) -> Result<()> {
    let mut any = false;
    for (index, line) in text.lines().map(str::trim).enumerate() {
        if !line.is_empty() && !accept(line) {
            let shown: String = line.chars().take(60).collect();
            bail!(
                "line {}: expected {expected}, found {shown:?}; save the file again",
                index + 1
            );
        }
        any |= !line.is_empty();
    }
    ensure!(
        any,
        "it is empty; save it again as root with `cat`, or remove it"
    );
    Ok(())
}

/// The lines of a file, which stays where it is mapped. Each is given trimmed.
#[derive(Debug)]
pub(super) struct Lines {
    bytes: Blob,
    /// The part of a line that it is looked up by.
    key: fn(&[u8]) -> &[u8],
    index: Index,
}

impl Lines {
    pub fn new(bytes: Blob, key: fn(&[u8]) -> &[u8]) -> Self {
        let start = if bytes.starts_with(BOM.as_bytes()) {
            BOM.len()
        } else {
            0
        };
        Self {
            bytes: bytes.slice(start, bytes.len() - start).unwrap_or(bytes),
            key,
            index: Index::after(8),
        }
    }

    /// For lines that the cache has a table of.
    pub fn indexed_by(self, table: Option<Blob>) -> Self {
        Self {
            index: table.map_or(self.index, Index::with),
            ..self
        }
    }

    fn line_at(&self, start: usize) -> &[u8] {
        let rest = self.bytes.get(start..).unwrap_or_default();
        &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())]
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        index::lines(&self.bytes).filter_map(|(line, _)| as_text(line))
    }

    /// Those that hold `needle`, each once.
    pub fn holding<'a>(&'a self, needle: &str) -> impl Iterator<Item = &'a str> {
        let (finder, mut searched) = (memmem::Finder::new(needle), 0);
        let lines = std::iter::from_fn(move || {
            let at = searched + finder.find(self.bytes.get(searched..)?)?;
            let start = memchr::memrchr(b'\n', &self.bytes[..at]).map_or(0, |newline| newline + 1);
            let line = self.line_at(start);
            searched = start + line.len() + 1;
            Some(line)
        });
        lines.filter_map(as_text)
    }

    /// Those whose key is `key`, and perhaps others.
    pub fn keyed<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a str> {
        let all = || {
            index::lines(&self.bytes)
                .map(|(line, start)| ((self.key)(line.trim_ascii()), start as u32))
        };
        let indexed = (u32::try_from(self.bytes.len()).is_ok())
            .then(|| self.index.candidates(key.as_bytes(), all))
            .flatten();
        let scanned = indexed.is_none().then(|| self.holding(key));
        let indexed = indexed
            .into_iter()
            .flatten()
            .filter_map(|start| as_text(self.line_at(start as usize)));
        indexed.chain(scanned.into_iter().flatten())
    }

    /// The search is from the end, where lists have their modules.
    pub fn has(&self, needle: &str) -> bool {
        let last = &self.bytes[self.bytes.len().saturating_sub(1 << 20)..];
        [last, &self.bytes]
            .iter()
            .any(|part| memmem::find(part, needle.as_bytes()).is_some())
    }
}

fn as_text(line: &[u8]) -> Option<&str> {
    str::from_utf8(line).ok().map(str::trim)
}
