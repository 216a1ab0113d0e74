//! From BTF to [`Shape`]s.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use foldhash::HashMap;

use super::{Body, Member, Shape, spell};
use crate::btf::{Bits, Btf, Bytes, MAX_DEPTH, Type, TypeId};

/// The most members that one type may have at every depth. Nested unions can multiply them.
const MAX_WEIGHT: u64 = 1_000_000;

/// Builds the shapes of one BTF, each once.
pub struct Builder<'a> {
    btf: &'a Btf,
    built: HashMap<TypeId, Arc<Shape>>,
}

impl<'a> Builder<'a> {
    pub fn new(btf: &'a Btf) -> Self {
        Self {
            btf,
            built: HashMap::default(),
        }
    }

    /// The definition `id`, as a member that has its name: a typedef is spelled as its target.
    pub fn definition(&mut self, name: &str, id: TypeId) -> Result<Member> {
        let id = match self.btf.get(id)? {
            Type::Typedef { target, .. } => target,
            _ => id,
        };
        self.member(name, id, 0)
    }

    fn member(&mut self, name: &str, id: TypeId, depth: usize) -> Result<Member> {
        Ok(Member {
            name: name.to_owned(),
            shape: self.shape(id, depth)?,
            spelling: spell::spell(self.btf, id)?,
            offset: Bits(0),
            width: None,
        })
    }

    fn shape(&mut self, id: TypeId, depth: usize) -> Result<Arc<Shape>> {
        ensure!(
            depth < MAX_DEPTH,
            "the BTF is damaged: a type contains itself"
        );
        let (given, id) = (id, self.btf.resolve(id)?);
        // Anonymous types that are alike are one in BTF, and only their typedefs tell them apart.
        let alias = self
            .btf
            .is_anonymous(id)
            .then(|| self.btf.last_typedef(given))
            .flatten();
        let key = alias.unwrap_or(id);
        if let Some(shape) = self.built.get(&key) {
            return Ok(Arc::clone(shape));
        }
        let ty = self.btf.get(id)?;
        let name = match (&ty, alias) {
            (_, Some(alias)) => self.btf.name_of(alias).to_owned(),
            (Type::Record { kind, name, .. }, _) if !name.is_empty() => {
                format!("{} {name}", kind.keyword())
            }
            (Type::Enum { name, .. }, _) if !name.is_empty() => format!("enum {name}"),
            _ => String::new(),
        };
        let (size, body) = match ty {
            Type::Function { prototype, .. } => return self.shape(prototype, depth + 1),
            ty => self.body(ty, depth + 1)?,
        };
        ensure!(
            body.weight() <= MAX_WEIGHT,
            "a type has more than {MAX_WEIGHT} members in all"
        );
        let mut shape = Shape::new(size, body);
        shape.name = name;
        let shape = Arc::new(shape);
        ensure!(
            shape.height <= MAX_DEPTH,
            "types are nested more than {MAX_DEPTH} deep"
        );
        self.built.insert(key, Arc::clone(&shape));
        Ok(shape)
    }

    fn body(&mut self, ty: Type<'_>, depth: usize) -> Result<(Bytes, Body)> {
        Ok(match ty {
            Type::Int { size, .. } => (size, Body::Integer),
            Type::Float { size, .. } => (size, Body::Float),
            Type::Pointer(target) => (
                self.btf.pointer_size(),
                Body::Pointer {
                    to: spell::pointee(self.btf, target)?,
                },
            ),
            Type::Array { element, len } => {
                let element = self.shape(element, depth)?;
                let size = element
                    .size
                    .0
                    .checked_mul(len)
                    .filter(|&size| size <= u64::from(u32::MAX));
                (
                    Bytes(size.context("the BTF is damaged: an array is larger than 4 GiB")?),
                    Body::Array { len, element },
                )
            }
            Type::Record {
                kind, size, fields, ..
            } => {
                let mut members = Vec::with_capacity(fields.len());
                for field in fields {
                    let member = self.member(field.name, field.ty, depth)?;
                    members.push(Member {
                        offset: field.offset,
                        width: field.width,
                        ..member
                    });
                }
                (size, Body::Record { kind, members })
            }
            Type::Enum { size, values, .. } => {
                let values = values
                    .into_iter()
                    .map(|(name, value)| (name.to_owned(), value));
                (
                    size,
                    Body::Enum {
                        values: values.collect(),
                    },
                )
            }
            Type::Prototype {
                returns,
                parameters,
                variadic,
            } => {
                let returns = Box::new(self.member("return", returns, depth)?);
                let parameters = parameters
                    .into_iter()
                    .map(|(name, ty)| self.member(name, ty, depth));
                (
                    Bytes(0),
                    Body::Function {
                        returns,
                        parameters: parameters.collect::<Result<_>>()?,
                        variadic,
                    },
                )
            }
            _ => (Bytes(0), Body::Opaque),
        })
    }
}
