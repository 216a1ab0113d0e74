//! From btf-rs's types to ours, covering what it leaves out.

use anyhow::{Context as _, Error, Result, anyhow, bail};
use btf_rs::{BtfType, Type as Theirs};

use crate::{Bits, Btf, Bytes, Field, Integer, Kind, MAX_DEPTH, Scalar, Type, TypeId, raw::kind};

impl Btf {
    /// Decodes the type `id`.
    pub fn get(&self, id: TypeId) -> Result<Type<'_>> {
        let decoded = self.decoder(id)?.resolve_type_by_id(id.0);
        let qualified = |word, ty: &dyn BtfType| Type::Qualified {
            word,
            target: target(ty),
        };
        Ok(match decoded.context("the BTF is damaged")? {
            Theirs::Void => Type::Void,
            Theirs::Int(ty) => Type::Int {
                name: self.name(&ty)?,
                size: bytes(ty.size()),
            },
            Theirs::Float(ty) => Type::Float {
                name: self.name(&ty)?,
                size: bytes(ty.size()),
            },
            Theirs::Ptr(ty) => Type::Pointer(target(&ty)),
            Theirs::Array(ty) => Type::Array {
                element: target(&ty),
                len: ty.len() as u64,
            },
            Theirs::Struct(ty) => self.record(Kind::Struct, &ty)?,
            Theirs::Union(ty) => self.record(Kind::Union, &ty)?,
            Theirs::Enum(ty) => self.enumeration(&ty, ty.size(), &ty.members, |member| {
                match (member.val(), ty.is_signed()) {
                    (value, true) => value.cast_signed().into(),
                    (value, false) => value.into(),
                }
            })?,
            Theirs::Enum64(ty) => {
                self.enumeration(&ty, ty.size(), &ty.members, |member| {
                    match (member.val(), ty.is_signed()) {
                        (value, true) => value.cast_signed().into(),
                        (value, false) => value.into(),
                    }
                })?
            }
            Theirs::Fwd(ty) => Type::Forward {
                kind: if ty.is_union() {
                    Kind::Union
                } else {
                    Kind::Struct
                },
                name: self.name(&ty)?,
            },
            Theirs::Typedef(ty) => Type::Typedef {
                name: self.name(&ty)?,
                target: target(&ty),
            },
            Theirs::Const(ty) => qualified(Some("const"), &ty),
            Theirs::Volatile(ty) => qualified(Some("volatile"), &ty),
            Theirs::Restrict(ty) => qualified(Some("restrict"), &ty),
            Theirs::TypeTag(ty) => qualified(None, &ty),
            Theirs::Func(ty) => Type::Function {
                name: self.name(&ty)?,
                prototype: target(&ty),
            },
            Theirs::FuncProto(ty) => Type::Prototype {
                returns: TypeId(ty.return_type_id()),
                variadic: ty.parameters.last().is_some_and(|last| last.is_variadic()),
                parameters: (ty.parameters.iter())
                    .filter(|parameter| !parameter.is_variadic())
                    .map(|parameter| Ok((self.name(parameter)?, target(parameter))))
                    .collect::<Result<_>>()?,
            },
            other => bail!("the BTF is damaged: a {} is used as a type", other.name()),
        })
    }

    /// The members of a struct or a union that are anonymous or called `name`, and whether each is its last.
    pub fn fields_named<'a>(
        &'a self,
        id: TypeId,
        name: &'a str,
    ) -> impl Iterator<Item = Result<(Field<'a>, bool)>> {
        let record = self.raw_record(id).filter(|record| record.is_composite());
        let members = record
            .into_iter()
            .flat_map(|record| (1..=record.items()).map(move |number| (record, number)));
        members.filter_map(move |(record, number)| {
            let (table, at) = self.string_table(record.word(3 * number));
            let found = match table.get(at..)? {
                [0, ..] => "",
                rest => rest
                    .strip_prefix(name.as_bytes())?
                    .starts_with(&[0])
                    .then_some(name)?,
            };
            let (ty, place) = (
                TypeId(record.word(3 * number + 1)),
                record.word(3 * number + 2),
            );
            let (offset, width) = if record.flag() {
                (place & 0xff_ffff, Some(place >> 24))
            } else {
                (place, None)
            };
            Some(
                self.placed(found, ty, offset, width)
                    .map(|field| (field, number == record.items())),
            )
        })
    }

    /// As [`Self::get`], but a struct, union or enum comes without its members or values.
    pub fn get_shallow(&self, id: TypeId) -> Result<Type<'_>> {
        let named = self
            .raw_record(id)
            .and_then(|record| Some((record, self.str_at(record.name_offset())?)));
        let Some((record, name)) = named else {
            return self.get(id);
        };
        let size = Bytes(record.word(2).into());
        let record_of = |kind| Type::Record {
            kind,
            name,
            size,
            fields: Vec::new(),
        };
        Ok(match record.kind() {
            kind::STRUCT => record_of(Kind::Struct),
            kind::UNION => record_of(Kind::Union),
            kind::ENUM | kind::ENUM64 => Type::Enum {
                name,
                size,
                values: Vec::new(),
            },
            _ => return self.get(id),
        })
    }

    /// The type that `id` stands for once typedefs, qualifiers and tags are looked through.
    pub fn resolve(&self, id: TypeId) -> Result<TypeId> {
        let mut end = id;
        for _ in 0..=MAX_DEPTH {
            match self.alias_target(end) {
                Some(target) => end = target,
                None => return Ok(end),
            }
        }
        let chain = std::iter::successors(Some(id), |&id| self.alias_target(id));
        let chain: Vec<_> = chain.take(MAX_DEPTH + 1).collect();
        Err(Self::nesting_error(&chain))
    }

    /// The target of a typedef, a qualifier or a type tag.
    fn alias_target(&self, id: TypeId) -> Option<TypeId> {
        let record = self.raw_record(id)?;
        let is_alias = matches!(
            record.kind(),
            kind::TYPEDEF | kind::VOLATILE | kind::CONST | kind::RESTRICT | kind::TYPE_TAG
        );
        is_alias.then(|| TypeId(record.word(2)))
    }

    /// The error for a walk that passed [`MAX_DEPTH`] along `path`: a cycle, or else the limit.
    pub fn nesting_error(path: &[TypeId]) -> Error {
        match (0..path.len()).find(|&at| path[..at].contains(&path[at])) {
            Some(at) => anyhow!("the BTF is damaged: type {} contains itself", path[at].0),
            None => anyhow!("a type is nested more than {MAX_DEPTH} deep, which is the limit"),
        }
    }

    /// What `id` holds, if it is an integer or a float.
    ///
    /// Older pahole marks neither `char` nor `signed char` as signed, and writes floats as
    /// unsigned integers, so for those the base type's name is the only evidence.
    pub fn scalar(&self, id: TypeId) -> Option<Scalar> {
        const SIGNED: u32 = 1 << 24;
        const BOOL: u32 = 4 << 24;
        let record = self.raw_record(id)?;
        if record.kind() != kind::INT {
            return (record.kind() == kind::FLOAT).then_some(Scalar::Float);
        }
        Some(Scalar::Integer(match self.string(record.name_offset()) {
            Some(b"float" | b"double" | b"long double") => return Some(Scalar::Float),
            Some(b"char") => Integer::Char,
            Some(b"signed char") => Integer::Signed,
            _ if record.word(3) & BOOL != 0 => Integer::Bool,
            _ if record.word(3) & SIGNED != 0 => Integer::Signed,
            _ => Integer::Unsigned,
        }))
    }

    /// Whether the enum `id` is signed, which in C it is if a value is negative.
    ///
    /// BTF from before Linux 6.0 has no signs, and only the low 32 bits of each value. It is `None`
    /// where that leaves the true values open.
    pub fn is_signed_enum(&self, id: TypeId) -> Option<bool> {
        let record = self.raw_record(id)?;
        let last_word = if record.kind() == kind::ENUM64 { 2 } else { 1 };
        let mut values = record.name_words().skip(1);
        let has_top_bit = values.any(|name| record.word(name + last_word) >> 31 == 1);
        let is_exact = record.kind() == kind::ENUM64
            || (record.word(2) <= 4 && (record.flag() || !has_top_bit || self.has_enum_signs()));
        (is_exact && record.items() > 0).then_some(record.flag() && has_top_bit)
    }

    /// Whether the vmlinux's BTF was written by a tool that records the signs of enums.
    fn has_enum_signs(&self) -> bool {
        let scan = || {
            let mut records = self.section.records();
            records
                .any(|one| one.kind() == kind::ENUM64 || (one.kind() == kind::ENUM && one.flag()))
        };
        match &self.base {
            Some(base) => base.has_enum_signs(),
            None => *self.has_enum_signs.get_or_init(scan),
        }
    }

    fn name(&self, ty: &dyn BtfType) -> Result<&str> {
        let name = self.string(ty.get_name_offset().unwrap_or(0));
        name.and_then(|name| str::from_utf8(name).ok())
            .context("the BTF is damaged: a name is not in its string table")
    }

    fn record(&self, kind: Kind, ty: &btf_rs::Struct) -> Result<Type<'_>> {
        Ok(Type::Record {
            kind,
            name: self.name(ty)?,
            size: bytes(ty.size()),
            fields: (ty.members.iter().map(|member| self.field(member))).collect::<Result<_>>()?,
        })
    }

    fn field(&self, member: &btf_rs::Member) -> Result<Field<'_>> {
        self.placed(
            self.name(member)?,
            target(member),
            member.bit_offset(),
            member.bitfield_size(),
        )
    }

    /// `width` is `None` if the struct has no `kind_flag`.
    fn placed<'a>(
        &self,
        name: &'a str,
        ty: TypeId,
        offset: u32,
        width: Option<u32>,
    ) -> Result<Field<'a>> {
        let (shift, width) =
            width.map_or_else(|| self.legacy_bitfield(ty), |width| Ok((0, width)))?;
        Ok(Field {
            name,
            ty,
            offset: Bits(u64::from(offset) + u64::from(shift)),
            width: (width != 0).then_some(Bits(width.into())),
        })
    }

    /// Without `kind_flag` on the struct, a bitfield's shift and width are in its integer type,
    /// where btf-rs does not look. Both are zero for a plain member.
    fn legacy_bitfield(&self, ty: TypeId) -> Result<(u32, u32)> {
        let record = self.raw_record(self.resolve(ty)?);
        let Some(int) = record.filter(|record| record.kind() == kind::INT) else {
            return Ok((0, 0));
        };
        let (shift, width) = ((int.word(3) >> 16) & 0xff, int.word(3) & 0xff);
        let is_plain = shift == 0 && u64::from(width) == u64::from(int.word(2)) * 8;
        Ok(if is_plain { (0, 0) } else { (shift, width) })
    }

    fn enumeration<M: BtfType>(
        &self,
        ty: &dyn BtfType,
        size: usize,
        members: &[M],
        value: impl Fn(&M) -> i128,
    ) -> Result<Type<'_>> {
        let values = members
            .iter()
            .map(|member| Ok((self.name(member)?, value(member))));
        Ok(Type::Enum {
            name: self.name(ty)?,
            size: bytes(size),
            values: values.collect::<Result<_>>()?,
        })
    }
}

fn target(ty: &dyn BtfType) -> TypeId {
    TypeId(ty.get_type_id().unwrap_or(0))
}

fn bytes(size: usize) -> Bytes {
    Bytes(size as u64)
}
