//! Questions about one type, given its id. Most are answered from the raw record, without decoding.

use std::iter::successors;

use anyhow::{Context as _, Result, bail};

use crate::{
    Bits, Btf, Bytes, Field, Integer, Kind, MAX_DEPTH, Type, TypeId,
    record::{RawMember, kind},
    types::{Scalar, nesting_error},
};

/// How an integer or an enum is stored.
#[derive(Clone, Copy, Debug, Default)]
pub struct Encoding {
    pub is_signed: bool,
    pub is_bool: bool,
    /// Whether the type is a `BTF_KIND_ENUM64`.
    pub is_enum64: bool,
    /// Whether the type is an integer that does not begin at bit 0, as bitfields are in old BTF.
    pub has_bit_offset: bool,
}

impl Btf {
    /// Like [`Self::get`], but leaves out the members of a struct or union and the values of an enum.
    pub fn get_shallow(&self, id: TypeId) -> Result<Type<'_>> {
        let Some(record) = self.record(id) else {
            return self.get(id);
        };
        let size = Bytes(record.size().into());
        let composite = |kind, name| Type::Record {
            kind,
            name,
            size,
            fields: Vec::new(),
        };
        Ok(match (record.kind(), self.str_at(record.name_offset())) {
            (kind::STRUCT, Some(name)) => composite(Kind::Struct, name),
            (kind::UNION, Some(name)) => composite(Kind::Union, name),
            (kind::ENUM | kind::ENUM64, Some(name)) => Type::Enum {
                name,
                size,
                values: Vec::new(),
            },
            _ => return self.get(id),
        })
    }

    /// Returns the members of the struct or union that `id` resolves to. Any other type has none,
    /// and nor has a damaged one.
    pub fn resolved_fields(&self, id: TypeId) -> Vec<Field<'_>> {
        match self.resolve(id).and_then(|id| self.get(id)) {
            Ok(Type::Record { fields, .. }) => fields,
            _ => Vec::new(),
        }
    }

    /// Returns the members of the struct or union `id` that are anonymous or called `name`. Each
    /// comes with whether it is the last member.
    pub fn fields_named<'a>(
        &'a self,
        id: TypeId,
        name: &'a str,
    ) -> impl Iterator<Item = Result<(Field<'a>, bool)>> {
        let strings = self.strings();
        let record = self.record(id).filter(|record| record.is_composite());
        record.into_iter().flat_map(move |record| {
            (0..record.vlen()).filter_map(move |index| {
                let offset = record.member_name_offset(index);
                let mut names = [name, ""].into_iter();
                let name = names.find(|name| strings.is(offset, name.as_bytes()))?;
                let field = self.field(name, record.member(index));
                Some(field.map(|field| (field, index + 1 == record.vlen())))
            })
        })
    }

    pub(crate) fn field<'a>(&self, name: &'a str, member: RawMember) -> Result<Field<'a>> {
        let (shift, width) = match member.bitfield_size {
            Some(width) => (0, width),
            None => self.legacy_bitfield(member.ty)?,
        };
        Ok(Field {
            name,
            ty: member.ty,
            offset: Bits(u64::from(member.bit_offset) + u64::from(shift)),
            width: (width != 0).then_some(Bits(width.into())),
        })
    }

    /// Returns the shift and width of a member of a struct without `kind_flag`, where they are in
    /// the member's integer type. Both are zero if the member is not a bitfield.
    fn legacy_bitfield(&self, ty: TypeId) -> Result<(u32, u32)> {
        let record = self.record(self.resolve(ty)?);
        let Some(int) = record.filter(|record| record.kind() == kind::INT) else {
            return Ok((0, 0));
        };
        let (shift, width) = (int.int_offset(), int.int_bits());
        let is_plain = shift == 0 && u64::from(width) == u64::from(int.size()) * 8;
        Ok(if is_plain { (0, 0) } else { (shift, width) })
    }

    /// Skips typedefs, qualifiers and type tags, and returns the type behind them.
    pub fn resolve(&self, id: TypeId) -> Result<TypeId> {
        let mut end = id;
        for _ in 0..=MAX_DEPTH {
            match self.alias_target(end) {
                Some(target) => end = target,
                None => return Ok(end),
            }
        }
        let chain = successors(Some(id), |&id| self.alias_target(id));
        Err(nesting_error(&Vec::from_iter(chain.take(MAX_DEPTH + 1))))
    }

    fn alias_target(&self, id: TypeId) -> Option<TypeId> {
        let record = self.record(id)?;
        record.is_alias().then(|| record.type_id())
    }

    /// Returns the last typedef that [`Self::resolve`] skips.
    pub(crate) fn last_typedef(&self, id: TypeId) -> Option<TypeId> {
        self.resolve(id).ok()?;
        let chain = successors(Some(id), |&id| self.alias_target(id));
        chain.filter(|&id| self.kind_of(id) == kind::TYPEDEF).last()
    }

    /// Returns the name of the type `id`, which is empty if the type is anonymous.
    pub fn name_of(&self, id: TypeId) -> &str {
        let name = |id| self.str_at(self.record(id)?.name_offset());
        name(id).unwrap_or_default()
    }

    pub fn size_of(&self, mut id: TypeId) -> Result<Bytes> {
        let (mut count, mut arrays) = (1u64, Vec::new());
        for _ in 0..MAX_DEPTH {
            let record = self.record(self.resolve(id)?);
            let record = record.context("void has no size")?;
            let size = match record.kind() {
                kind::ARRAY => {
                    count = count.saturating_mul(record.array_len().into());
                    arrays.push(id);
                    id = record.array_element();
                    continue;
                }
                kind::PTR => self.pointer_size().0,
                kind::FWD | kind::FUNC | kind::FUNC_PROTO => bail!("the type has no size"),
                _ => record.size().into(),
            };
            let size = u32::try_from(size.saturating_mul(count));
            return Ok(Bytes(size.context("a type is larger than 4 GiB")?.into()));
        }
        Err(nesting_error(&arrays))
    }

    /// Returns the encoding of an integer or an enum exactly as the BTF states it.
    pub fn encoding(&self, id: TypeId) -> Encoding {
        match self.record(id) {
            Some(int) if int.kind() == kind::INT => Encoding {
                is_signed: int.is_signed_int(),
                is_bool: int.is_bool_int(),
                is_enum64: false,
                has_bit_offset: int.int_offset() != 0,
            },
            Some(record) if matches!(record.kind(), kind::ENUM | kind::ENUM64) => Encoding {
                is_signed: record.kind_flag(),
                is_bool: false,
                is_enum64: record.kind() == kind::ENUM64,
                has_bit_offset: false,
            },
            _ => Encoding::default(),
        }
    }

    /// Classifies `id`, if it is an integer or a float.
    ///
    /// Older pahole marks neither `char` nor `signed char` as signed, and writes floats as
    /// unsigned integers, so those are recognised by the base type's name.
    pub(crate) fn scalar(&self, id: TypeId) -> Option<Scalar> {
        let record = self.record(id)?;
        if record.kind() != kind::INT {
            return (record.kind() == kind::FLOAT).then_some(Scalar::Float);
        }
        Some(Scalar::Integer(match self.raw_name(record) {
            Some(b"float" | b"double" | b"long double") => return Some(Scalar::Float),
            Some(b"char") => Integer::Char,
            Some(b"signed char") => Integer::Signed,
            _ if record.is_bool_int() => Integer::Bool,
            _ if record.is_signed_int() => Integer::Signed,
            _ => Integer::Unsigned,
        }))
    }

    /// Whether the enum `id` is signed, which in C means that it has a negative value.
    ///
    /// BTF from before Linux 6.0 has no signs, and only the low 32 bits of each value. Returns
    /// `None` where that leaves the true values open.
    pub fn is_signed_enum(&self, id: TypeId) -> Option<bool> {
        let record = self.record(id)?;
        let (is_enum64, is_flagged) = (record.kind() == kind::ENUM64, record.kind_flag());
        let high_word = if is_enum64 { 2 } else { 1 };
        let mut values = record.name_words().skip(1);
        let has_top_bit = values.any(|name| record.word(name + high_word) >> 31 == 1);
        let is_exact = is_enum64
            || (record.size() <= 4 && (is_flagged || !has_top_bit || self.has_enum_signs()));
        (is_exact && record.vlen() > 0).then_some(is_flagged && has_top_bit)
    }

    /// Whether the vmlinux's BTF was written by a tool that records the signs of enums.
    pub(crate) fn has_enum_signs(&self) -> bool {
        let scan = || {
            self.section.records().any(|record| {
                record.kind() == kind::ENUM64 || (record.kind() == kind::ENUM && record.kind_flag())
            })
        };
        match &self.base {
            Some(base) => base.has_enum_signs(),
            None => *self.has_enum_signs.get_or_init(scan),
        }
    }

    /// Returns the BTF kind of `id`, with both enum kinds as `ENUM`, and 0 for `void`.
    pub(crate) fn kind_of(&self, id: TypeId) -> u32 {
        match self.record(id).map_or(0, |record| record.kind()) {
            kind::ENUM64 => kind::ENUM,
            other => other,
        }
    }

    /// Whether `id` has the same BTF kind as `other_id` in `other`. Typedefs are not skipped.
    pub fn is_same_kind(&self, id: TypeId, other: &Self, other_id: TypeId) -> bool {
        self.kind_of(id) == other.kind_of(other_id)
    }

    /// Whether `id` is a struct or a union.
    pub fn is_composite(&self, id: TypeId) -> bool {
        self.record(id).is_some_and(|record| record.is_composite())
    }

    /// Whether `id` is a struct, a union or an enum that has no name.
    pub fn is_anonymous(&self, id: TypeId) -> bool {
        matches!(self.kind_of(id), kind::STRUCT | kind::UNION | kind::ENUM)
            && self.name_of(id).is_empty()
    }

    /// Returns the type that `id` points to, if `id` is a pointer or a typedef of one.
    pub fn pointee(&self, id: TypeId) -> Option<TypeId> {
        let record = self.record(self.resolve(id).ok()?)?;
        (record.kind() == kind::PTR).then(|| record.type_id())
    }

    /// Returns the number of members or enumerators of `id`.
    pub fn member_count(&self, id: TypeId) -> usize {
        self.record(id).map_or(0, |record| record.vlen())
    }

    /// Returns the names of the enumerators of `id`, if it is an enum.
    pub fn enumerator_names(&self, id: TypeId) -> impl Iterator<Item = &str> {
        let record = self.record(id).filter(|_| self.kind_of(id) == kind::ENUM);
        let offsets = (record.into_iter()).flat_map(|record| record.name_offsets().skip(1));
        offsets.filter_map(|offset| self.str_at(offset))
    }

    /// Returns the types that `id` refers to directly, including `void`.
    pub fn referenced(&self, id: TypeId) -> impl Iterator<Item = TypeId> {
        (self.record(id).into_iter()).flat_map(|record| record.type_ids())
    }
}
