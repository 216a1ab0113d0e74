//! The structs that pointers refer to, in the kernel's BTF and in the object's.

use std::{ptr, rc::Rc};

use foldhash::HashMap;
use kcompat_btf::{Btf, Kind, MAX_DEPTH, Type, TypeId, essential_name};

use super::value::{MemoryKind, StructId, Trust, Ty, Value};
use crate::load::ProgramLoad;

pub struct Types<'a> {
    load: &'a ProgramLoad<'a>,
    btfs: Vec<&'a Btf>,
    members: HashMap<StructId, Rc<[Member<'a>]>>,
}

/// A member, with an array's element standing for the array.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub name: &'a str,
    /// The type as declared, with its tags.
    pub ty: TypeId,
    /// The bytes that it has a part of.
    pub start: i64,
    pub end: i64,
    pub element_size: i64,
    pub is_bitfield: bool,
    pub is_array: bool,
}

/// What an access to a struct lands on: `btf_struct_walk`.
pub struct Found<'a> {
    pub name: &'a str,
    /// The type of the member, if it is a pointer.
    pub pointer: Option<TypeId>,
    pub is_in_union: bool,
    /// Whether the access goes on past the member's end.
    pub overruns: bool,
}

impl<'a> Types<'a> {
    pub fn new(load: &'a ProgramLoad<'a>) -> Self {
        Self {
            load,
            btfs: Vec::new(),
            members: HashMap::default(),
        }
    }

    /// Returns the id of the type `ty` of `btf`, behind its typedefs and qualifiers.
    pub fn intern(&mut self, btf: &'a Btf, ty: TypeId) -> StructId {
        let index =
            (self.btfs.iter().position(|known| ptr::eq(*known, btf))).unwrap_or_else(|| {
                self.btfs.push(btf);
                self.btfs.len() - 1
            });
        StructId {
            btf: index as u16,
            id: btf.resolve(ty).unwrap_or(ty),
        }
    }

    pub fn btf(&self, id: StructId) -> &'a Btf {
        self.btfs[usize::from(id.btf)]
    }

    /// Finds a type of the kernel's.
    pub fn find(&mut self, kind: Kind, name: &str) -> Option<StructId> {
        let (unit, id) = self.load.facts.definition(kind, name)?;
        Some(self.intern(unit.btf, id))
    }

    /// Whether the object defines the type, and not the kernel.
    pub fn is_local(&self, id: StructId) -> bool {
        (self.load.object.btf.as_ref()).is_some_and(|local| ptr::eq(local, self.btf(id)))
    }

    pub fn name(&self, id: StructId) -> &'a str {
        self.btf(id).name_of(id.id)
    }

    pub fn size(&self, id: StructId) -> i64 {
        self.btf(id).size_of(id.id).map_or(0, |size| size.0 as i64)
    }

    /// Returns the struct or union that the pointer type `ty` of `btf` points to.
    pub fn struct_behind(&mut self, btf: &'a Btf, ty: TypeId) -> Option<StructId> {
        let id = self.intern(btf, btf.pointee(ty)?);
        btf.is_composite(id.id).then_some(id)
    }

    /// Returns a pointer to `id`: a typed one for a struct, and else one to read-only memory.
    pub fn pointer_to(&self, id: StructId, trust: Trust) -> Value {
        match self.btf(id).is_composite(id.id) {
            true => Value::new(Ty::Struct(id, trust)),
            false => Value::memory(self.size(id) as u32, MemoryKind::ReadOnly),
        }
    }

    pub fn members(&mut self, id: StructId) -> Rc<[Member<'a>]> {
        let btf = self.btf(id);
        Rc::clone(
            self.members
                .entry(id)
                .or_insert_with(|| members_of(btf, id.id).into()),
        )
    }

    /// Returns the member that `size` bytes at `offset` of the struct `id` lie in. As in the
    /// kernel, the first member of a union that overlaps them decides.
    pub fn walk(&mut self, mut id: StructId, mut offset: i64, size: i64) -> Option<Found<'a>> {
        let btf = self.btf(id);
        let mut is_in_union = false;
        for _ in 0..MAX_DEPTH {
            let members = self.members(id);
            let is_union = matches!(
                btf.get_shallow(id.id),
                Ok(Type::Record {
                    kind: Kind::Union,
                    ..
                })
            );
            is_in_union |= is_union && members.len() != 1;
            let is_beyond = offset + size > self.size(id);
            let member = if is_beyond {
                members.last().filter(|last| {
                    last.is_array && last.start == last.end && last.start <= offset
                })?
            } else {
                let before_end = members
                    .iter()
                    .take_while(|member| member.start < offset + size);
                let mut touched = before_end.filter(|member| match member.is_bitfield {
                    true => offset <= member.start && member.end <= offset + size,
                    false => offset < member.end,
                });
                touched
                    .next()
                    .filter(|member| member.is_bitfield || member.start <= offset)?
            };
            let mut found = Found {
                name: member.name,
                pointer: None,
                is_in_union,
                overruns: false,
            };
            if member.is_bitfield {
                return Some(found);
            }
            let (inner, within) = (
                self.intern(btf, member.ty),
                (offset - member.start).checked_rem(member.element_size)?,
            );
            if btf.is_composite(inner.id) {
                (id, offset) = (inner, within);
                continue;
            }
            if btf.pointee(inner.id).is_some() {
                found.pointer = Some(member.ty);
                return (!is_beyond && within == 0 && size == member.element_size).then_some(found);
            }
            found.overruns = !is_beyond && offset + size > member.end;
            return Some(found);
        }
        None
    }

    /// Whether a struct called `wanted` starts at `offset` of the struct `id`: `btf_struct_ids_match`.
    pub fn has_struct_at(&mut self, mut id: StructId, mut offset: i64, wanted: &str) -> bool {
        let btf = self.btf(id);
        for _ in 0..MAX_DEPTH {
            if offset == 0 && essential_name(self.name(id)) == wanted {
                return true;
            }
            let members = self.members(id);
            let Some(member) = members
                .iter()
                .find(|member| (member.start..member.end).contains(&offset))
            else {
                break;
            };
            (id, offset) = (
                self.intern(btf, member.ty),
                (offset - member.start) % member.element_size.max(1),
            );
        }
        false
    }
}

pub fn members_of(btf: &Btf, id: TypeId) -> Vec<Member<'_>> {
    let Ok(Type::Record { fields, .. }) = btf.get(id) else {
        return Vec::new();
    };
    let size_of = |ty| {
        btf.size_of(ty)
            .map_or(0, |size| size.0.min(u32::MAX.into()) as i64)
    };
    let members = fields.iter().map(|field| {
        let (element, start) = (element_of(btf, field.ty), (field.offset.0 / 8) as i64);
        let bitfield_end = field
            .width
            .map(|width| (field.offset.0 + width.0).div_ceil(8) as i64);
        Member {
            name: field.name,
            ty: element,
            start,
            end: bitfield_end.unwrap_or_else(|| start + size_of(field.ty)),
            element_size: size_of(element),
            is_bitfield: bitfield_end.is_some(),
            is_array: element != field.ty,
        }
    });
    members.collect()
}

/// Returns the innermost element type of an array, or else `ty`.
pub fn element_of(btf: &Btf, mut ty: TypeId) -> TypeId {
    for _ in 0..MAX_DEPTH {
        match btf.resolve(ty).and_then(|id| btf.get_shallow(id)) {
            Ok(Type::Array { element, .. }) => ty = element,
            _ => break,
        }
    }
    ty
}
