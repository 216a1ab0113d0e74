//! An open BTF file, and access to its records and strings.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow, ensure};

use crate::{
    Bytes, Header, TypeId,
    blob::Blob,
    decoder::Decoder,
    name_index::{NameIndex, prefix_hash_at},
    raw::{Section, Strings},
    record::{Record, kind},
};

/// The types of a vmlinux or an eBPF object, or those of one module on top of its vmlinux.
pub struct Btf {
    pub(crate) section: Section,
    /// The BTF that this one extends, if this is split BTF.
    pub(crate) base: Option<Arc<Self>>,
    pub(crate) names: NameIndex,
    pub(crate) is_trimmed: OnceLock<bool>,
    pub(crate) has_enum_signs: OnceLock<bool>,
    pointer_size: OnceLock<Bytes>,
    decoder: OnceLock<Result<Decoder>>,
}

impl Btf {
    /// Opens the BTF of a vmlinux or an eBPF object.
    pub fn open(bytes: Blob) -> Result<Self> {
        let btf = Self::new(bytes, None)?;
        ensure!(
            !btf.section.header.is_split(),
            "this is a module's BTF, not a vmlinux's"
        );
        ensure!(
            btf.section.names_end <= btf.section.strings().len(),
            "the BTF is damaged: a name lies outside its string table"
        );
        Ok(btf)
    }

    /// Like [`Self::open`], but prepares the decoder of a mapped file on another thread. The caller
    /// must hold no lock, because rayon may run other work on its thread meanwhile.
    pub fn open_in_parallel(bytes: Blob) -> Result<Self> {
        Header::parse(&bytes)?;
        let decoder = || bytes.file().map(|_| Decoder::new(&bytes));
        let (btf, decoder) = rayon::join(|| Self::open(bytes.clone()), decoder);
        Ok(Self {
            decoder: decoder.map_or_else(OnceLock::new, OnceLock::from),
            ..btf?
        })
    }

    pub(crate) fn new(bytes: Blob, base: Option<Arc<Self>>) -> Result<Self> {
        let strings = Strings {
            base: base.as_ref().map_or(&[], |base| base.section.strings()),
            own: Header::parse(&bytes)?.strings(&bytes),
        };
        let mut hashes = Vec::with_capacity(bytes.len().min(1 << 25) / 32);
        let section = Section::scan(bytes.clone(), |name| {
            hashes.push(prefix_hash_at(strings, name));
        })?;
        Ok(Self {
            section,
            base,
            names: NameIndex::with_prefix_hashes(hashes),
            is_trimmed: OnceLock::new(),
            has_enum_signs: OnceLock::new(),
            pointer_size: OnceLock::new(),
            decoder: OnceLock::new(),
        })
    }

    /// Returns a copy that shares the bytes, and builds its own indexes when it needs them.
    pub fn without_indexes(&self) -> Self {
        Self {
            section: self.section.without_indexes(),
            base: self.base.clone(),
            names: NameIndex::default(),
            is_trimmed: self.is_trimmed.clone(),
            has_enum_signs: self.has_enum_signs.clone(),
            pointer_size: self.pointer_size.clone(),
            decoder: OnceLock::new(),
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
            base: (self.base.as_ref()).map_or(&[], |base| base.section.strings()),
            own: self.section.strings(),
        }
    }

    pub(crate) fn raw_name(&self, record: Record<'_>) -> Option<&[u8]> {
        self.strings().get(record.name_offset())
    }

    /// Returns the decoder for `id`. A module's decoder parses the whole module, so decoders are
    /// created on first use.
    pub(crate) fn decoder(&self, id: TypeId) -> Result<&Decoder> {
        let decoder = match &self.base {
            Some(base) if id.0 < self.first_id() => return base.decoder(id),
            Some(base) => {
                let base = base.decoder(id)?;
                self.decoder.get_or_init(|| base.split(self.bytes()))
            }
            None => self.decoder.get_or_init(|| Decoder::new(self.bytes())),
        };
        (decoder.as_ref()).map_err(|error| anyhow!("the BTF is damaged: {error}"))
    }
}
