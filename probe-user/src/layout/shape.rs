//! A type with everything that it holds by value, free of the BTF that it came from.

use std::{
    hash::{BuildHasher as _, Hash, Hasher},
    sync::Arc,
};

use foldhash::quality::FixedState;

use crate::btf::{Bits, Bytes, Kind};

/// What a type is once typedefs and qualifiers are looked through.
#[derive(Debug)]
pub struct Shape {
    /// Such as `struct mutex`, or the typedef's name for an anonymous one; otherwise empty. It
    /// makes no difference to the layout.
    pub name: String,
    pub size: Bytes,
    pub body: Body,
    /// A hash of all that makes a difference to the layout, outside and inside.
    pub(crate) digest: u64,
    /// How many members it has at every depth. It bounds the work of walking it.
    weight: u64,
    /// How deep it nests. It bounds the stack that walking it takes.
    pub(super) height: usize,
}

#[derive(Debug)]
pub enum Body {
    /// `void`, or a type that is declared and not defined.
    Opaque,
    Integer,
    Float,
    /// A pointer is not followed: all that counts is the name of what it points to.
    Pointer {
        to: String,
    },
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
    pub(super) fn weight(&self) -> u64 {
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

/// How C writes a type, in the pieces around a name: `int`, `(*`, `)(void)`.
#[derive(Clone, Debug, Default)]
pub struct Spelling {
    pub base: String,
    pub before: String,
    pub after: String,
}

impl Spelling {
    /// The declaration of `name`; for an empty one, the type alone.
    pub fn declare(&self, name: &str) -> String {
        let Self {
            base,
            before,
            after,
        } = self;
        let before = if name.is_empty() {
            before.trim_end()
        } else {
            before
        };
        let gap = if before.is_empty() && name.is_empty() {
            ""
        } else {
            " "
        };
        format!("{base}{gap}{before}{name}{after}")
    }
}

impl Member {
    pub fn size(&self) -> Bits {
        self.width.unwrap_or_else(|| self.shape.size.into())
    }
}

/// A member, and where it lies once the anonymous members around it are opened.
#[derive(Clone, Copy, Debug)]
pub struct Placed<'a> {
    pub member: &'a Member,
    pub offset: Bits,
}

impl Shape {
    pub(crate) fn new(size: Bytes, body: Body) -> Self {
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
    pub fn opened(&self) -> Vec<Placed<'_>> {
        let mut placed = Vec::new();
        self.open_into(Bits(0), &mut placed);
        placed
    }

    fn open_into<'a>(&'a self, start: Bits, placed: &mut Vec<Placed<'a>>) {
        for member in self.members() {
            let offset = start + member.offset;
            match member.name.as_str() {
                "" => member.shape.open_into(offset, placed),
                _ => placed.push(Placed { member, offset }),
            }
        }
    }

    /// The names of its members, values or parameters.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let names: Vec<_> = match &self.body {
            Body::Enum { values } => values.iter().map(|(name, _)| name).collect(),
            Body::Function { parameters, .. } => {
                parameters.iter().map(|parameter| &parameter.name).collect()
            }
            _ => self
                .opened()
                .iter()
                .map(|placed| &placed.member.name)
                .collect(),
        };
        names.into_iter().map(String::as_str)
    }

    /// What kind of thing it is, in the sense in which layouts must agree.
    pub fn kind(&self) -> String {
        match &self.body {
            Body::Opaque => "void".to_owned(),
            Body::Integer => "integer".to_owned(),
            Body::Float => "float".to_owned(),
            Body::Pointer { to } => format!("pointer to {to}"),
            Body::Array { element, .. } => format!("array of {}", element.kind()),
            Body::Record { kind, .. } => kind.keyword().to_owned(),
            Body::Enum { .. } => "enum".to_owned(),
            Body::Function { .. } => "function".to_owned(),
        }
    }

    /// The lengths of an array, outermost first; empty for any other type.
    pub(super) fn dimensions(&self) -> Vec<u64> {
        let arrays = std::iter::successors(self.as_array(), |(_, element)| element.as_array());
        arrays.map(|(len, _)| len).collect()
    }

    pub(super) fn as_array(&self) -> Option<(u64, &Self)> {
        match &self.body {
            Body::Array { len, element } => Some((*len, element)),
            _ => None,
        }
    }

    /// A hash of the outer layout: the size, and each member's name, offset, size and kind.
    pub(super) fn outer_digest(&self) -> u64 {
        let mut hasher = FixedState::default().build_hasher();
        self.hash_outer(&mut hasher);
        hasher.finish()
    }

    fn hash_outer(&self, hasher: &mut impl Hasher) {
        let outline = |shape: &Self| (shape.size, shape.kind(), shape.dimensions());
        outline(self).hash(hasher);
        match &self.body {
            Body::Record { .. } => {
                for Placed { member, offset } in self.opened_in_order() {
                    let shape = &member.shape;
                    (
                        &member.name,
                        offset,
                        member.size(),
                        shape.kind(),
                        shape.dimensions(),
                    )
                        .hash(hasher);
                }
            }
            Body::Enum { values } => {
                let mut values: Vec<_> = values
                    .iter()
                    .map(|(name, value)| (name, self.truncate(*value)))
                    .collect();
                values.sort_unstable();
                values.hash(hasher);
            }
            Body::Function {
                returns,
                parameters,
                variadic,
            } => {
                let outlines: Vec<_> = parameters
                    .iter()
                    .map(|parameter| outline(&parameter.shape))
                    .collect();
                (outline(&returns.shape), outlines, variadic).hash(hasher);
            }
            _ => {}
        }
    }

    /// The order in which a union declares its members makes no difference.
    fn opened_in_order(&self) -> Vec<Placed<'_>> {
        let mut placed = self.opened();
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
                let has_inside = |member: &&Member| !matches!(member.shape.body, Body::Integer);
                members
                    .filter(has_inside)
                    .map(|member| &*member.shape)
                    .collect()
            }
            body => body.children().collect(),
        }
    }

    /// Whether it is an enum of 8 bytes from before Linux 6.0, whose BTF has only the low half of each value.
    pub(super) fn is_clipped(&self) -> bool {
        matches!(&self.body, Body::Enum { values } if is_clipped(self.size, values.iter().map(|value| value.1)))
    }

    /// An enum's value as the bits that are stored. BTF before Linux 6.0 has no signed enums, so
    /// -1 and 4294967295 are the same value.
    pub(super) fn truncate(&self, value: i128) -> i128 {
        value & ((1 << (self.size.0.min(8) * 8)) - 1)
    }
}

/// Whether an enum has 8 bytes, though none of its values needs them.
pub fn is_clipped(size: Bytes, mut values: impl Iterator<Item = i128>) -> bool {
    size.0 == 8 && values.all(fits_32_bits)
}

fn fits_32_bits(value: i128) -> bool {
    i32::try_from(value).is_ok() || u32::try_from(value).is_ok()
}

/// Whether two values of an enum are the same, as far as BTF with no signs and no upper halves can tell.
pub fn is_same_value(old: i128, new: i128, is_either_clipped: bool) -> bool {
    let is_narrow = is_either_clipped || (fits_32_bits(old) && fits_32_bits(new));
    if is_narrow {
        old as u32 == new as u32
    } else {
        old as u64 == new as u64
    }
}
