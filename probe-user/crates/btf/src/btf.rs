//! An open BTF file, and access to its records and strings.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};

use crate::{
    Bytes, TypeId,
    blob::Blob,
    index::Table,
    raw::{Section, Strings},
    record::{Record, kind},
};

/// The types of a vmlinux or an eBPF object, or those of one module on top of its vmlinux.
pub struct Btf {
    pub(crate) section: Section,
    /// The BTF that this one extends, if this is split BTF.
    pub(crate) base: Option<Arc<Self>>,
    pub(crate) names: OnceLock<Table>,
    pub(crate) is_trimmed: OnceLock<bool>,
    pub(crate) has_enum_signs: OnceLock<bool>,
    pub(crate) pointer_size: OnceLock<Bytes>,
}

impl Btf {
    /// Opens the BTF of a vmlinux or an eBPF object.
    pub fn open(bytes: Blob) -> Result<Self> {
        let (section, last_name) = Section::scan(bytes)?;
        ensure!(
            !section.header.is_split(),
            "this is a module's BTF, not a vmlinux's"
        );
        ensure!(
            last_name.is_none_or(|last| (last as usize) < section.strings.len()),
            "the BTF is damaged: a name lies outside its string table"
        );
        Ok(Self::new(section, None))
    }

    pub(crate) fn open_split(bytes: Blob, base: Arc<Self>) -> Result<Self> {
        Ok(Self::new(Section::scan(bytes)?.0, Some(base)))
    }

    pub(crate) fn new(section: Section, base: Option<Arc<Self>>) -> Self {
        Self {
            section,
            base,
            names: OnceLock::new(),
            is_trimmed: OnceLock::new(),
            has_enum_signs: OnceLock::new(),
            pointer_size: OnceLock::new(),
        }
    }

    /// Returns the file's bytes.
    pub fn bytes(&self) -> &Blob {
        &self.section.bytes
    }

    pub fn is_big_endian(&self) -> bool {
        self.section.header.big_endian
    }

    /// Returns the size of a pointer. BTF does not record it, but on Linux it is that of a `long`.
    pub fn pointer_size(&self) -> Bytes {
        if let Some(base) = &self.base {
            return base.pointer_size();
        }
        let size = || self.long_type().map_or(8, |(_, long)| long.size());
        *self.pointer_size.get_or_init(|| Bytes(size().into()))
    }

    /// Returns the string at `offset` of the string table, as `.BTF.ext` refers to strings.
    pub fn str_at(&self, offset: u32) -> Option<&str> {
        str::from_utf8(self.strings().get(offset)?).ok()
    }

    pub(crate) fn long_type(&self) -> Option<(TypeId, Record<'_>)> {
        let names: [&[u8]; 4] = [b"long unsigned int", b"unsigned long", b"long int", b"long"];
        self.records().find(|&(_, record)| {
            record.kind() == kind::INT
                && (self.raw_name(record)).is_some_and(|name| names.contains(&name))
        })
    }

    /// Returns the size of this file and its base together.
    pub(crate) fn total_len(&self) -> usize {
        self.bytes().len() + self.base.as_ref().map_or(0, |base| base.total_len())
    }

    /// Returns the id of this file's first type.
    pub(crate) fn first_id(&self) -> u32 {
        1 + (self.base.as_ref()).map_or(0, |base| base.section.len() as u32)
    }

    /// Returns the id that follows this file's last type.
    pub(crate) fn end_id(&self) -> u32 {
        self.first_id() + self.section.len() as u32
    }

    /// Returns this file's records with their ids, without those of its base.
    pub(crate) fn records(&self) -> impl Iterator<Item = (TypeId, Record<'_>)> {
        (self.first_id()..).map(TypeId).zip(self.section.records())
    }

    /// Returns the record of `id`, in this file or its base. `void` has none.
    pub(crate) fn record(&self, id: TypeId) -> Option<Record<'_>> {
        match id.0.checked_sub(self.first_id()) {
            Some(index) => self.section.record(index as usize),
            None => self.base.as_ref()?.record(id),
        }
    }

    pub(crate) fn strings(&self) -> Strings<'_> {
        Strings {
            base: self.base.as_ref().map(|base| &base.section.strings),
            own: &self.section.strings,
        }
    }

    pub(crate) fn raw_name(&self, record: Record<'_>) -> Option<&[u8]> {
        self.strings().get(record.name_offset())
    }
}
