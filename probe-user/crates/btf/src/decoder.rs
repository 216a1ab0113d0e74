//! Decodes types with btf-rs. No other file uses that crate.

use std::{io, path::Path};

use anyhow::{Context as _, Result, bail};
use btf_rs::{Backend, BtfType};

use crate::{
    Bytes, Field, Kind, Qualifier, Type, TypeId, blob::Blob, raw::Strings, record::RawMember,
};

/// btf-rs's view of one BTF file.
pub(crate) struct Decoder(btf_rs::Btf);

impl Decoder {
    /// Opens BTF that has no base.
    ///
    /// btf-rs decodes on demand only from a file that it maps itself. Given a slice it parses
    /// every type at once, which takes ten times as long as copying a vmlinux's BTF to a memfd. So
    /// a slice is used only where nothing can be mapped.
    pub fn new(bytes: &Blob) -> Result<Self> {
        let mapped = bytes.file().map_or_else(|| map_memfd(bytes), map);
        Ok(Self(mapped.or_else(|_| btf_rs::Btf::from_bytes(bytes))?))
    }

    /// Opens split BTF on top of this one.
    pub fn split(&self, bytes: &[u8]) -> Result<Self> {
        Ok(Self(btf_rs::Btf::from_split_bytes(bytes, &self.0)?))
    }

    /// Decodes the type `id`, borrowing its names from `strings`.
    ///
    /// `place` works out each member's position, because btf-rs is wrong about the bitfields of a
    /// struct without `kind_flag`.
    pub fn decode<'a>(
        &self,
        id: TypeId,
        strings: Strings<'a>,
        place: impl Fn(&'a str, RawMember) -> Result<Field<'a>>,
    ) -> Result<Type<'a>> {
        let name = |ty: &dyn BtfType| {
            let name = strings.get(ty.get_name_offset().unwrap_or(0));
            name.and_then(|name| str::from_utf8(name).ok())
                .context("the BTF is damaged: a name is not in its string table")
        };
        let field = |member: &btf_rs::Member| {
            let raw = RawMember {
                ty: referenced(member),
                bit_offset: member.bit_offset(),
                bitfield_size: member.bitfield_size(),
            };
            place(name(member)?, raw)
        };
        let record = |kind, ty: &btf_rs::Struct| {
            anyhow::Ok(Type::Record {
                kind,
                name: name(ty)?,
                size: bytes(ty.size()),
                fields: ty.members.iter().map(field).collect::<Result<_>>()?,
            })
        };
        let enumerator = |member: &dyn BtfType, is_signed, signed: i64, unsigned: u64| {
            let value = if is_signed {
                signed.into()
            } else {
                unsigned.into()
            };
            Ok((name(member)?, value))
        };
        let qualified = |qualifier, ty: &dyn BtfType| Type::Qualified {
            qualifier,
            target: referenced(ty),
        };

        let decoded = self.0.resolve_type_by_id(id.0);
        Ok(match decoded.context("the BTF is damaged")? {
            btf_rs::Type::Void => Type::Void,
            btf_rs::Type::Int(ty) => Type::Int {
                name: name(&ty)?,
                size: bytes(ty.size()),
            },
            btf_rs::Type::Float(ty) => Type::Float {
                name: name(&ty)?,
                size: bytes(ty.size()),
            },
            btf_rs::Type::Ptr(ty) => Type::Pointer(referenced(&ty)),
            btf_rs::Type::Array(ty) => Type::Array {
                element: referenced(&ty),
                len: ty.len() as u64,
            },
            btf_rs::Type::Struct(ty) => record(Kind::Struct, &ty)?,
            btf_rs::Type::Union(ty) => record(Kind::Union, &ty)?,
            btf_rs::Type::Enum(ty) => {
                let values = ty.members.iter().map(|member| {
                    let bits = member.val();
                    enumerator(
                        member,
                        ty.is_signed(),
                        bits.cast_signed().into(),
                        bits.into(),
                    )
                });
                Type::Enum {
                    name: name(&ty)?,
                    size: bytes(ty.size()),
                    values: values.collect::<Result<_>>()?,
                }
            }
            btf_rs::Type::Enum64(ty) => {
                let values = ty.members.iter().map(|member| {
                    let bits = member.val();
                    enumerator(member, ty.is_signed(), bits.cast_signed(), bits)
                });
                Type::Enum {
                    name: name(&ty)?,
                    size: bytes(ty.size()),
                    values: values.collect::<Result<_>>()?,
                }
            }
            btf_rs::Type::Fwd(ty) => Type::Forward {
                kind: if ty.is_union() {
                    Kind::Union
                } else {
                    Kind::Struct
                },
                name: name(&ty)?,
            },
            btf_rs::Type::Typedef(ty) => Type::Typedef {
                name: name(&ty)?,
                target: referenced(&ty),
            },
            btf_rs::Type::Const(ty) => qualified(Some(Qualifier::Const), &ty),
            btf_rs::Type::Volatile(ty) => qualified(Some(Qualifier::Volatile), &ty),
            btf_rs::Type::Restrict(ty) => qualified(Some(Qualifier::Restrict), &ty),
            btf_rs::Type::TypeTag(ty) => qualified(None, &ty),
            btf_rs::Type::Func(ty) => Type::Function {
                name: name(&ty)?,
                prototype: referenced(&ty),
            },
            btf_rs::Type::FuncProto(ty) => Type::Prototype {
                returns: TypeId(ty.return_type_id()),
                variadic: ty.parameters.last().is_some_and(|last| last.is_variadic()),
                parameters: (ty.parameters.iter())
                    .filter(|parameter| !parameter.is_variadic())
                    .map(|parameter| Ok((name(parameter)?, referenced(parameter))))
                    .collect::<Result<_>>()?,
            },
            other => bail!("the BTF is damaged: a {} is used as a type", other.name()),
        })
    }
}

fn map(path: &Path) -> io::Result<btf_rs::Btf> {
    btf_rs::Btf::from_file_with_backend(path, Backend::Mmap).map_err(io::Error::other)
}

/// Maps a copy of `bytes` in anonymous memory. The mapping outlives the file descriptor.
#[cfg(target_os = "linux")]
fn map_memfd(bytes: &[u8]) -> io::Result<btf_rs::Btf> {
    use std::{fs::File, io::Write as _, os::fd::AsRawFd as _};

    use nix::sys::memfd::{MFdFlags, memfd_create};

    let mut memfd = File::from(memfd_create(c"btf", MFdFlags::MFD_CLOEXEC)?);
    memfd.write_all(bytes)?;
    map(format!("/proc/self/fd/{}", memfd.as_raw_fd()).as_ref())
}

#[cfg(not(target_os = "linux"))]
fn map_memfd(_: &[u8]) -> io::Result<btf_rs::Btf> {
    Err(io::ErrorKind::Unsupported.into())
}

fn referenced(ty: &dyn BtfType) -> TypeId {
    TypeId(ty.get_type_id().unwrap_or(0))
}

fn bytes(size: usize) -> Bytes {
    Bytes(size as u64)
}
