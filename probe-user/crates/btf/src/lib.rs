//! Reading BTF. This is the only module that uses btf-rs.
//!
//! Names are searched in the mapped file, and btf-rs decodes only the types that are asked for.

pub mod blob;
mod decode;
mod details;
mod digest;
mod distilled;
pub mod index;
pub mod layout;
mod lookup;
mod raw;
mod subset;
mod sys;
mod trimmed;
mod types;
mod verify;
mod write;

use std::{
    io::Write as _,
    sync::{Arc, OnceLock},
};

use anyhow::{Context as _, Result, anyhow, ensure};
use btf_rs::Backend;

use self::raw::{Record, Section, kind};
pub use self::{
    details::{DatasecEntry, Encoding, essential_name},
    digest::Digests,
    distilled::with_distilled_base,
    raw::{Header, has_magic},
    types::{Bits, Bytes, Field, Integer, Kind, Scalar, Type, TypeId},
};
use crate::blob::Blob;

/// How deep types may nest before they are taken for a cycle. The kernel's own limit is 32.
pub const MAX_DEPTH: usize = 64;

/// The types of a vmlinux, or of one module on top of its vmlinux.
pub struct Btf {
    section: Section,
    base: Option<Arc<Self>>,
    decoder: OnceLock<Result<btf_rs::Btf, String>>,
    pointer_size: OnceLock<Bytes>,
    is_trimmed: OnceLock<bool>,
    has_enum_signs: OnceLock<bool>,
    tables: lookup::Tables,
}

/// A definition that can be looked up by name.
#[derive(Clone, Copy, Debug)]
pub struct NamedType<'a> {
    pub name: &'a [u8],
    pub kind: Kind,
    pub id: TypeId,
}

impl Btf {
    /// Opens a vmlinux's BTF.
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

    /// As [`Self::open`], while another thread makes btf-rs's own pass over the file. The caller
    /// must hold no lock, as it may be given other work meanwhile.
    pub fn open_in_parallel(bytes: Blob) -> Result<Self> {
        Header::parse(&bytes)?;
        let decoder = || bytes.file().and_then(|_| map_decoder(&bytes).ok());
        let (btf, decoder) = rayon::join(|| Self::open(bytes.clone()), decoder);
        Ok(Self {
            decoder: decoder.map_or_else(OnceLock::new, |ready| Ok(ready).into()),
            ..btf?
        })
    }

    /// Opens a module's BTF on top of `vmlinux`. It was made against that very vmlinux, or is
    /// followed by [its distilled base](with_distilled_base), or describes every type itself.
    pub fn open_module(bytes: Blob, vmlinux: &Arc<Self>) -> Result<Self> {
        let header = Header::parse(&bytes)?;
        let rest = bytes.slice(header.file_len(), bytes.len() - header.file_len());
        let bytes = match rest.filter(|rest| has_magic(rest)) {
            _ if !header.is_split() => Self::open(bytes)?.rebase(vmlinux)?.into(),
            Some(distilled) => {
                let distilled = Self::open(distilled).context(".BTF.base")?;
                let module = Self::new(bytes, Some(Arc::new(distilled)))?;
                ensure!(module.fits_base(), "its BTF does not go with its .BTF.base");
                module.rebase(vmlinux)?.into()
            }
            None => bytes,
        };
        let module = Self::new(bytes, Some(Arc::clone(vmlinux)))?;
        ensure!(
            module.fits_base(),
            "its BTF was built against another vmlinux; take both from the same build"
        );
        Ok(module)
    }

    fn new(bytes: Blob, base: Option<Arc<Self>>) -> Result<Self> {
        let strings = [
            base_strings(base.as_deref()),
            Header::parse(&bytes)?.strings(&bytes),
        ];
        let mut initials = Vec::with_capacity(bytes.len().min(1 << 25) / 32);
        let section = Section::scan(bytes.clone(), |name| {
            initials.push(lookup::initials_at(strings, name))
        })?;
        Ok(Self {
            section,
            base,
            decoder: OnceLock::new(),
            pointer_size: OnceLock::new(),
            is_trimmed: OnceLock::new(),
            has_enum_signs: OnceLock::new(),
            tables: lookup::Tables::with(initials),
        })
    }

    /// A copy that has none of the tables which this has built.
    pub fn without_indexes(&self) -> Self {
        Self {
            section: self.section.without_indexes(),
            base: self.base.clone(),
            decoder: OnceLock::new(),
            pointer_size: self.pointer_size.clone(),
            is_trimmed: self.is_trimmed.clone(),
            has_enum_signs: self.has_enum_signs.clone(),
            tables: lookup::Tables::default(),
        }
    }

    /// The file's bytes.
    pub fn bytes(&self) -> &Blob {
        &self.section.bytes
    }

    /// How many bytes it has together with its base.
    pub fn total_len(&self) -> usize {
        self.bytes().len() + self.base.as_ref().map_or(0, |base| base.total_len())
    }

