//! Decodes types. No other file uses btf-rs.
//!
//! btf-rs walks a whole file to open it, so it is given one record at a time: those that have a
//! list of members, enumerators or parameters. The others are a word or two, which are read in place.

use anyhow::{Context as _, Result, bail};
use btf_rs::BtfType;

use crate::{
    Btf, Bytes, Kind, Qualifier, Type, TypeId,
    record::{RawMember, Record, kind},
    write::file_header,
};

impl Btf {
    /// Decodes the type `id`.
    pub fn get(&self, id: TypeId) -> Result<Type<'_>> {
        if id == TypeId::VOID {
            return Ok(Type::Void);
        }
        let missing = || format!("the BTF is damaged: it has no type {}", id.0);
        let record = self.record(id).with_context(missing)?;
        let name = || self.name_at(record.name_offset());
        let (size, target) = (Bytes(record.size().into()), record.type_id());
        let qualified = |qualifier| Type::Qualified { qualifier, target };
        Ok(match record.kind() {
            kind::INT => Type::Int {
                name: name()?,
                size,
            },
            kind::FLOAT => Type::Float {
                name: name()?,
                size,
            },
            kind::PTR => Type::Pointer(target),
            kind::ARRAY => Type::Array {
                element: record.array_element(),
                len: record.array_len().into(),
            },
            kind::FWD => Type::Forward {
                kind: if record.kind_flag() {
                    Kind::Union
                } else {
                    Kind::Struct
                },
                name: name()?,
            },
            kind::TYPEDEF => Type::Typedef {
                name: name()?,
                target,
            },
            kind::CONST => qualified(Some(Qualifier::Const)),
            kind::VOLATILE => qualified(Some(Qualifier::Volatile)),
            kind::RESTRICT => qualified(Some(Qualifier::Restrict)),
            kind::TYPE_TAG => qualified(None),
            kind::FUNC => Type::Function {
                name: name()?,
                prototype: target,
            },
            _ => self.decode_list(name()?, size, parse(record)?)?,
        })
    }

    fn decode_list<'a>(&'a self, name: &'a str, size: Bytes, ty: btf_rs::Type) -> Result<Type<'a>> {
        let name_of = |item: &dyn BtfType| self.name_at(item.get_name_offset().unwrap_or(0));
        let type_of = |item: &dyn BtfType| TypeId(item.get_type_id().unwrap_or(0));
        // btf-rs is wrong about the bitfields of a struct without `kind_flag`, so `field` places them.
        let field = |member: &btf_rs::Member| {
            let raw = RawMember {
                ty: type_of(member),
                bit_offset: member.bit_offset(),
                bitfield_size: member.bitfield_size(),
            };
            self.field(name_of(member)?, raw)
        };
        let record = |kind, ty: &btf_rs::Struct| {
            anyhow::Ok(Type::Record {
                kind,
                name,
                size,
                fields: ty.members.iter().map(field).collect::<Result<_>>()?,
            })
        };
        let enumerator = |member: &dyn BtfType, is_signed, signed: i64, unsigned: u64| {
            let value = if is_signed {
                signed.into()
            } else {
                unsigned.into()
            };
            Ok((name_of(member)?, value))
        };
        Ok(match ty {
            btf_rs::Type::Struct(ty) => record(Kind::Struct, &ty)?,
            btf_rs::Type::Union(ty) => record(Kind::Union, &ty)?,
            btf_rs::Type::Enum(ty) => {
                let values = ty.members.iter().map(|member| {
                    let bits = member.val();
                    let signed = bits.cast_signed().into();
                    enumerator(member, ty.is_signed(), signed, bits.into())
                });
                let values = values.collect::<Result<_>>()?;
                Type::Enum { name, size, values }
            }
            btf_rs::Type::Enum64(ty) => {
                let values = ty.members.iter().map(|member| {
                    let bits = member.val();
                    enumerator(member, ty.is_signed(), bits.cast_signed(), bits)
                });
                let values = values.collect::<Result<_>>()?;
                Type::Enum { name, size, values }
            }
            btf_rs::Type::FuncProto(ty) => Type::Prototype {
                returns: TypeId(ty.return_type_id()),
                variadic: ty.parameters.last().is_some_and(|last| last.is_variadic()),
                parameters: (ty.parameters.iter())
                    .filter(|parameter| !parameter.is_variadic())
                    .map(|parameter| Ok((name_of(parameter)?, type_of(parameter))))
                    .collect::<Result<_>>()?,
            },
            other => bail!("the BTF is damaged: a {} is used as a type", other.name()),
        })
    }

    fn name_at(&self, offset: u32) -> Result<&str> {
        self.str_at(offset)
            .context("the BTF is damaged: a name is not in its string table")
    }
}

/// Parses `record` as the only type of a file whose only string is the empty one.
fn parse(record: Record<'_>) -> Result<btf_rs::Type> {
    let header = file_header(record.big_endian, record.bytes.len(), 1);
    let after_name = record.bytes.get(4..).unwrap_or_default();
    let file = [&header[..], &[0; 4], after_name, &[0]].concat();
    let parsed = btf_rs::Btf::from_bytes(&file).and_then(|btf| btf.resolve_type_by_id(1));
    parsed.context("the BTF is damaged")
}
