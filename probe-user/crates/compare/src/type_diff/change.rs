//! A change between two layouts.

use kcompat_btf::Bits;

/// One change to a type or to a member inside it.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Change {
    /// The path of the member, enumerator or parameter within the compared type; empty for the type
    /// itself. After a rename, this is the old path.
    pub path: String,
    /// The number of named members around the change: 0 is the outer layout.
    pub depth: usize,
    pub kind: ChangeKind,
}

impl Change {
    /// Returns a change to the compared type itself.
    pub(crate) fn of_type(kind: ChangeKind) -> Self {
        Self {
            path: String::new(),
            depth: 0,
            kind,
        }
    }
}

/// The kind of a change. Offsets are relative to the nearest enclosing named member.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum ChangeKind {
    /// `instead_of` is the path of a removed member that the new one replaces.
    Added {
        instead_of: Option<String>,
    },
    Removed,
    Moved {
        from: Bits,
        to: Bits,
    },
    /// A parameter has another position, counted from 0.
    Reordered {
        from: usize,
        to: usize,
    },
    Resized {
        from: Bits,
        to: Bits,
    },
    Retyped {
        from: String,
        to: String,
    },
    Renamed {
        to: String,
    },
    Renumbered {
        from: i128,
        to: i128,
    },
}

impl ChangeKind {
    /// An addition that replaces nothing.
    pub(crate) const ADDED: Self = Self::Added { instead_of: None };
}
