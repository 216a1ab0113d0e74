//! A type with everything that it holds by value, independent of the BTF that it came from.

use std::{
    fmt,
    hash::{BuildHasher as _, Hash, Hasher},
    mem::discriminant,
    sync::Arc,
};

use foldhash::quality::FixedState;

use super::{Pointee, Spelling};
use crate::{Bits, Bytes, Integer, Kind};

/// The layout of a type, with typedefs and qualifiers skipped.
#[derive(Debug)]
pub struct Shape {
    /// The name of a struct, union or enum. It is not part of the layout.
    pub name: Option<TypeName>,
    pub size: Bytes,
    pub body: Body,
    /// A hash of the outer layout and of the layouts of all members.
    pub digest: u64,
    /// A hash of the outer layout: the size, and each member's name, offset, size and kind.
    pub outer_digest: u64,
    /// The number of shapes in this tree, which bounds the work of walking it.
    node_count: u64,
    /// The height of this tree, which bounds the stack needed to walk it.
    pub(super) height: usize,
}

/// The tag of a struct, union or enum, or the name of its typedef if it has no tag.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct TypeName {
    pub kind: Kind,
    pub name: String,
}

impl TypeName {
    pub(super) fn new(kind: Kind, name: &str) -> Option<Self> {
        let name = name.to_owned();
        (!name.is_empty()).then_some(Self { kind, name })
    }
}

impl fmt::Display for TypeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Typedef => f.write_str(&self.name),
            kind => write!(f, "{} {}", kind.keyword(), self.name),
        }
    }
}

#[derive(Debug)]
pub enum Body {
    /// `void`, or a type that is declared and not defined.
    Opaque,
    /// `None` in a lock of version 1, which does not record signedness.
    Integer(Option<Integer>),
    Float {
        /// Whether the type is encoded as a `BTF_KIND_INT`, as floats were before Linux 5.13.
        is_int_kind: bool,
    },
    Pointer(Pointee),
    Array {
        len: u64,
        element: Arc<Shape>,
    },
    /// A struct or a union.
    Record {
        kind: Kind,
        members: Vec<Member>,
    },
    Enum {
        values: Vec<(String, i128)>,
        /// `None` if BTF may have dropped the values' signs or upper halves.
        is_signed: Option<bool>,
    },
    /// The parameters are members whose offsets are all zero.
    Function {
        returns: Box<Member>,
        parameters: Vec<Member>,
        variadic: bool,
    },
}

impl Body {
    /// Returns the number of shapes in a tree with this body at its root.
    pub(super) fn node_count(&self) -> u64 {
        1 + self.children().map(|child| child.node_count).sum::<u64>()
    }

    fn children(&self) -> impl Iterator<Item = &Shape> {
        let (single, members) = match self {
            Self::Array { element, .. } => (Some(element), &[][..]),
            Self::Record { members, .. } => (None, &members[..]),
            Self::Function {
                returns,
                parameters,
                ..
            } => (Some(&returns.shape), &parameters[..]),
            _ => (None, &[][..]),
        };
        single
            .into_iter()
            .chain(members.iter().map(|member| &member.shape))
            .map(|shape| &**shape)
    }
}

/// A member of a struct or a union, or a parameter.
#[derive(Clone, Debug)]
pub struct Member {
    /// Empty if the member is anonymous.
    pub name: String,
    pub spelling: Arc<Spelling>,
    /// The offset within the struct or union that declares the member.
    pub offset: Bits,
    /// The width, if the member is a bitfield.
    pub width: Option<Bits>,
    pub shape: Arc<Shape>,
}

impl Member {
    pub fn size(&self) -> Bits {
        self.width.unwrap_or_else(|| self.shape.size.into())
    }

