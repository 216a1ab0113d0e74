//! Zero-copy access to the BTF file format: the header, the type records and the string table.
//! See `Documentation/bpf/btf.rst` in the kernel.

use std::ops::Range;

use anyhow::{Context as _, Result, ensure};

use crate::{
    blob::Blob,
    record::{Record, word},
};

pub(crate) const MIN_HEADER_LEN: usize = 24;
/// Twice as many types as a kernel accepts in its own BTF.
const MAX_TYPES: usize = 1 << 21;

/// Whether `start` is the start of a BTF file, in either byte order.
pub fn has_magic(start: &[u8]) -> bool {
    matches!(start, [0x9f, 0xeb, ..] | [0xeb, 0x9f, ..])
}

/// The byte order of a BTF file, and the positions of its sections.
#[derive(Clone, Debug)]
pub struct Header {
    pub big_endian: bool,
    types: Range<usize>,
    strings: Range<usize>,
    split: bool,
}

impl Header {
    /// Reads the header of `file`, and checks that the sections are all there.
    pub fn parse(file: &[u8]) -> Result<Self> {
        Self::read(file.len(), |range| &file[range])
    }

    /// Like [`Self::parse`], but reads only the bytes of `file` that it needs.
    pub fn of(file: &Blob) -> Result<Self> {
        Self::read(file.len(), |range| file.part(range))
    }

    fn read<'a>(len: usize, part: impl Fn(Range<usize>) -> &'a [u8]) -> Result<Self> {
        let file = part(0..len.min(MIN_HEADER_LEN));
        ensure!(has_magic(file), "not BTF: the magic number is wrong");
        ensure!(
            file.len() >= MIN_HEADER_LEN,
            "the BTF is cut short inside its header; fetch or copy the file again"
        );
        ensure!(file[2] == 1, "BTF version {} is not supported", file[2]);
        ensure!(file[3] == 0, "the BTF has flags that kcompat does not know");
        let big_endian = file[0] == 0xeb;
        let field = |at| u64::from(word(file, at, big_endian));
        let header_len = field(4);
        ensure!(
            header_len >= MIN_HEADER_LEN as u64,
            "the BTF is damaged: its header claims to be {header_len} bytes long"
        );
        let section = |at| header_len + field(at)..header_len + field(at) + field(at + 4);
        let (types, strings) = (section(8), section(16));
        let needed = types.end.max(strings.end);
        ensure!(
            needed <= len as u64,
            "the BTF is cut short: it has {len} of {needed} bytes; fetch or copy the file again"
        );
        let narrow = |range: Range<u64>| range.start as usize..range.end as usize;
        let (types, strings) = (narrow(types), narrow(strings));
        let is_nul = |at: usize| part(at..at + 1) == [0];
        ensure!(
            strings.is_empty() || is_nul(strings.end - 1),
            "the BTF is damaged: its last string has no end"
        );
        Ok(Self {
            big_endian,
            // Offset 0 is the empty string, and a module's offsets continue vmlinux's.
            split: strings.is_empty() || !is_nul(strings.start),
            types,
            strings,
        })
    }

    /// Whether this is split BTF, which has meaning only on top of a base.
    pub fn is_split(&self) -> bool {
        self.split
    }

    /// Returns the offset at which the last section ends.
    pub fn file_len(&self) -> usize {
        self.types.end.max(self.strings.end)
    }
}

/// A BTF file whose records are known to lie inside it.
#[derive(Debug)]
pub(crate) struct Section {
    pub header: Header,
    pub bytes: Blob,
    pub strings: Blob,
    /// The offset of each record and the end of the last, as little-endian 32-bit words.
    pub bounds: Blob,
}

impl Section {
    /// Finds the records. Also returns the greatest offset of a type's name, if there is a type.
    pub fn scan(bytes: Blob) -> Result<(Self, Option<u32>)> {
        let (header, file) = (Header::of(&bytes)?, &*bytes);
        let (mut at, end) = (header.types.start, header.types.end);
        ensure!(u32::try_from(end).is_ok(), "the BTF is larger than 4 GiB");
        let mut bounds = Vec::with_capacity(MAX_TYPES.min(header.types.len() / 16));
        let mut last_name = None;
        while at < end {
            ensure!(
                bounds.len() < MAX_TYPES,
                "the BTF has more than {MAX_TYPES} types"
            );
            bounds.push((at as u32).to_le_bytes());
            let record = Record {
                bytes: &file[at..],
                big_endian: header.big_endian,
            };
            last_name = last_name.max(Some(record.name_offset()));
            at += 4 * record.word_count()?;
        }
        ensure!(at == end, "the BTF is damaged: its last type is incomplete");
        bounds.push((end as u32).to_le_bytes());
        let section = Self::with_bounds(bytes, bounds.into_flattened().into())?;
        Ok((section, last_name))
    }

    /// Takes the `bounds` that an earlier scan of `bytes` found.
    pub fn with_bounds(bytes: Blob, bounds: Blob) -> Result<Self> {
        let header = Header::of(&bytes)?;
        let strings = bytes.slice(header.strings.start, header.strings.len());
        Ok(Self {
            strings: strings.context("the BTF is cut short")?,
            header,
            bytes,
            bounds,
        })
    }

    pub fn len(&self) -> usize {
        self.bounds.len() / 4 - 1
    }

    #[inline]
    pub fn record(&self, index: usize) -> Option<Record<'_>> {
        let [start, end] = self.bounds.part(4 * index..4 * index + 8).as_chunks().0 else {
            return None;
        };
        Some(Record {
            bytes: self.bytes.part(between(*start, *end)),
            big_endian: self.header.big_endian,
        })
    }

    /// Returns every record. This reads the whole file, even if the caller stops early.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let (file, big_endian): (&[u8], _) = (&self.bytes, self.header.big_endian);
        let bounds = self.bounds.as_chunks().0.array_windows();
        bounds.map(move |&[start, end]| Record {
            bytes: file.get(between(start, end)).unwrap_or_default(),
            big_endian,
        })
    }
}

fn between(start: [u8; 4], end: [u8; 4]) -> Range<usize> {
    u32::from_le_bytes(start) as usize..u32::from_le_bytes(end) as usize
}

/// The string table of a file, preceded by that of its base if the file is split BTF.
#[derive(Clone, Copy)]
pub(crate) struct Strings<'a> {
    pub base: Option<&'a Blob>,
    pub own: &'a Blob,
}

impl<'a> Strings<'a> {
    /// Returns the table that holds `offset`, and the position within it.
    #[inline]
    fn locate(self, offset: u32) -> (&'a Blob, usize) {
        match (offset as usize, self.base) {
            (offset, None) => (self.own, offset),
            (offset, Some(base)) if offset < base.len() => (base, offset),
            (offset, Some(base)) => (self.own, offset - base.len()),
        }
    }

    /// Returns the string at `offset`, without its NUL.
    #[inline]
    pub fn get(self, offset: u32) -> Option<&'a [u8]> {
        if offset == 0 {
            return Some(&[]);
        }
        let (table, at) = self.locate(offset);
        table.until(at, 0)
    }

    /// Whether the string at `offset` is `text`.
    #[inline]
    pub fn is(self, offset: u32, text: &[u8]) -> bool {
        let (table, at) = self.locate(offset);
        matches!(table.part(at..at + text.len() + 1), [found @ .., 0] if found == text)
    }

    /// Whether a string starts at `offset`.
    pub fn is_start(self, offset: u32) -> bool {
        let (table, at) = self.locate(offset);
        at < table.len() && (at == 0 || table.part(at - 1..at) == [0])
    }
}
