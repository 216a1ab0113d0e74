//! Decoded types, and the units of sizes and offsets.

use std::fmt;

use anyhow::{Error, anyhow};
use schemars::JsonSchema;
use serde::Serialize;

/// How deep types may nest before they are taken for a cycle. The kernel's own limit is 32.
pub const MAX_DEPTH: usize = 64;

/// A BTF type id. Every module's ids continue vmlinux's, so an id has meaning only together with
/// the [`Btf`](crate::Btf) that it came from.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct TypeId(pub(crate) u32);

impl TypeId {
    pub(crate) const VOID: Self = Self(0);

    pub fn new(number: u32) -> Self {
        Self(number)
    }

    pub fn number(self) -> u32 {
        self.0
    }
}

/// Returns the error for a walk along `path` that passed [`MAX_DEPTH`]: a cycle if `path` has one.
pub(crate) fn nesting_error(path: &[TypeId]) -> Error {
    match (0..path.len()).find(|&at| path[..at].contains(&path[at])) {
        Some(at) => anyhow!("the BTF is damaged: type {} contains itself", path[at].0),
        None => anyhow!("a type is nested more than {MAX_DEPTH} deep, which is the limit"),
    }
}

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
    /// Converts to bytes, if this is a whole number of them.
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

/// The kinds of definition that can be looked up by name.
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

    /// Returns the C keyword, or `function`.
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

    /// Returns the name used in messages and in lock files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Signed => "signed integer",
            Self::Unsigned => "unsigned integer",
            Self::Bool => "bool",
            Self::Char => "char",
        }
    }
}

/// The class of a `BTF_KIND_INT` or a `BTF_KIND_FLOAT`.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Scalar {
    Integer(Integer),
    Float,
}

/// A decoded type. An anonymous type has an empty name.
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
    /// A qualified type or, with no qualifier, a type tag.
    Qualified {
        qualifier: Option<Qualifier>,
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
    /// The width, if the member is a bitfield.
    pub width: Option<Bits>,
}

/// A C type qualifier.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Qualifier {
    Const,
    Volatile,
    Restrict,
}

impl Qualifier {
    pub(crate) fn keyword(self) -> &'static str {
        match self {
            Self::Const => "const",
            Self::Volatile => "volatile",
            Self::Restrict => "restrict",
        }
    }
}
