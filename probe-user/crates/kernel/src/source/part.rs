//! What unpacking a file gives: the pieces that kernels are then assembled from.

use kcompat_btf::blob::Blob;
use serde::{Deserialize, Serialize};

use super::{Arch, FileData, SymbolFormat, installed::Installed};

/// A text file that says something about a kernel beyond its types.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    Config,
    Kallsyms,
    AvailableFilterFunctions,
    AvailableEvents,
    /// Which class each event is of. Only an image tells.
    EventClasses,
    /// The fields of each event's record, from tracefs's `format` files.
    EventFormats,
}

impl Evidence {
    pub const ALL: [Self; 6] = [
        Self::Config,
        Self::Kallsyms,
        Self::AvailableFilterFunctions,
        Self::AvailableEvents,
        Self::EventClasses,
        Self::EventFormats,
    ];

    /// Its name in a kernel folder.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Config => "config",
            Self::Kallsyms => "kallsyms",
            Self::AvailableFilterFunctions => "available_filter_functions",
            Self::AvailableEvents => "available_events",
            Self::EventClasses => "event_classes",
            Self::EventFormats => "event_formats",
        }
    }
}

/// One piece of a file.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Part {
    /// Its path inside the file's archives; empty if the file is no archive.
    pub member: String,
    pub content: Content,
    /// Whether it is a kernel that is alone in its archive, as in `RELEASE.btf.tar.xz`.
    #[serde(default)]
    pub is_wrapped: bool,
    /// The kernel that a package installs it for.
    pub installed: Option<Installed>,
    /// The lists that were recovered from it, and their lengths. Their texts end `bytes`.
    pub lists: Vec<(Evidence, usize)>,
    /// For a list of symbols that has been checked, its length. A table of its lines follows it in `bytes`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub list_len: Option<usize>,
    #[serde(skip, default = "no_bytes")]
    pub bytes: Blob,
}

/// What a [`Part`] is.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Content {
    /// A vmlinux's BTF, and the release that the image around it states.
    Vmlinux {
        release: Option<String>,
        /// Set for an image that was built without BTF. Its bytes are then an empty BTF.
        lacks_btf: bool,
        /// The architecture of such an image, which has no types to tell it.
        arch: Option<Arch>,
    },
    /// A module's BTF, which is empty if it has none.
    Module {
        name: String,
        out_of_tree: bool,
        /// The release that it says it was built for.
        built_for: Option<String>,
    },
    /// The list of the modules that were built with the kernel.
    ModuleOrder,
    Evidence(Evidence),
    /// The vmlinux's symbols, as the build lists them.
    SystemMap,
    /// The release in `/proc/version` or the like. The bytes are the release alone.
    Release,
    /// `/proc/modules`.
    LoadedModules,
    /// One of tracefs's `events/SYSTEM/EVENT/format`.
    EventFormat,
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
    /// An archive's link that is named like a kernel's file, and leads out of the archive.
    DanglingLink {
        target: String,
    },
    /// Anything else, which is an error only if the user named it.
    Other {
        what: String,
    },
}

impl Part {
    pub fn new(content: Content, bytes: impl Into<Blob>) -> Self {
        Self {
            member: String::new(),
            content,
            is_wrapped: false,
            installed: None,
            lists: Vec::new(),
            list_len: None,
            bytes: bytes.into(),
        }
    }

    /// This part, with the lists that were recovered from the file around it.
    pub fn with(self, lists: Vec<(Evidence, String)>) -> Self {
        let mut bytes = self.bytes.to_vec();
        bytes.extend(lists.iter().flat_map(|(_, text)| text.as_bytes()));
        Self {
            lists: lists
                .iter()
                .map(|(list, text)| (*list, text.len()))
                .collect(),
            bytes: bytes.into(),
            ..self
        }
    }

    /// Checks and indexes a list of symbols once, so that those who take it from the cache need not.
    pub fn index(&mut self) {
        if let Content::Evidence(evidence) = self.content
            && let Some(table) =
                SymbolFormat::of(evidence).and_then(|syntax| syntax.index(&self.bytes))
        {
            self.list_len = Some(self.bytes.len());
            self.bytes = [&self.bytes[..], &table].concat().into();
        }
    }

    pub fn data(&self) -> FileData {
        let split = |len| {
            Some(FileData::Indexed {
                list: self.bytes.slice(0, len)?,
                table: self.bytes.slice(len, self.bytes.len() - len)?,
            })
        };
        self.list_len
            .and_then(split)
            .unwrap_or_else(|| FileData::Ready(self.bytes.clone()))
    }

    /// A text file's bytes, without its index.
    pub fn text(&self) -> Blob {
        let text = self.list_len.and_then(|len| self.bytes.slice(0, len));
        text.unwrap_or_else(|| self.bytes.clone())
    }

    /// Whether it is a vmlinux's BTF, or an image that has that.
    pub fn has_btf(&self) -> bool {
        matches!(self.content, Content::Vmlinux { lacks_btf, .. } if !lacks_btf)
    }

    /// Why it cannot be read, if that is so.
    pub fn problem(&self) -> Option<String> {
        match &self.content {
            Content::Unreadable { why } => Some(why.clone()),
            Content::DanglingLink { target } => Some(format!(
                "it is a link to {target}, which is not in the archive"
            )),
            _ => None,
        }
    }

    /// Its bytes without those lists.
    pub fn own_bytes(&self) -> Blob {
        let lists: usize = self.lists.iter().map(|&(_, len)| len).sum();
        let own = self.bytes.slice(0, self.bytes.len().saturating_sub(lists));
        own.unwrap_or_else(no_bytes)
    }

    pub fn recovered(&self, evidence: Evidence) -> Option<Blob> {
        let index = self.lists.iter().position(|&(list, _)| list == evidence)?;
        let from_end: usize = self.lists[index..].iter().map(|&(_, len)| len).sum();
        (self.bytes).slice(self.bytes.len().checked_sub(from_end)?, self.lists[index].1)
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
