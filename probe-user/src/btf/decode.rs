//! From btf-rs's types to ours, covering what it leaves out.

use anyhow::{Context as _, Result, bail};
use btf_rs::{BtfType, Type as Theirs};

use super::{Bits, Btf, Bytes, Field, Kind, MAX_DEPTH, Type, TypeId, raw::kind};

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
    pub fn fields_called<'a>(
        &'a self,
        id: TypeId,
        name: &'a str,
    ) -> impl Iterator<Item = Result<(Field<'a>, bool)>> {
        let record = self.raw_record(id).filter(|record| record.has_members());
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
    pub fn outline(&self, id: TypeId) -> Result<Type<'_>> {
        let named = self
            .raw_record(id)
            .and_then(|record| Some((record, self.text(record.name_offset())?)));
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
    pub fn resolve(&self, mut id: TypeId) -> Result<TypeId> {
        for _ in 0..MAX_DEPTH {
            match self.raw_record(id) {
                Some(record)
                    if matches!(
                        record.kind(),
                        kind::TYPEDEF
                            | kind::VOLATILE
                            | kind::CONST
                            | kind::RESTRICT
                            | kind::TYPE_TAG
                    ) =>
                {
                    id = TypeId(record.word(2));
                }
                _ => return Ok(id),
            }
        }
        bail!(
            "the BTF is damaged: type {} is defined in terms of itself",
            id.0
        )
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
