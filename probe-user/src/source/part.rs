//! What unpacking a file gives: the pieces that kernels are then assembled from.

use serde::{Deserialize, Serialize};

use crate::blob::Blob;

/// A text file that says something about a kernel beyond its types.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    Config,
    Kallsyms,
    AvailableFilterFunctions,
    AvailableEvents,
}

impl Evidence {
    pub const ALL: [Self; 4] = [
        Self::Config,
        Self::Kallsyms,
        Self::AvailableFilterFunctions,
        Self::AvailableEvents,
    ];

    /// Its name in a kernel folder.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Config => "config",
            Self::Kallsyms => "kallsyms",
            Self::AvailableFilterFunctions => "available_filter_functions",
            Self::AvailableEvents => "available_events",
        }
    }
}

/// One piece of a file.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Part {
    /// Its path inside the file's archives; empty if the file is no archive.
    pub member: String,
    pub content: Content,
    /// The kernel that a package installs it for.
    pub installed: Option<Installed>,
    #[serde(skip, default = "no_bytes")]
    pub bytes: Blob,
}

/// What a [`Part`] is.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Content {
    /// A vmlinux's BTF, and the release that the image around it states.
    Vmlinux {
        release: Option<String>,
    },
    /// A module's BTF.
    Module {
        name: String,
    },
    ModuleWithoutBtf {
        name: String,
    },
    Evidence(Evidence),
    FixtureManifest,
    FixtureLeftOut,
    /// A kernel package whose files are all in the packages that it depends on.
    EmptyPackage {
        needs: Vec<String>,
    },
    /// Something that has to do with a kernel, and cannot be used.
    Unreadable {
        why: String,
    },
    /// Anything else, which is an error only if the user named it.
    Other {
        what: String,
    },
}

/// Ties together the packages that one kernel is spread over.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Installed {
    pub release: String,
    pub package_version: String,
    pub package_arch: String,
}

impl Part {
    pub fn new(content: Content, bytes: impl Into<Blob>) -> Self {
        Self {
            member: String::new(),
            content,
            installed: None,
            bytes: bytes.into(),
        }
    }

    pub fn bare(content: Content) -> Self {
        Self::new(content, no_bytes())
    }

    pub fn other(what: impl Into<String>) -> Self {
        Self::bare(Content::Other { what: what.into() })
    }

    pub fn unreadable(error: &anyhow::Error) -> Self {
        Self::bare(Content::Unreadable {
            why: format!("{error:#}"),
        })
    }
}

fn no_bytes() -> Blob {
    Vec::new().into()
}
