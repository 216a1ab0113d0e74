//! A type with everything that it holds by value, free of the BTF that it came from.

use std::{
    hash::{BuildHasher as _, Hash, Hasher},
    mem::discriminant,
    sync::Arc,
};

use foldhash::quality::FixedState;

use super::{Pointee, Spelling};
use crate::{Bits, Bytes, Integer, Kind};

/// What a type is once typedefs and qualifiers are looked through.
#[derive(Debug)]
pub struct Shape {
    /// Such as `struct mutex`, or the typedef's name for an anonymous one; otherwise empty. It
    /// makes no difference to the layout.
    pub name: String,
    pub size: Bytes,
    pub body: Body,
    /// A hash of all that makes a difference to the layout, outside and inside.
    pub digest: u64,
    /// How many members it has at every depth. It bounds the work of walking it.
    weight: u64,
    /// How deep it nests. It bounds the stack that walking it takes.
    pub height: usize,
}

#[derive(Debug)]
pub enum Body {
    /// `void`, or a type that is declared and not defined.
    Opaque,
    /// `None` in a lock of version 1, which does not say how the bits are read.
    Integer(Option<Integer>),
    Float {
        /// Whether BTF has it as a `BTF_KIND_INT`, as it did before Linux 5.13.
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
    /// The weight of a shape with this body.
    pub fn weight(&self) -> u64 {
        1 + self.children().map(|child| child.weight).sum::<u64>()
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
    /// Empty if it is anonymous.
    pub name: String,
    pub spelling: Spelling,
    /// From the start of the struct or union that declares it.
    pub offset: Bits,
    /// The width, if it is a bitfield.
    pub width: Option<Bits>,
    pub shape: Arc<Shape>,
}

impl Member {
    pub fn size(&self) -> Bits {
        self.width.unwrap_or_else(|| self.shape.size.into())
    }

    /// Whether C declares the two alike, down to the members of their anonymous members.
    pub fn is_declared_as(&self, other: &Self) -> bool {
        let is_same = |(one, other): (&Self, &Self)| match one.name.as_str() {
            "" => one.is_declared_as(other),
            _ => one.declaration() == other.declaration(),
        };
        let members = [self, other].map(|side| side.shape.members());
        let is_same_inside = match (&self.shape.body, &other.shape.body) {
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

/// A member, and where it lies once the anonymous members around it are opened.
#[derive(Clone, Copy, Debug)]
pub struct FlatMember<'a> {
    pub member: &'a Member,
    pub offset: Bits,
}

impl Shape {
    pub fn new(size: Bytes, body: Body) -> Self {
        let height = 1 + body.children().map(|child| child.height).max().unwrap_or(0);
        let mut shape = Self {
            name: String::new(),
            size,
            weight: body.weight(),
            height,
            body,
            digest: 0,
        };
        let mut hasher = FixedState::default().build_hasher();
        shape.hash_outer(&mut hasher);
        for inner in shape.contents() {
            inner.digest.hash(&mut hasher);
        }
        shape.digest = hasher.finish();
        shape
    }

    /// The direct members of a struct or a union.
    pub fn members(&self) -> &[Member] {
        match &self.body {
            Body::Record { members, .. } => members,
            _ => &[],
        }
    }

    /// The named members, with anonymous structs and unions opened. Padding has no name.
    pub fn flat_members(&self) -> Vec<FlatMember<'_>> {
        let mut placed = Vec::new();
        self.open_into(Bits(0), &mut placed);
        placed
    }

    fn open_into<'a>(&'a self, start: Bits, placed: &mut Vec<FlatMember<'a>>) {
        for member in self.members() {
            let offset = start + member.offset;
            match member.name.as_str() {
                "" => member.shape.open_into(offset, placed),
                _ => placed.push(FlatMember { member, offset }),
            }
        }
    }

    /// The names of its members, values or parameters.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let names: Vec<_> = match &self.body {
            Body::Enum { values, .. } => values.iter().map(|(name, _)| name).collect(),
            Body::Function { parameters, .. } => {
                parameters.iter().map(|parameter| &parameter.name).collect()
            }
            _ => self
                .flat_members()
                .iter()
                .map(|placed| &placed.member.name)
                .collect(),
        };
        names.into_iter().map(String::as_str)
    }

