//! Finds the member at a path by reading only the records on the way to it.
//!
//! `kcompat_btf::layout::locate` lays out the whole struct, which for the members of a plan would
//! take a large part of the time to start.

use anyhow::{Result, ensure};
use kcompat_btf::{
    Bits, Btf, Type, TypeId,
    layout::path::{self, Step},
};

/// The most anonymous structs and unions that one step looks into. Damaged BTF can have a cycle.
const MAX_ANONYMOUS: usize = 10_000;

/// A member, with its offset from the start of the path's root.
#[derive(Clone, Copy)]
pub struct Member {
    pub ty: TypeId,
    pub offset: Bits,
    /// The width, if the member is a bitfield.
    width: Option<Bits>,
}

impl Member {
    /// Returns the member at `path` in the definitions `roots` of its struct. Fails if they
    /// disagree, since any may be the wrong one.
    pub fn find(btf: &Btf, roots: &[TypeId], path: &str) -> Result<Option<Self>> {
        let mut found = Vec::from_iter(roots.iter().map(|&ty| Self::at(ty, Bits(0))));
        for step in path::parse(path)?.1 {
            for outer in std::mem::take(&mut found) {
                match &step {
                    Step::Member(name) => found.extend(outer.members(btf, name.as_str())?),
                    &Step::Index(index) => found.extend(outer.element(btf, index)?),
                }
            }
        }
        for pair in found.windows(2) {
            ensure!(
                pair[0].offset == pair[1].offset && pair[0].size(btf)? == pair[1].size(btf)?,
                "{path} is ambiguous: it names members at different places"
            );
        }
        Ok(found.first().copied())
    }

    pub fn size(self, btf: &Btf) -> Result<Bits> {
        self.width
            .map_or_else(|| Ok(btf.size_of(self.ty)?.into()), Ok)
    }

    fn at(ty: TypeId, offset: Bits) -> Self {
        Self {
            ty,
            offset,
            width: None,
        }
    }

    /// Returns the members called `name`, with those of anonymous structs and unions.
    fn members(self, btf: &Btf, name: &str) -> Result<Vec<Self>> {
        let (mut found, mut pending, mut seen) = (Vec::new(), vec![self], 0);
        while let Some(outer) = pending.pop() {
            for field in btf.fields_named(btf.resolve(outer.ty)?, name) {
                let (field, _) = field?;
                let member = Self {
                    ty: field.ty,
                    offset: outer.offset + field.offset,
                    width: field.width,
                };
                seen += 1;
                ensure!(
                    seen <= MAX_ANONYMOUS,
                    "a type has too many anonymous members"
                );
                match field.name {
                    "" => pending.push(member),
                    _ => found.push(member),
                }
            }
        }
        Ok(found)
    }

    fn element(self, btf: &Btf, index: u64) -> Result<Option<Self>> {
        Ok(match btf.get_shallow(btf.resolve(self.ty)?)? {
            // An array of length 0 is a flexible array.
            Type::Array { element, len } if index < len || len == 0 => {
                let shift = Bits::from(btf.size_of(element)?).0.saturating_mul(index);
                Some(Self::at(element, self.offset + Bits(shift)))
            }
            _ => None,
        })
    }
}
