//! The kinds of evidence.

use serde::{Deserialize, Serialize};

/// A kind of text file that describes a kernel beyond its types.
#[derive(
    Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Evidence {
    Config,
    Kallsyms,
    AvailableFilterFunctions,
    AvailableEvents,
    /// The class of each event, which can only be recovered from an image.
    EventClasses,
    /// The fields of each event's record, from tracefs's `format` files.
    EventFormats,
    /// The helpers' prototypes and the kfunc sets from an image, and the functions' aliases.
    BpfRules,
}

impl Evidence {
    pub const ALL: [Self; 7] = [
        Self::Config,
        Self::Kallsyms,
        Self::AvailableFilterFunctions,
        Self::AvailableEvents,
        Self::EventClasses,
        Self::EventFormats,
        Self::BpfRules,
    ];

    /// Returns the file's name in a kernel folder.
    pub fn file_name(self) -> &'static str {
        self.into()
    }
}
