//! What can be read of a type without decoding it: sizes, encodings, variables and tags.

use anyhow::{Context as _, Result, bail};

use crate::{Btf, Bytes, Kind, MAX_DEPTH, TypeId, raw::kind};

/// How an integer or an enum is stored.
#[derive(Clone, Copy, Debug, Default)]
pub struct Encoding {
    pub is_signed: bool,
    /// Whether it is an enum whose values have 64 bits.
    pub is_enum64: bool,
    /// Whether it is an integer that does not begin at bit 0, as old BTF has bitfields.
    pub has_bit_offset: bool,
}

/// A variable or an external function in a data section.
#[derive(Clone, Copy, Debug)]
pub struct DatasecEntry<'a> {
    pub section: &'a str,
    pub name: &'a str,
    /// For a function, its prototype.
    pub ty: TypeId,
}

/// `name` without a flavour: the last `___` that has something else on both sides, and what follows.
pub fn essential_name(name: &str) -> &str {
    let is_separator = |five: &[u8]| five[0] != b'_' && &five[1..4] == b"___" && five[4] != b'_';
    let found = name.as_bytes().windows(5).rposition(is_separator);
    found.map_or(name, |at| &name[..=at])
}

impl TypeId {
    pub fn new(number: u32) -> Self {
        Self(number)
    }

    pub fn number(self) -> u32 {
        self.0
    }
}

impl Btf {
    /// The string at `offset`, as `.BTF.ext` refers to them.
    pub fn str_at(&self, offset: u32) -> Option<&str> {
        str::from_utf8(self.string(offset)?).ok()
    }

    /// The name of the type `id`, which is empty if it has none.
    pub fn name_of(&self, id: TypeId) -> &str {
        let record = self.raw_record(id);
        (record.and_then(|record| self.str_at(record.name_offset()))).unwrap_or_default()
    }

    pub fn size_of(&self, mut id: TypeId) -> Result<Bytes> {
        let (mut count, mut arrays) = (1u64, Vec::new());
        for _ in 0..MAX_DEPTH {
            let record = self.raw_record(self.resolve(id)?);
            let record = record.context("void has no size")?;
            let size = match record.kind() {
                kind::ARRAY => {
                    count = count.saturating_mul(record.word(5).into());
                    arrays.push(id);
                    id = TypeId(record.word(3));
                    continue;
                }
                kind::PTR => self.pointer_size().0,
                kind::FWD | kind::FUNC | kind::FUNC_PROTO => bail!("the type has no size"),
                _ => record.word(2).into(),
            };
            let size = u32::try_from(size.saturating_mul(count));
            return Ok(Bytes(size.context("a type is larger than 4 GiB")?.into()));
        }
        Err(Self::nesting_error(&arrays))
    }

    pub fn encoding(&self, id: TypeId) -> Encoding {
        match self.raw_record(id) {
            Some(int) if int.kind() == kind::INT => Encoding {
                is_signed: (int.word(3) >> 24) & 1 == 1,
                has_bit_offset: (int.word(3) >> 16) & 0xff != 0,
                is_enum64: false,
            },
            Some(other) if matches!(other.kind(), kind::ENUM | kind::ENUM64) => Encoding {
                is_signed: other.flag(),
                is_enum64: other.kind() == kind::ENUM64,
                has_bit_offset: false,
            },
            _ => Encoding::default(),
        }
    }

    /// Whether the two are of one kind as they stand, with no typedef looked through.
    pub fn is_same_kind(&self, id: TypeId, other: &Self, other_id: TypeId) -> bool {
        self.family(id) == other.family(other_id)
    }

    fn family(&self, id: TypeId) -> u32 {
        match self.raw_record(id).map_or(0, |record| record.kind()) {
            kind::ENUM64 => kind::ENUM,
            other => other,
        }
    }

    /// This file's types of the same kind and name as `local` has for `id`, whatever their flavours.
    pub fn core_candidates(&self, local: &Self, id: TypeId) -> Vec<TypeId> {
        let (name, family) = (essential_name(local.name_of(id)), local.family(id));
        let mut found = self.kin(name);
        found.retain(|&id| self.family(id) == family && essential_name(self.name_of(id)) == name);
        found
    }

