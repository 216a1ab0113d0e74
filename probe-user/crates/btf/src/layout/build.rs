//! Builds [`Shape`]s from BTF.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use foldhash::HashMap;

use super::{Body, Member, Pointee, Shape, ShapePool, Spelling, TypeName, sharing::Fingerprints};
use crate::{
    Bits, Btf, Bytes, Kind, MAX_DEPTH, Type, TypeId,
    types::{Scalar, nesting_error},
};

/// The most members that one type may have at all depths together. Nested unions can multiply them.
const MAX_NODES: u64 = 1_000_000;

/// Builds the shapes of one BTF, each once.
pub struct ShapeBuilder<'a> {
    btf: &'a Btf,
    built: HashMap<TypeId, Arc<Shape>>,
    spelled: HashMap<TypeId, (Arc<Shape>, Arc<Spelling>)>,
    /// The types that are being built, the outermost first.
    path: Vec<TypeId>,
    shared: Option<Fingerprints<'a>>,
}

impl<'a> ShapeBuilder<'a> {
    pub fn new(btf: &'a Btf) -> Self {
        Self {
            btf,
            built: HashMap::default(),
            spelled: HashMap::default(),
            path: Vec::new(),
            shared: None,
        }
    }

    /// Returns a builder that takes shapes from `pool` where it can, and adds those that it builds.
    pub fn sharing(btf: &'a Btf, pool: &'a ShapePool) -> Self {
        Self {
            shared: Some(Fingerprints::new(btf, pool)),
            ..Self::new(btf)
        }
    }

    /// Returns the definition `id` as a member called `name`. A typedef is spelled as its target.
    pub fn definition(&mut self, name: &str, id: TypeId) -> Result<Member> {
        let id = match self.btf.get_shallow(id)? {
            Type::Typedef { target, .. } => target,
            _ => id,
        };
        self.path.clear();
        self.member(name, id)
    }

    fn member(&mut self, name: &str, id: TypeId) -> Result<Member> {
        let (shape, spelling) = match self.spelled.get(&id) {
            Some(known) => known.clone(),
            None => {
                let both = (self.shape(id)?, Arc::new(Spelling::of(self.btf, id)?));
                self.spelled.entry(id).or_insert(both).clone()
            }
        };
        Ok(Member {
            name: name.to_owned(),
            shape,
            spelling,
            offset: Bits(0),
            width: None,
        })
    }

    fn shape(&mut self, id: TypeId) -> Result<Arc<Shape>> {
        let (given, id) = (id, self.btf.resolve(id)?);
        // BTF deduplicates identical anonymous types, so only their typedefs tell them apart.
        let alias = self
            .btf
            .is_anonymous(id)
            .then(|| self.btf.last_typedef(given))
            .flatten();
        let key = alias.unwrap_or(id);
        if let Some(shape) = self.built.get(&key) {
            return Ok(Arc::clone(shape));
        }
        let shared = (self.shared.as_mut()).and_then(|shared| Some((shared.pool, shared.of(key)?)));
        let shape = match shared {
            Some((pool, fingerprint)) => match pool.get(fingerprint) {
                Some(shape) => shape,
                None => pool.add(fingerprint, self.build(id, alias)?),
            },
            None => self.build(id, alias)?,
        };
        self.built.insert(key, Arc::clone(&shape));
        Ok(shape)
    }

    /// Builds the shape of `id`, which is named after the typedef `alias` if it has one.
    fn build(&mut self, id: TypeId, alias: Option<TypeId>) -> Result<Arc<Shape>> {
        let ty = self.btf.get(id)?;
        let name = match (&ty, alias) {
            (_, Some(alias)) => TypeName::new(Kind::Typedef, self.btf.name_of(alias)),
            (Type::Record { kind, name, .. }, _) => TypeName::new(*kind, name),
            (Type::Enum { name, .. }, _) => TypeName::new(Kind::Enum, name),
            _ => None,
        };
        self.path.push(id);
        if self.path.len() > MAX_DEPTH + 1 {
            return Err(nesting_error(&self.path));
        }
        let (size, body) = match ty {
            Type::Function { prototype, .. } => {
                let shape = self.shape(prototype);
                self.path.pop();
                return shape;
            }
            ty => self.body(id, ty)?,
        };
        self.path.pop();
        ensure!(
            body.node_count() <= MAX_NODES,
            "a type has more than 1,000,000 members at all depths, which is the limit"
        );
        let mut shape = Shape::new(size, body);
        shape.name = name;
        let shape = Arc::new(shape);
        // A member's shape may have been built earlier, in which case `path` did not count it.
        if shape.height > MAX_DEPTH + 1 {
            return Err(nesting_error(&[]));
        }
        Ok(shape)
    }

    fn body(&mut self, id: TypeId, ty: Type<'_>) -> Result<(Bytes, Body)> {
        Ok(match ty {
            Type::Int { size, .. } => match self.btf.scalar(id) {
                Some(Scalar::Integer(kind)) => (size, Body::Integer(Some(kind))),
                _ => (size, Body::Float { is_int_kind: true }),
            },
            Type::Float { size, .. } => (size, Body::Float { is_int_kind: false }),
            Type::Pointer(target) => (
                self.btf.pointer_size(),
                Body::Pointer(Pointee::of(self.btf, target)?),
            ),
            Type::Array { element, len } => {
                let element = self.shape(element)?;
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
                    let member = self.member(field.name, field.ty)?;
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
                        is_signed: self.btf.is_signed_enum(id),
                    },
                )
            }
            Type::Prototype {
                returns,
                parameters,
                variadic,
            } => {
                let returns = Box::new(self.member("return", returns)?);
                let parameters = parameters
                    .into_iter()
                    .map(|(name, ty)| self.member(name, ty));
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