    pub fn is_big_endian(&self) -> bool {
        self.section.header.big_endian
    }

    /// The size of a pointer. BTF does not record it, but on Linux it is that of a `long`.
    pub fn pointer_size(&self) -> Bytes {
        if let Some(base) = &self.base {
            return base.pointer_size();
        }
        let size = || self.long().map_or(8, |(long, _)| long.word(2));
        *self.pointer_size.get_or_init(|| Bytes(size().into()))
    }

    fn long(&self) -> Option<(Record<'_>, TypeId)> {
        let longs: [&[u8]; 4] = [b"long unsigned int", b"unsigned long", b"long int", b"long"];
        let ids = (self.first_id()..).map(TypeId);
        self.section.records().zip(ids).find(|(record, _)| {
            record.kind() == kind::INT
                && (self.string(record.name_offset())).is_some_and(|name| longs.contains(&name))
        })
    }

    /// Every named definition in this file; for a module, not those of its vmlinux.
    pub fn definitions(&self) -> impl Iterator<Item = NamedType<'_>> {
        self.named_records().filter_map(|(offset, kind, id)| {
            let name = self.string(offset)?;
            Some(NamedType { name, kind, id })
        })
    }

    fn named_records(&self) -> impl Iterator<Item = (u32, Kind, TypeId)> {
        let records = self.section.records().zip(self.first_id()..);
        records.filter_map(|(record, id)| named(record, TypeId(id)))
    }

    fn first_id(&self) -> u32 {
        1 + self
            .base
            .as_ref()
            .map_or(0, |base| base.section.len() as u32)
    }

    /// The number after that of its last type.
    fn end_id(&self) -> u32 {
        self.first_id() + self.section.len() as u32
    }

    fn raw_record(&self, id: TypeId) -> Option<Record<'_>> {
        match id.0.checked_sub(self.first_id()) {
            Some(index) => self.section.record(index as usize),
            None => self.base.as_ref()?.raw_record(id),
        }
    }

    /// The base's strings, and then this file's own.
    fn string_tables(&self) -> [&[u8]; 2] {
        [base_strings(self.base.as_deref()), self.section.strings()]
    }

    fn string_table(&self, offset: u32) -> (&[u8], usize) {
        locate_string(self.string_tables(), offset)
    }

    fn string(&self, offset: u32) -> Option<&[u8]> {
        let (table, at) = self.string_table(offset);
        let rest = table.get(at..)?;
        Some(&rest[..memchr::memchr(0, rest)?])
    }

    /// The btf-rs view that has `id`. It parses a module eagerly, so it is made on first use.
    fn decoder(&self, id: TypeId) -> Result<&btf_rs::Btf> {
        let decoder = match &self.base {
            Some(base) if id.0 < self.first_id() => return base.decoder(id),
            Some(base) => {
                let base = base.decoder(id)?;
                let parse = || btf_rs::Btf::from_split_bytes(self.bytes(), base);
                self.decoder
                    .get_or_init(|| parse().map_err(|error| error.to_string()))
            }
            None => (self.decoder)
                .get_or_init(|| map_decoder(self.bytes()).map_err(|error| error.to_string())),
        };
        decoder
            .as_ref()
            .map_err(|error| anyhow!("the BTF is damaged: {error}"))
    }
}

fn base_strings(base: Option<&Btf>) -> &[u8] {
    base.map_or(&[], |base| base.section.strings())
}

/// Which of the base's strings and the file's own holds the one at `offset`, and the offset within it.
#[inline]
fn locate_string([base, own]: [&[u8]; 2], offset: u32) -> (&[u8], usize) {
    match (offset as usize).checked_sub(base.len()) {
        Some(at) => (own, at),
        None => (base, offset as usize),
    }
}

/// The offset of a definition's name, with its kind and its number.
fn named(record: Record<'_>, id: TypeId) -> Option<(u32, Kind, TypeId)> {
    let kind = match record.kind() {
        kind::STRUCT => Kind::Struct,
        kind::UNION => Kind::Union,
        // An enum with no values is a forward declaration.
        kind::ENUM | kind::ENUM64 if record.items() > 0 => Kind::Enum,
        kind::TYPEDEF => Kind::Typedef,
        kind::FUNC => Kind::Function,
        _ => return None,
    };
    (record.name_offset() != 0).then_some((record.name_offset(), kind, id))
}

/// btf-rs maps only files, and parsing from memory takes it ten times as long as writing one.
fn map_decoder(bytes: &Blob) -> btf_rs::Result<btf_rs::Btf> {
    let map = |path: &_| btf_rs::Btf::from_file_with_backend(path, Backend::Mmap).ok();
    let through_scratch_file = || {
        let mut file = tempfile::NamedTempFile::new().ok()?;
        file.write_all(bytes).ok()?;
        map(file.path())
    };
    match bytes.file().and_then(map).or_else(through_scratch_file) {
        Some(decoder) => Ok(decoder),
        None => btf_rs::Btf::from_bytes(bytes),
    }
}
