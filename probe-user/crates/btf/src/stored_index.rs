//! The index that lets a vmlinux's BTF be opened without reading it.
//!
//! It is a list of little-endian 32-bit words: a header, the offset of each record and the end of
//! the last, and the name table. A change to it needs a new cache generation.

use anyhow::{Context as _, Result};

use crate::{Btf, Bytes, blob::Blob, index::Table, raw::Section};

/// The number of records, the size of a pointer, and the results of [`Btf::is_trimmed`] and
/// [`Btf::has_enum_signs`].
const HEADER_WORDS: usize = 4;

impl Btf {
    /// Appends the index that [`Self::open_indexed`] takes to `output`.
    pub fn write_index(&self, output: &mut Vec<u8>) {
        let header: [u32; HEADER_WORDS] = [
            self.section.len() as u32,
            self.pointer_size().0 as u32,
            self.is_trimmed().into(),
            self.has_enum_signs().into(),
        ];
        let header = header.map(u32::to_le_bytes);
        let table = self.name_table();
        let parts = [header.as_flattened(), &self.section.bounds, &table];
        output.reserve_exact(parts.iter().map(|part| part.len()).sum());
        parts.iter().for_each(|part| output.extend_from_slice(part));
    }

    /// Opens the BTF that [`Self::write_index`] made `index` for.
    pub fn open_indexed(bytes: Blob, index: &Blob) -> Result<Self> {
        let word = |at| index.word(at).unwrap_or(0);
        let parts = || {
            index
                .divide(4 * HEADER_WORDS)?
                .1
                .divide(4 * (word(0) as usize + 1))
        };
        let (bounds, names) = parts().context("the index of the BTF is cut short")?;
        Ok(Self {
            section: Section::with_bounds(bytes, bounds)?,
            base: None,
            names: Table::new(names).into(),
            pointer_size: Bytes(word(1).into()).into(),
            is_trimmed: (word(2) != 0).into(),
            has_enum_signs: (word(3) != 0).into(),
        })
    }
}