    /// What kind of thing it is, with no signedness, array length or prototype.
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

    /// As [`Self::kind`], with all that [`Self::is_same_kind`] compares.
    pub fn full_kind(&self) -> String {
        match &self.body {
            Body::Integer(Some(kind)) => kind.words().to_owned(),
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

    /// Whether the two are read in the same way, whatever their sizes and members.
    pub fn is_same_kind(&self, other: &Self) -> bool {
        match (&self.body, &other.body) {
            (Body::Integer(one), Body::Integer(other)) => one == other,
            (Body::Pointer(one), Body::Pointer(other)) => one.signature == other.signature,
            (Body::Array { element, .. }, Body::Array { element: other, .. }) => {
                element.is_same_kind(other)
            }
            (Body::Record { kind, .. }, Body::Record { kind: other, .. }) => kind == other,
            (
                Body::Enum { is_signed, .. },
                Body::Enum {
                    is_signed: other, ..
                },
            ) => is_signed
                .zip(*other)
                .is_none_or(|(one, other)| one == other),
            (one, other) => discriminant(one) == discriminant(other),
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

    /// The lengths of an array, outermost first; empty for any other type.
    pub fn dimensions(&self) -> Vec<u64> {
        let arrays = std::iter::successors(self.as_array(), |(_, element)| element.as_array());
        arrays.map(|(len, _)| len).collect()
    }

    pub fn as_array(&self) -> Option<(u64, &Self)> {
        match &self.body {
            Body::Array { len, element } => Some((*len, element)),
            _ => None,
        }
    }

    /// A hash of the outer layout: the size, and each member's name, offset, size and kind.
    pub fn outer_digest(&self) -> u64 {
        let mut hasher = FixedState::default().build_hasher();
        self.hash_outer(&mut hasher);
        hasher.finish()
    }

    fn hash_outer(&self, hasher: &mut impl Hasher) {
        self.size.hash(hasher);
        self.hash_kind(hasher);
        match &self.body {
            Body::Record { .. } => {
                for FlatMember { member, offset } in self.opened_in_order() {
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

    /// The order in which a union declares its members makes no difference.
    fn opened_in_order(&self) -> Vec<FlatMember<'_>> {
        let mut placed = self.flat_members();
        placed.sort_by_key(|placed| (placed.offset, &placed.member.name));
        placed
    }

    /// What it holds by value.
    fn contents(&self) -> Vec<&Self> {
        match &self.body {
            Body::Record { .. } => {
                let members = self
                    .opened_in_order()
                    .into_iter()
                    .map(|placed| placed.member);
                // A bitfield's width is its size, whatever the size of its integer type.
                let has_inside = |member: &&Member| !matches!(member.shape.body, Body::Integer(_));
                members
                    .filter(has_inside)
                    .map(|member| &*member.shape)
                    .collect()
            }
            body => body.children().collect(),
        }
    }
}

/// A value of an enum, with how much of it BTF has kept.
#[derive(Clone, Copy, Debug)]
pub struct EnumValue {
    pub number: i128,
    known_bits: u32,
}

impl EnumValue {
    /// The values of one enum. `is_signed` is that of [`Body::Enum`].
    pub fn all<Name>(
        values: &[(Name, i128)],
        size: Bytes,
        is_signed: Option<bool>,
    ) -> impl Iterator<Item = Self> {
        let numbers = values.iter().map(|&(_, number)| number);
        let is_narrow = |number| i32::try_from(number).is_ok() || u32::try_from(number).is_ok();
        let known_bits = match size.0 {
            _ if is_signed.is_some() => i128::BITS,
            size @ 1..4 => size as u32 * 8,
            _ if numbers.clone().all(is_narrow) => 32,
            _ => 64,
        };
        numbers.map(move |number| Self { number, known_bits })
    }

    /// Whether the two are equal, as far as BTF tells. Before Linux 6.0 it has only the low 32 bits,
    /// so that -1 and 4294967295 cannot be told apart.
    pub fn is_same(self, other: Self) -> bool {
        (self.number ^ other.number).trailing_zeros() >= self.known_bits.min(other.known_bits)
    }
}
