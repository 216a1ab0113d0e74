//! One difference between two layouts, as JSON.

use kcompat_btf::Bits;
use schemars::JsonSchema;
use serde::Serialize;

use crate::type_diff::{self, ChangeKind};

#[derive(JsonSchema, Serialize)]
pub struct Change<'a> {
    /// The member, value or parameter; empty for a change to the item as a whole.
    path: &'a str,
    /// Whether it lies inside a member, and so leaves the outer layout as it is.
    inside: bool,
    #[serde(flatten)]
    detail: Detail<'a>,
}

/// Offsets and sizes are in bits, and an offset is from the start of the named member around it.
/// A parameter moves by its position.
#[derive(JsonSchema, Serialize)]
#[serde(tag = "change", rename_all = "lowercase")]
enum Detail<'a> {
    Added {
        /// The path of the removed member or value whose place it took; text has `OLD -> NEW`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        instead_of: Option<&'a str>,
    },
    Removed,
    Moved {
        from: u64,
        to: u64,
    },
    Resized {
        from: Bits,
        to: Bits,
    },
    Retyped {
        from: &'a str,
        to: &'a str,
    },
    Renamed {
        to: &'a str,
    },
    Renumbered {
        from: i128,
        to: i128,
    },
}

impl<'a> From<&'a type_diff::Change> for Change<'a> {
    fn from(change: &'a type_diff::Change) -> Self {
        let detail = match &change.kind {
            ChangeKind::Added { instead_of } => Detail::Added {
                instead_of: instead_of.as_deref(),
            },
            ChangeKind::Removed => Detail::Removed,
            ChangeKind::Moved { from, to } => Detail::Moved {
                from: from.0,
                to: to.0,
            },
            ChangeKind::Reordered { from, to } => Detail::Moved {
                from: *from as u64,
                to: *to as u64,
            },
            ChangeKind::Resized { from, to } => Detail::Resized {
                from: *from,
                to: *to,
            },
            ChangeKind::Retyped { from, to } => Detail::Retyped { from, to },
            ChangeKind::Renamed { to } => Detail::Renamed { to },
            ChangeKind::Renumbered { from, to } => Detail::Renumbered {
                from: *from,
                to: *to,
            },
        };
        Self {
            path: &change.path,
            inside: change.depth > 0,
            detail,
        }
    }
}
