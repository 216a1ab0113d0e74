//! CO-RE specs: the path from a type to a field. A spec is parsed by index in the local types, and
//! matched by name in the target types.

use anyhow::{Context as _, Result, bail, ensure};
use kcompat_btf::{Bits, Btf, MAX_DEPTH, Type, TypeId};

use super::compatible::fields_are_compatible;

/// The most anonymous members that one search descends into. Damaged BTF can multiply them.
const MAX_VISITED: usize = 10_000;

/// One step of a spec.
#[derive(Debug)]
pub(super) enum Accessor {
    /// A named member, and its local type.
    Member(String, TypeId),
    /// An array element. The first accessor always indexes the pointer to the root type.
    Index(u32),
}

/// The field that a spec leads to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    pub offset: Bits,
    pub ty: TypeId,
    pub width: Option<Bits>,
    pub is_member: bool,
    /// Whether this is the last member of its struct, where an empty array is a flexible array.
    is_last: bool,
}

/// Why a candidate does not match a spec.
#[derive(Clone, Debug)]
pub enum Mismatch {
    /// The type is of another kind or shape.
    Type,
    /// `within` has no member `name`, whose local type is `own`.
    Member {
        within: TypeId,
        name: String,
        own: TypeId,
    },
    /// The member exists, with the incompatible type `found`.
    Incompatible { name: String, found: TypeId },
    /// `array` is not an array, or is too short.
    Index { index: u32, array: TypeId },
    /// The enum `within` has no enumerator `name`.
    Value { within: TypeId, name: String },
}

/// A member, with its offset through the anonymous members around it.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub offset: Bits,
    pub ty: TypeId,
    pub width: Option<Bits>,
    is_last: bool,
}

impl Field {
    fn root(btf: &Btf, ty: TypeId, index: u32) -> Result<Self> {
        let start = Self {
            offset: Bits(0),
            ty,
            width: None,
            is_member: false,
            is_last: false,
        };
        start.element(btf, ty, index)
    }

    fn element(self, btf: &Btf, ty: TypeId, index: u32) -> Result<Self> {
        let size = if index == 0 {
            Bits(0)
        } else {
            btf.size_of(ty)?.into()
        };
        Ok(Self {
            offset: self.offset + Bits(size.0.saturating_mul(index.into())),
            ty: btf.resolve(ty)?,
            width: None,
            is_member: false,
            is_last: false,
        })
    }

    /// Returns the element `index`, if this is an array that has it.
    fn index(self, btf: &Btf, index: u32) -> Result<Option<Self>> {
        match btf.get_shallow(self.ty)? {
            Type::Array { element, len }
                if u64::from(index) < len || (len == 0 && self.is_last) =>
            {
                self.element(btf, element, index).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn member(self, btf: &Btf, found: Member) -> Result<Self> {
        Ok(Self {
            offset: self.offset + found.offset,
            ty: btf.resolve(found.ty)?,
            width: found.width,
            is_member: true,
            is_last: found.is_last,
        })
    }
}

/// Mirrors `bpf_core_parse_spec`.
pub(super) fn parse(btf: &Btf, root: TypeId, indices: &[u32]) -> Result<(Vec<Accessor>, Field)> {
    const OUT_OF_TYPE: &str = "a relocation leads out of its type";
    let (&first, rest) = indices.split_first().context(OUT_OF_TYPE)?;
    let (mut accessors, mut field) = (vec![Accessor::Index(first)], Field::root(btf, root, first)?);
    for &index in rest {
        field = match btf.get(field.ty)? {
            Type::Record { fields, .. } => {
                let member = fields.get(index as usize).context(OUT_OF_TYPE)?;
                if !member.name.is_empty() {
                    accessors.push(Accessor::Member(member.name.to_owned(), member.ty));
                }
                let is_last = index as usize + 1 == fields.len();
                field.member(
                    btf,
                    Member {
                        offset: member.offset,
                        ty: member.ty,
                        width: member.width,
                        is_last,
                    },
                )?
            }
            Type::Array { .. } => {
                accessors.push(Accessor::Index(index));
                field.index(btf, index)?.context(OUT_OF_TYPE)?
            }
            _ => bail!(OUT_OF_TYPE),
        };
    }
    Ok((accessors, field))
}

/// Formats `accessors` as C would after the type's name.
pub(super) fn format(accessors: &[Accessor]) -> String {
    let word = |(position, accessor): (usize, &Accessor)| match accessor {
        Accessor::Member(name, _) => format!(".{name}"),
        Accessor::Index(0) if position == 0 => String::new(),
        Accessor::Index(index) => format!("[{index}]"),
    };
    accessors.iter().enumerate().map(word).collect()
}

/// Mirrors `bpf_core_spec_match`: follows `accessors` from the type `root` of `btf`.
pub(super) fn match_target(
    local: &Btf,
    accessors: &[Accessor],
    btf: &Btf,
    root: TypeId,
) -> Result<Result<Field, Mismatch>> {
    let Some((&Accessor::Index(first), rest)) = accessors.split_first() else {
        return Ok(Err(Mismatch::Type));
    };
    let mut field = Field::root(btf, root, first)?;
    for accessor in rest {
        let next = match accessor {
            &Accessor::Index(index) => field.index(btf, index)?.ok_or(Mismatch::Index {
                index,
                array: field.ty,
            }),
            Accessor::Member(name, own) => match find_member(btf, field.ty, name)? {
                Some(found) if fields_are_compatible((local, *own), (btf, found.ty))? => {
                    Ok(field.member(btf, found)?)
                }
                Some(found) => Err(Mismatch::Incompatible {
                    name: name.clone(),
                    found: found.ty,
                }),
                None => Err(Mismatch::Member {
                    within: field.ty,
                    name: name.clone(),
                    own: *own,
                }),
            },
        };
        match next {
            Ok(next) => field = next,
            Err(mismatch) => return Ok(Err(mismatch)),
        }
    }
    Ok(Ok(field))
}

/// Returns the member `name` of the struct or union `within`.
pub fn find_member(btf: &Btf, within: TypeId, name: &str) -> Result<Option<Member>> {
    search(btf, within, name, 0, &mut 0)
}

fn search(
    btf: &Btf,
    within: TypeId,
    name: &str,
    depth: usize,
    visited: &mut usize,
) -> Result<Option<Member>> {
    *visited += 1;
    ensure!(
        depth < MAX_DEPTH && *visited < MAX_VISITED,
        "the BTF is damaged: a type contains itself"
    );
    for found in btf.fields_named(btf.resolve(within)?, name) {
        let (field, is_last) = found?;
        if field.name == name {
            return Ok(Some(Member {
                offset: field.offset,
                ty: field.ty,
                width: field.width,
                is_last,
            }));
        }
        if field.name.is_empty()
            && let Some(found) = search(btf, field.ty, name, depth + 1, visited)?
        {
            return Ok(Some(Member {
                offset: field.offset + found.offset,
                ..found
            }));
        }
    }
    Ok(None)
}
