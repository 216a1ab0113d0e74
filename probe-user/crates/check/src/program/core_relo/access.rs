//! The way from a type to a field: by indices in the object's types, and by names in the kernel's.

use anyhow::{Context as _, Result, bail, ensure};
use kcompat_btf::{Bits, Btf, MAX_DEPTH, Type, TypeId};

use super::compatible::fields_are_compatible;

/// The most anonymous members that one search opens. Damaged BTF can multiply them.
const MAX_OPENED: usize = 10_000;

#[derive(Debug)]
pub(super) enum Step {
    /// A named member, and the type that the object takes it to have.
    Member(String, TypeId),
    /// An element of an array or, as the first step, of what the pointer points to.
    Index(u32),
}

/// Where a way leads.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub offset: Bits,
    pub ty: TypeId,
    pub width: Option<Bits>,
    pub is_member: bool,
    /// Whether it is the last member of its struct, where an empty array is a flexible one.
    is_last: bool,
}

/// Why a kernel's type does not have what a relocation asks for.
#[derive(Clone, Debug)]
pub enum Mismatch {
    /// The type is of another kind or shape.
    Type,
    Member {
        within: TypeId,
        name: String,
        own: TypeId,
    },
    /// The member is there, with a type that cannot stand in.
    Incompatible {
        name: String,
        found: TypeId,
    },
    Index {
        index: u32,
        array: TypeId,
    },
    Value {
        within: TypeId,
        name: String,
    },
}

/// A member, found through the anonymous ones around it.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub offset: Bits,
    pub ty: TypeId,
    pub width: Option<Bits>,
    is_last: bool,
}

impl Place {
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

    /// The element `index`, if this is an array that has it.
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

pub(super) fn parse(btf: &Btf, root: TypeId, indices: &[u32]) -> Result<(Vec<Step>, Place)> {
    const ASTRAY: &str = "a relocation leads out of its type";
    let (&first, rest) = indices.split_first().context(ASTRAY)?;
    let (mut steps, mut place) = (vec![Step::Index(first)], Place::root(btf, root, first)?);
    for &index in rest {
        place = match btf.get(place.ty)? {
            Type::Record { fields, .. } => {
                let field = fields.get(index as usize).context(ASTRAY)?;
                if !field.name.is_empty() {
                    steps.push(Step::Member(field.name.to_owned(), field.ty));
                }
                let is_last = index as usize + 1 == fields.len();
                place.member(
                    btf,
                    Member {
                        offset: field.offset,
                        ty: field.ty,
                        width: field.width,
                        is_last,
                    },
                )?
            }
            Type::Array { .. } => {
                steps.push(Step::Index(index));
                place.index(btf, index)?.context(ASTRAY)?
            }
            _ => bail!(ASTRAY),
        };
    }
    Ok((steps, place))
}

/// As C would write `steps` after the type's name.
pub(super) fn spell(steps: &[Step]) -> String {
    let word = |(position, step): (usize, &Step)| match step {
        Step::Member(name, _) => format!(".{name}"),
        Step::Index(0) if position == 0 => String::new(),
        Step::Index(index) => format!("[{index}]"),
    };
    steps.iter().enumerate().map(word).collect()
}

pub(super) fn follow(
    local: &Btf,
    steps: &[Step],
    btf: &Btf,
    root: TypeId,
) -> Result<Result<Place, Mismatch>> {
    let Some((&Step::Index(first), rest)) = steps.split_first() else {
        return Ok(Err(Mismatch::Type));
    };
    let mut place = Place::root(btf, root, first)?;
    for step in rest {
        let next = match step {
            &Step::Index(index) => place.index(btf, index)?.ok_or(Mismatch::Index {
                index,
                array: place.ty,
            }),
            Step::Member(name, own) => match find_member(btf, place.ty, name)? {
                Some(found) if fields_are_compatible((local, *own), (btf, found.ty))? => {
                    Ok(place.member(btf, found)?)
                }
                Some(found) => Err(Mismatch::Incompatible {
                    name: name.clone(),
                    found: found.ty,
                }),
                None => Err(Mismatch::Member {
                    within: place.ty,
                    name: name.clone(),
                    own: *own,
                }),
            },
        };
        match next {
            Ok(next) => place = next,
            Err(miss) => return Ok(Err(miss)),
        }
    }
    Ok(Ok(place))
}

/// The member `name` of the struct or union `within`.
pub fn find_member(btf: &Btf, within: TypeId, name: &str) -> Result<Option<Member>> {
    search(btf, within, name, 0, &mut 0)
}

fn search(
    btf: &Btf,
    within: TypeId,
    name: &str,
    depth: usize,
    opened: &mut usize,
) -> Result<Option<Member>> {
    *opened += 1;
    ensure!(
        depth < MAX_DEPTH && *opened < MAX_OPENED,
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
            && let Some(found) = search(btf, field.ty, name, depth + 1, opened)?
        {
            return Ok(Some(Member {
                offset: field.offset + found.offset,
                ..found
            }));
        }
    }
    Ok(None)
}
