//! Decoded types.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

/// A type's number. A module's numbers go on from vmlinux's, so it means something only together
/// with the [`Btf`](super::Btf) that gave it.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct TypeId(pub(super) u32);

/// A size or an offset in bits.
#[derive(
    Clone, Copy, Debug, Default, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Serialize,
)]
#[serde(transparent)]
pub struct Bits(pub u64);

/// A size or an offset in bytes.
#[derive(
    Clone, Copy, Debug, Default, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Serialize,
)]
#[serde(transparent)]
pub struct Bytes(pub u64);

impl Bits {
    /// The same in bytes, if it is a whole number of them.
    pub fn whole_bytes(self) -> Option<Bytes> {
        self.0.is_multiple_of(8).then_some(Bytes(self.0 / 8))
    }
}

impl std::ops::Add for Bits {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl From<Bytes> for Bits {
    fn from(bytes: Bytes) -> Self {
        Self(bytes.0.saturating_mul(8))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The kinds of thing that can be looked up by name.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Kind {
    Struct,
    Union,
    Enum,
    Typedef,
    Function,
}

impl Kind {
    pub const ALL: [Self; 5] = [
        Self::Struct,
        Self::Union,
        Self::Enum,
        Self::Typedef,
        Self::Function,
    ];

    /// The word for it; in C, for the kinds that have one.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Struct => "struct",
            Self::Union => "union",
            Self::Enum => "enum",
            Self::Typedef => "typedef",
            Self::Function => "function",
        }
    }
}

/// How the bits of an integer are read.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Integer {
    Signed,
    Unsigned,
    Bool,
    /// Plain `char`, whose signedness follows the architecture and `-funsigned-char`.
    Char,
}

impl Integer {
    pub const ALL: [Self; 4] = [Self::Signed, Self::Unsigned, Self::Bool, Self::Char];

    pub fn words(self) -> &'static str {
        match self {
            Self::Signed => "signed integer",
            Self::Unsigned => "unsigned integer",
            Self::Bool => "bool",
            Self::Char => "char",
        }
    }
}

/// What a `BTF_KIND_INT` or a `BTF_KIND_FLOAT` holds.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Scalar {
    Integer(Integer),
    Float,
}

/// One type. An anonymous one has an empty name.
#[derive(Debug)]
pub enum Type<'a> {
    Void,
    Int {
        name: &'a str,
        size: Bytes,
    },
    Float {
        name: &'a str,
        size: Bytes,
    },
    Pointer(TypeId),
    Array {
        element: TypeId,
        len: u64,
    },
    /// A struct or a union.
    Record {
        kind: Kind,
        name: &'a str,
        size: Bytes,
        fields: Vec<Field<'a>>,
    },
    Enum {
        name: &'a str,
        size: Bytes,
        values: Vec<(&'a str, i128)>,
    },
    /// A struct or a union that is declared and not defined.
    Forward {
        kind: Kind,
        name: &'a str,
    },
    Typedef {
        name: &'a str,
        target: TypeId,
    },
    /// `const`, `volatile` or `restrict`; or, with no word, a type tag.
    Qualified {
        word: Option<&'static str>,
        target: TypeId,
    },
    Function {
        name: &'a str,
        prototype: TypeId,
    },
    Prototype {
        returns: TypeId,
        parameters: Vec<(&'a str, TypeId)>,
        variadic: bool,
    },
}

/// A member of a struct or a union.
#[derive(Debug)]
pub struct Field<'a> {
    pub name: &'a str,
    pub ty: TypeId,
    pub offset: Bits,
    /// The width, if it is a bitfield.
    pub width: Option<Bits>,
}
