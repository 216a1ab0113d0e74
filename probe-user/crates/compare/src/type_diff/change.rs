//! What can differ between two layouts.

use kcompat_btf::Bits;

/// One difference.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Change {
    /// The member, value or parameter, from the type that is compared; empty for the type itself.
    /// It is the old path if the name changed.
    pub path: String,
    /// How many named members deep it lies: 0 is the outer layout.
    pub depth: usize,
    pub kind: ChangeKind,
}

/// Offsets are from the start of the named member that holds the one that changed.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum ChangeKind {
    /// `instead_of` is the path of a removed member whose place it took.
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
