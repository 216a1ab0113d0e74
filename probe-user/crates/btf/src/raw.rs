//! The BTF file format, as far as it is needed without decoding: the header, where each record
//! starts, and the strings. See `Documentation/bpf/btf.rst` in the kernel.

use std::{ops::Range, sync::OnceLock};

use anyhow::{Result, bail, ensure};

use crate::blob::Blob;

pub(super) const MIN_HEADER_LEN: usize = 24;
/// Twice what a kernel accepts of its own BTF.
const MAX_TYPES: usize = 1 << 21;

/// The numbers of the kinds of record.
pub(super) mod kind {
    pub const INT: u32 = 1;
    pub const PTR: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const STRUCT: u32 = 4;
    pub const UNION: u32 = 5;
    pub const ENUM: u32 = 6;
    pub const FWD: u32 = 7;
    pub const TYPEDEF: u32 = 8;
    pub const VOLATILE: u32 = 9;
    pub const CONST: u32 = 10;
    pub const RESTRICT: u32 = 11;
    pub const FUNC: u32 = 12;
    pub const FUNC_PROTO: u32 = 13;
    pub const VAR: u32 = 14;
    pub const DATASEC: u32 = 15;
    pub const FLOAT: u32 = 16;
    pub const DECL_TAG: u32 = 17;
    pub const TYPE_TAG: u32 = 18;
    pub const ENUM64: u32 = 19;
}

/// Whether `start` is the start of a BTF file, in either byte order.
pub fn has_magic(start: &[u8]) -> bool {
    matches!(start, [0x9f, 0xeb, ..] | [0xeb, 0x9f, ..])
}

/// Where a BTF file's sections are.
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
            // Offset 0 is the empty string, and a module's offsets go on from vmlinux's.
            split: table.first() != Some(&0),
        })
    }

    /// Whether this is a module's BTF, which makes sense only on top of a vmlinux's.
    pub fn is_split(&self) -> bool {
        self.split
    }

    pub(super) fn strings<'a>(&self, file: &'a [u8]) -> &'a [u8] {
        &file[self.strings.clone()]
    }

    /// Where the last section ends.
    pub fn file_len(&self) -> usize {
        self.types.end.max(self.strings.end)
    }
}

fn word(file: &[u8], at: usize, big_endian: bool) -> u32 {
    let bytes = file.get(at..).and_then(|rest| rest.first_chunk()).copied();
    match (bytes.unwrap_or_default(), big_endian) {
        (bytes, true) => u32::from_be_bytes(bytes),
        (bytes, false) => u32::from_le_bytes(bytes),
    }
}

/// One BTF file whose records have been found and are known to lie inside it.
#[derive(Debug)]
pub(super) struct Section {
    pub header: Header,
    pub bytes: Blob,
    len: usize,
    /// One more than the greatest offset of a type's name.
    pub names_end: usize,
    starts: OnceLock<Vec<u32>>,
}

/// Where each record starts, and the greatest offset of a type's name.
fn find_records(
    file: &[u8],
    header: &Header,
    mut see_name: impl FnMut(u32),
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
        see_name(record.name_offset());
        last_name = record.name_offset().max(last_name);
        at += 4 * record.word_count()?;
    }
    ensure!(at == end, "the BTF is damaged: its last type is incomplete");
    let last_name = starts.first().map(|_| last_name);
    Ok((starts, last_name))
}

impl Section {
    /// `see_name` gets the offset of each type's name. It has time to spare, as each record waits for the last.
    pub fn scan(bytes: Blob, see_name: impl FnMut(u32)) -> Result<Self> {
        let header = Header::parse(&bytes)?;
        let (starts, last_name) = find_records(&bytes, &header, see_name)?;
        Ok(Self {
            header,
            bytes,
            len: starts.len(),
            names_end: last_name.map_or(0, |last| last as usize + 1),
            starts: starts.into(),
        })
    }

    /// A copy that finds its records again when they are needed.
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

/// A view of one type's record.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    bytes: &'a [u8],
    big_endian: bool,
}

impl Record<'_> {
    /// The record's `index`th 32-bit word: the name, the info, a size or type, then the tail.
    pub fn word(&self, index: usize) -> u32 {
        word(self.bytes, index * 4, self.big_endian)
    }

    pub fn name_offset(&self) -> u32 {
        self.word(0)
    }

    pub fn kind(&self) -> u32 {
        (self.word(1) >> 24) & 0x7f
    }

    /// How many members, values or parameters follow.
    pub fn items(&self) -> usize {
        (self.word(1) & 0xffff) as usize
    }

    /// `kind_flag`, which means something else for each kind.
    pub fn flag(&self) -> bool {
        self.word(1) >> 31 == 1
    }

    /// Whether it is a struct or a union.
    pub fn is_composite(&self) -> bool {
        matches!(self.kind(), kind::STRUCT | kind::UNION)
    }

    pub fn word_count(&self) -> Result<usize> {
        /// For each kind, the words that follow once and those that follow for each item.
        const TAILS: [Option<(u8, u8)>; 20] = {
            use kind::*;
            let (mut tails, mut kind) = ([None; 20], INT);
            while kind <= ENUM64 {
                tails[kind as usize] = Some(match kind {
                    INT | VAR | DECL_TAG => (1, 0),
                    ARRAY => (3, 0),
                    ENUM | FUNC_PROTO => (0, 2),
                    STRUCT | UNION | DATASEC | ENUM64 => (0, 3),
                    _ => (0, 0),
                });
                kind += 1;
            }
            tails
        };
        // A table, as a branch on the kind is mispredicted for every other record.
        let Some(&Some((once, each))) = TAILS.get(self.kind() as usize) else {
            bail!(
                "the BTF has a type of unknown kind {}: it is damaged, or newer than this kcompat",
                self.kind()
            );
        };
        Ok(3 + usize::from(once) + usize::from(each) * self.items())
    }

    /// The indices of the words that are offsets of strings.
    pub fn name_words(&self) -> impl Iterator<Item = usize> + use<> {
        use kind::*;
        let (stride, count) = match self.kind() {
            ENUM | FUNC_PROTO => (2, self.items()),
            STRUCT | UNION | ENUM64 => (3, self.items()),
            _ => (1, 0),
        };
        std::iter::once(0).chain((3..).step_by(stride).take(count))
    }

    /// The indices of the words that are numbers of types.
    pub fn type_words(&self) -> impl Iterator<Item = usize> + use<> {
        use kind::*;
        let (first, stride, count) = match self.kind() {
            INT | FLOAT | ENUM | ENUM64 | FWD => (0, 1, 0),
            ARRAY => (3, 1, 2),
            STRUCT | UNION => (4, 3, self.items()),
            DATASEC => (3, 3, self.items()),
            FUNC_PROTO => (2, 2, 1 + self.items()),
            _ => (2, 1, 1),
        };
        (first..).step_by(stride).take(count)
    }
}
