//! Zero-copy access to the BTF file format: the header, the type records and the string table.
//! See `Documentation/bpf/btf.rst` in the kernel.

use std::{ops::Range, sync::OnceLock};

use anyhow::{Result, ensure};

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
        ensure!(has_magic(file), "not BTF: the magic number is wrong");
        ensure!(
            file.len() >= MIN_HEADER_LEN,
            "the BTF is cut short inside its header; fetch or copy the file again"
        );
        ensure!(file[2] == 1, "BTF version {} is not supported", file[2]);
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
            needed <= file.len() as u64,
            "the BTF is cut short: it has {} of {needed} bytes; fetch or copy the file again",
            file.len()
        );
        let narrow = |range: Range<u64>| range.start as usize..range.end as usize;
        let (types, strings) = (narrow(types), narrow(strings));
        let table = &file[strings.clone()];
        ensure!(
            table.last().is_none_or(|&last| last == 0),
            "the BTF is damaged: its last string has no end"
        );
        Ok(Self {
            big_endian,
            types,
            strings,
            // Offset 0 is the empty string, and a module's offsets continue vmlinux's.
            split: table.first() != Some(&0),
        })
    }

    /// Whether this is split BTF, which has meaning only on top of a base.
    pub fn is_split(&self) -> bool {
        self.split
    }

    pub(crate) fn strings<'a>(&self, file: &'a [u8]) -> &'a [u8] {
        &file[self.strings.clone()]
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
    len: usize,
    /// One more than the greatest offset of a type's name.
    pub names_end: usize,
    /// The offset of each record.
    starts: OnceLock<Vec<u32>>,
}

/// Returns the offset of each record, and the greatest offset of a type's name.
fn find_records(
    file: &[u8],
    header: &Header,
    mut visit_name: impl FnMut(u32),
) -> Result<(Vec<u32>, Option<u32>)> {
    let (mut at, end) = (header.types.start, header.types.end);
    ensure!(u32::try_from(end).is_ok(), "the BTF is larger than 4 GiB");
    let (mut starts, mut last_name) = (
        Vec::with_capacity(MAX_TYPES.min(header.types.len() / 16)),
        0,
    );
    while at < end {
        ensure!(
            starts.len() < MAX_TYPES,
            "the BTF has more than {MAX_TYPES} types"
        );
        starts.push(at as u32);
        let record = Record {
            bytes: &file[at..],
            big_endian: header.big_endian,
        };
        visit_name(record.name_offset());
        last_name = record.name_offset().max(last_name);
        at += 4 * record.word_count()?;
    }
    ensure!(at == end, "the BTF is damaged: its last type is incomplete");
    let last_name = starts.first().map(|_| last_name);
    Ok((starts, last_name))
}

impl Section {
    /// Finds the records, and passes each name offset to `visit_name`. Light work there is nearly
    /// free, because the scan is bound by the latency of loading one record after another.
    pub fn scan(bytes: Blob, visit_name: impl FnMut(u32)) -> Result<Self> {
        let header = Header::parse(&bytes)?;
        let (starts, last_name) = find_records(&bytes, &header, visit_name)?;
        Ok(Self {
            header,
            bytes,
            len: starts.len(),
            names_end: last_name.map_or(0, |last| last as usize + 1),
            starts: starts.into(),
        })
    }

    /// Returns a copy that scans for its records again when it needs them.
    pub fn without_indexes(&self) -> Self {
        Self {
            header: self.header.clone(),
            bytes: self.bytes.clone(),
            starts: OnceLock::new(),
            ..*self
        }
    }

    fn starts(&self) -> &[u32] {
        self.starts.get_or_init(|| {
            find_records(&self.bytes, &self.header, drop)
                .unwrap_or_default()
                .0
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn record(&self, index: usize) -> Option<Record<'_>> {
        Some(Record {
            bytes: &self.bytes[*self.starts().get(index)? as usize..],
            big_endian: self.header.big_endian,
        })
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let (file, big_endian): (&[u8], _) = (&self.bytes, self.header.big_endian);
        self.starts().iter().map(move |&start| Record {
            bytes: &file[start as usize..],
            big_endian,
        })
    }

    pub fn strings(&self) -> &[u8] {
        self.header.strings(&self.bytes)
    }
}

/// The string table of a file, preceded by that of its base if the file is split BTF.
#[derive(Clone, Copy)]
pub(crate) struct Strings<'a> {
    pub base: &'a [u8],
    pub own: &'a [u8],
}

impl<'a> Strings<'a> {
    /// Returns the table that holds `offset`, and the position within it.
    #[inline]
    fn locate(self, offset: u32) -> (&'a [u8], usize) {
        match (offset as usize).checked_sub(self.base.len()) {
            Some(at) => (self.own, at),
            None => (self.base, offset as usize),
        }
    }

    /// Returns the bytes from `offset` to the end of its table.
    #[inline]
    pub fn tail(self, offset: u32) -> Option<&'a [u8]> {
        let (table, at) = self.locate(offset);
        table.get(at..)
    }

    /// Returns the string at `offset`, without its NUL.
    pub fn get(self, offset: u32) -> Option<&'a [u8]> {
        let tail = self.tail(offset)?;
        Some(&tail[..memchr::memchr(0, tail)?])
    }

    /// Whether a string starts at `offset`.
    pub fn is_start(self, offset: u32) -> bool {
        let (table, at) = self.locate(offset);
        at < table.len() && (at == 0 || table[at - 1] == 0)
    }
}