    /// Whether both members have the same C declaration, down to the members of their anonymous members.
    pub fn is_declared_as(&self, other: &Self) -> bool {
        let is_same = |(left, right): (&Self, &Self)| match left.name.as_str() {
            "" => left.is_declared_as(right),
            _ => left.declaration() == right.declaration(),
        };
        let members = [self, other].map(|side| side.shape.members());
        let is_same_inside = match (&self.shape.body, &other.shape.body) {
            _ if Arc::ptr_eq(&self.shape, &other.shape) => true,
            (Body::Enum { values, .. }, Body::Enum { values: others, .. }) => values == others,
            _ => {
                members[0].len() == members[1].len()
                    && members[0].iter().zip(members[1]).all(is_same)
            }
        };
        self.declaration() == other.declaration() && is_same_inside
    }

    fn declaration(&self) -> (&str, &Spelling, Bits, Option<Bits>, Bits) {
        (
            &self.name,
            &self.spelling,
            self.offset,
            self.width,
            self.size(),
        )
    }
}

/// A named member, with its offset from the outermost struct of the anonymous members around it.
#[derive(Clone, Copy, Debug)]
pub struct FlatMember<'a> {
    pub member: &'a Member,
    pub offset: Bits,
}

impl Shape {
    pub fn new(size: Bytes, body: Body) -> Self {
        let height = 1 + body.children().map(|child| child.height).max().unwrap_or(0);
        let mut shape = Self {
            name: None,
            size,
            node_count: body.node_count(),
            height,
            body,
            digest: 0,
            outer_digest: 0,
        };
        let mut hasher = FixedState::default().build_hasher();
        let members = shape.members_by_offset();
        shape.hash_outer(&members, &mut hasher);
        let outer_digest = hasher.finish();
        shape.hash_contents(&members, &mut hasher);
        (shape.outer_digest, shape.digest) = (outer_digest, hasher.finish());
        shape
    }

    /// Returns the direct members of a struct or a union.
    pub fn members(&self) -> &[Member] {
        match &self.body {
            Body::Record { members, .. } => members,
            _ => &[],
        }
    }