    /// What `id` points to, if it is a pointer or a typedef of one.
    pub fn pointee(&self, id: TypeId) -> Option<TypeId> {
        let record = self.raw_record(self.resolve(id).ok()?)?;
        (record.kind() == kind::PTR).then(|| TypeId(record.word(2)))
    }

    /// The last typedef on the way from `id` to the type that it stands for.
    pub fn last_typedef(&self, mut id: TypeId) -> Option<TypeId> {
        let (end, mut last) = (self.resolve(id).ok()?, None);
        while id != end {
            let record = self.raw_record(id)?;
            if record.kind() == kind::TYPEDEF {
                last = Some(id);
            }
            id = TypeId(record.word(2));
        }
        last
    }

    /// How many members or values it has.
    pub fn member_count(&self, id: TypeId) -> usize {
        self.raw_record(id).map_or(0, |record| record.items())
    }

    /// This file's enums, named or not.
    pub fn enums(&self) -> impl Iterator<Item = TypeId> {
        self.ids().filter(|&id| self.family(id) == kind::ENUM)
    }

    /// The names of the values of `id`, if it is an enum.
    pub fn enumerator_names(&self, id: TypeId) -> impl Iterator<Item = &str> {
        let record = self
            .raw_record(id)
            .filter(|_| self.family(id) == kind::ENUM);
        record.into_iter().flat_map(move |record| {
            let names = record.name_words().skip(1);
            names.filter_map(move |at| self.str_at(record.word(at)))
        })
    }

    /// The types that `id` refers to directly, `void` among them.
    pub fn referenced(&self, id: TypeId) -> impl Iterator<Item = TypeId> {
        let record = self.raw_record(id).into_iter();
        record.flat_map(|record| record.type_words().map(move |at| TypeId(record.word(at))))
    }

    /// Whether it is a struct or a union.
    pub fn is_composite(&self, id: TypeId) -> bool {
        self.raw_record(id).is_some_and(|one| one.is_composite())
    }

    /// Whether it is a struct, a union or an enum that has no name.
    pub fn is_anonymous(&self, id: TypeId) -> bool {
        [kind::STRUCT, kind::UNION, kind::ENUM].contains(&self.family(id))
            && self.name_of(id).is_empty()
    }

    fn ids(&self) -> impl Iterator<Item = TypeId> + use<> {
        (self.first_id()..self.end_id()).map(TypeId)
    }

    /// What the data sections declare.
    pub fn datasec_entries(&self) -> Vec<DatasecEntry<'_>> {
        let sections = self.section.records();
        let sections = sections.filter(|record| record.kind() == kind::DATASEC);
        let entries = sections.flat_map(|section| {
            section.type_words().filter_map(move |word| {
                let entry = self.raw_record(TypeId(section.word(word)))?;
                Some(DatasecEntry {
                    section: self.str_at(section.name_offset())?,
                    name: self.str_at(entry.name_offset())?,
                    ty: TypeId(entry.word(2)),
                })
            })
        });
        entries.collect()
    }

    /// The type of this file's variable `name`.
    pub fn variable(&self, name: &str) -> Option<TypeId> {
        let mut records = self
            .kin(name)
            .into_iter()
            .filter_map(|id| self.raw_record(id));
        let found = records.find(|one| {
            one.kind() == kind::VAR && self.string(one.name_offset()) == Some(name.as_bytes())
        });
        found.map(|variable| TypeId(variable.word(2)))
    }

    /// The prototype of the function `name`.
    pub fn prototype(&self, name: &str) -> Option<TypeId> {
        let function = self.raw_record(self.find(Kind::Function, name).next()?)?;
        Some(TypeId(function.word(2)))
    }

    /// Whether the function `name` has global linkage.
    pub fn is_global_function(&self, name: &str) -> bool {
        let mut records = (self.find(Kind::Function, name)).filter_map(|id| self.raw_record(id));
        records.any(|function| function.items() == 1)
    }

    /// The names of the declarations that carry `tag`.
    pub fn tagged<'a>(&'a self, tag: &'a str) -> impl Iterator<Item = &'a str> {
        let tags = self.section.records().filter(move |record| {
            record.kind() == kind::DECL_TAG && self.str_at(record.name_offset()) == Some(tag)
        });
        tags.map(|record| self.name_of(TypeId(record.word(2))))
    }
}
