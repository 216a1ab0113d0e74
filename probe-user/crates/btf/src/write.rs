//! Writes a BTF file from the records of other files.

use std::collections::HashMap;

use anyhow::{Context as _, Result, ensure};

use crate::{
    Btf, TypeId,
    raw::MIN_HEADER_LEN,
    record::{Record, kind},
};

/// A BTF file that is being written.
pub(crate) struct Writer<'a> {
    big_endian: bool,
    words: Vec<u32>,
    strings: Vec<u8>,
    /// The offset of the first of `strings`.
    first_string: usize,
    offsets: HashMap<&'a [u8], u32>,
}

impl<'a> Writer<'a> {
    /// Starts split BTF on a base with `base_strings` bytes of strings, or base BTF if that is 0.
    pub fn new(big_endian: bool, base_strings: usize) -> Self {
        Self {
            big_endian,
            words: Vec::new(),
            strings: vec![0; usize::from(base_strings == 0)],
            first_string: base_strings,
            offsets: HashMap::from([(&b""[..], 0)]),
        }
    }

    pub fn strings_len(&self) -> usize {
        self.strings.len()
    }

    /// Adds `record` of `from`. `renumber` returns the new id of each type that it refers to.
    pub fn copy(
        &mut self,
        from: &'a Btf,
        record: Record<'_>,
        renumber: impl Fn(TypeId) -> Option<u32>,
    ) -> Result<()> {
        let mut words: Vec<_> = (0..record.word_count()?)
            .map(|at| record.word(at))
            .collect();
        for at in record.name_words() {
            words[at] = self.string(from, words[at])?;
        }
        for at in record.type_words() {
            words[at] = renumber(TypeId(words[at]))
                .context("the BTF is damaged: it mentions a type that it does not have")?;
        }
        self.words.extend(words);
        Ok(())
    }

    /// Adds a forward declaration of the struct or union `record` of `from`.
    pub fn declare(&mut self, from: &'a Btf, record: Record<'_>) -> Result<()> {
        let name = self.string(from, record.name_offset())?;
        let flag = u32::from(record.kind() == kind::UNION) << 31;
        self.words.extend([name, flag | (kind::FWD << 24), 0]);
        Ok(())
    }

    fn string(&mut self, from: &'a Btf, offset: u32) -> Result<u32> {
        let text = from
            .strings()
            .get(offset)
            .context("the BTF is damaged: a name is not in its string table")?;
        if let Some(&known) = self.offsets.get(text) {
            return Ok(known);
        }
        let offset = self.first_string + self.strings.len();
        ensure!(
            self.strings.len() <= 2 * from.total_len(),
            "the BTF is damaged: its names overlap"
        );
        let offset = u32::try_from(offset).context("the BTF is larger than 4 GiB")?;
        self.strings.extend(text.iter().chain(&[0]));
        self.offsets.insert(text, offset);
        Ok(offset)
    }

    pub fn finish(self) -> Vec<u8> {
        let header = file_header(self.big_endian, self.words.len() * 4, self.strings.len());
        let words = self.words.into_iter().flat_map(encoder(self.big_endian));
        header
            .into_iter()
            .chain(words)
            .chain(self.strings)
            .collect()
    }
}

/// Returns the header of a file with `types` bytes of records, followed by `strings` bytes of strings.
pub fn file_header(big_endian: bool, types: usize, strings: usize) -> [u8; MIN_HEADER_LEN] {
    let magic = if big_endian { 0xeb9f_0100 } else { 0x0001_eb9f };
    let words = [magic, MIN_HEADER_LEN, 0, types, types, strings];
    let words = words.map(|word| encoder(big_endian)(word as u32));
    std::array::from_fn(|at| words.as_flattened()[at])
}

pub(crate) fn encoder(big_endian: bool) -> fn(u32) -> [u8; 4] {
    if big_endian {
        u32::to_be_bytes
    } else {
        u32::to_le_bytes
    }
}