    /// Returns the named members, including those inside anonymous structs and unions.
    pub fn flat_members(&self) -> Vec<FlatMember<'_>> {
        let mut flat = Vec::with_capacity(self.members().len());
        self.flatten_into(Bits(0), &mut flat);
        flat
    }

    fn flatten_into<'a>(&'a self, start: Bits, flat: &mut Vec<FlatMember<'a>>) {
        for member in self.members() {
            let offset = start + member.offset;
            match member.name.as_str() {
                "" => member.shape.flatten_into(offset, flat),
                _ => flat.push(FlatMember { member, offset }),
            }
        }
    }

    /// Returns the names of the members, enumerators or parameters.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let names: Vec<_> = match &self.body {
            Body::Enum { values, .. } => values.iter().map(|(name, _)| name).collect(),
            Body::Function { parameters, .. } => {
                parameters.iter().map(|parameter| &parameter.name).collect()
            }
            _ => self
                .flat_members()
                .iter()
                .map(|flat| &flat.member.name)
                .collect(),
        };
        names.into_iter().map(String::as_str)
    }

    /// Describes the kind of type in words, without signedness, array length or prototype.
    pub fn kind(&self) -> String {
        match &self.body {
            Body::Opaque => "void".to_owned(),
            Body::Integer(_) => "integer".to_owned(),
            Body::Float { .. } => "float".to_owned(),
            Body::Pointer(to) => format!("pointer to {}", to.outline),
            Body::Array { element, .. } => format!("array of {}", element.kind()),
            Body::Record { kind, .. } => kind.keyword().to_owned(),
            Body::Enum { .. } => "enum".to_owned(),
            Body::Function { .. } => "function".to_owned(),
        }
    }

    /// Like [`Self::kind`], with everything that [`Self::is_same_kind`] compares.
    pub fn full_kind(&self) -> String {
        match &self.body {
            Body::Integer(Some(kind)) => kind.name().to_owned(),
            Body::Pointer(to) => format!("pointer to {}", to.signature),
            Body::Array { len, element } => format!("array {len} of {}", element.full_kind()),
            Body::Enum {
                is_signed: Some(true),
                ..
            } => "signed enum".to_owned(),
            Body::Enum {
                is_signed: Some(false),
                ..
            } => "unsigned enum".to_owned(),
            _ => self.kind(),
        }
    }

    /// Whether both types are of one kind, ignoring signedness, array lengths and prototypes.
    pub fn is_similar_kind(&self, other: &Self) -> bool {
        match (&self.body, &other.body) {
            (Body::Pointer(left), Body::Pointer(right)) => left.outline == right.outline,
            (Body::Array { element: left, .. }, Body::Array { element: right, .. }) => {
                left.is_similar_kind(right)
            }
            (Body::Record { kind: left, .. }, Body::Record { kind: right, .. }) => left == right,
            (left, right) => discriminant(left) == discriminant(right),
        }
    }

    /// Whether both types are read in the same way, ignoring their sizes and members.
    pub fn is_same_kind(&self, other: &Self) -> bool {
        match (&self.body, &other.body) {
            (Body::Integer(left), Body::Integer(right)) => left == right,
            (Body::Pointer(left), Body::Pointer(right)) => left.signature == right.signature,
            (Body::Array { element: left, .. }, Body::Array { element: right, .. }) => {
                left.is_same_kind(right)
            }
            (
                Body::Enum { is_signed, .. },
                Body::Enum {
                    is_signed: other, ..
                },
            ) => is_signed.is_none() || other.is_none() || is_signed == other,
            _ => self.is_similar_kind(other),
        }
    }

    /// Hashes what [`Self::is_same_kind`] compares, and an array's lengths.
    fn hash_kind(&self, hasher: &mut impl Hasher) {
        discriminant(&self.body).hash(hasher);
        match &self.body {
            Body::Integer(kind) => kind.hash(hasher),
            Body::Pointer(to) => to.signature.hash(hasher),
            Body::Array { len, element } => {
                len.hash(hasher);
                element.hash_kind(hasher);
            }
            Body::Record { kind, .. } => kind.hash(hasher),
            Body::Enum { is_signed, .. } => is_signed.hash(hasher),
            Body::Opaque | Body::Float { .. } | Body::Function { .. } => {}
        }
    }

    /// Returns the lengths of an array, outermost first. Any other type has none.
    pub fn dimensions(&self) -> Vec<u64> {
        let arrays = std::iter::successors(self.as_array(), |(_, element)| element.as_array());
        arrays.map(|(len, _)| len).collect()
    }

    /// Returns the length and the element of an array.
    pub fn as_array(&self) -> Option<(u64, &Self)> {
        match &self.body {
            Body::Array { len, element } => Some((*len, element)),
            _ => None,
        }
    }

    fn hash_outer(&self, members: &[FlatMember<'_>], hasher: &mut impl Hasher) {
        self.size.hash(hasher);
        self.hash_kind(hasher);
        match &self.body {
            Body::Record { .. } => {
                for FlatMember { member, offset } in members {
                    (&member.name, offset, member.size()).hash(hasher);
                    member.shape.hash_kind(hasher);
                }
            }
            Body::Enum { values, .. } => {
                let mut values: Vec<_> = values.iter().collect();
                values.sort_unstable();
                values.hash(hasher);
            }
            Body::Function { variadic, .. } => {
                for part in self.body.children() {
                    part.size.hash(hasher);
                    part.hash_kind(hasher);
                }
                variadic.hash(hasher);
            }
            _ => {}
        }
    }

    /// Sorts the members, because the order in which a union declares them is not part of its layout.
    fn members_by_offset(&self) -> Vec<FlatMember<'_>> {
        let mut flat = self.flat_members();
        flat.sort_by_key(|flat| (flat.offset, &flat.member.name));
        flat
    }

    /// Hashes the digests of the shapes that are held by value.
    fn hash_contents(&self, members: &[FlatMember<'_>], hasher: &mut impl Hasher) {
        match &self.body {
            Body::Record { .. } => {
                for FlatMember { member, .. } in members {
                    // A bitfield's width is its size, whatever the size of its integer type.
                    if !matches!(member.shape.body, Body::Integer(_)) {
                        member.shape.digest.hash(hasher);
                    }
                }
            }
            body => body.children().for_each(|inner| inner.digest.hash(hasher)),
        }
    }
}
