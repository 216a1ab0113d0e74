//! One kernel's files, before anything in them is interpreted.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::{Context as _, Result};
use kcompat_btf::blob::Blob;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Evidence, Identity, NameFilter, recover::formats, running::RunningList};

/// How much of a kernel its files cover.
#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    /// A running system: the modules are those that were loaded.
    Running,
    /// A whole package: there are no modules but these.
    Package,
    /// A part: the kernel may have other modules.
    Part,
}

/// Where a kernel's vmlinux BTF comes from.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BtfOrigin {
    /// From the kernel itself, as far as its files show.
    #[default]
    Own,
    /// From an archive such as BTFHub, for a kernel that was built without BTF.
    External,
    /// There is none. The vmlinux is an empty BTF, and only the other evidence is at hand.
    Missing,
}

/// Bytes that may still have to be read.
#[derive(Clone, Debug)]
pub enum FileData {
    Ready(Blob),
    /// A list whose every line is known to be well formed, and the table of those.
    Indexed {
        list: Blob,
        table: Blob,
    },
    /// A file of the running kernel, which is slow to read and often not needed.
    OnDemand(PathBuf),
    Running(RunningList),
    /// The `events` folder of the running kernel's tracefs, which has a `format` file for each event.
    Tracefs(PathBuf),
    /// A list that no person has had a hand in, in pieces such as from the image and from each module.
    Joined(Vec<Blob>),
}

impl FileData {
    /// The same, with a list of the running kernel's read.
    pub fn settled(&self) -> Result<Self> {
        match self {
            Self::Running(list) => list.read(),
            other => Ok(other.clone()),
        }
    }

    /// One event's line of `event_formats`, if this is tracefs and it has that event.
    pub fn live_format(&self, system: &str, event: &str) -> Result<Option<String>> {
        match self {
            Self::Tracefs(events) => formats::of_event(events, system, event),
            _ => Ok(None),
        }
    }

    pub fn load(&self) -> Result<Blob> {
        match self {
            Self::Ready(bytes) | Self::Indexed { list: bytes, .. } => Ok(bytes.clone()),
            Self::Running(list) => list.read()?.load(),
            Self::Tracefs(events) => Ok(formats::of_all(events)?.into_bytes().into()),
            Self::Joined(pieces) => {
                let pieces: Vec<&[u8]> = pieces.iter().map(|piece| &**piece).collect();
                Ok(pieces.concat().into())
            }
            Self::OnDemand(path) => Blob::open(path).with_context(|| path.display().to_string()),
        }
    }
}

/// What a fixture was made without.
#[derive(Clone, Debug, Default)]
pub struct LeftOut {
    pub modules: BTreeSet<String>,
    /// The names that they define, and any others that were left out.
    pub names: NameFilter,
    /// Whether only some of the vmlinux's names were kept.
    pub is_excerpt: bool,
}

/// The raw material of one kernel.
#[derive(Clone, Debug)]
pub struct KernelFiles {
    /// Where it came from, as the user would write it.
    pub source: String,
    /// What to call it if its identity is not enough for a label.
    pub name: String,
    /// The label that a fixture recorded.
    pub label: Option<String>,
    pub identity: Identity,
    pub extent: Extent,
    /// Whether this is the kernel that we are running on.
    pub is_host: bool,
    pub vmlinux: Blob,
    pub btf_origin: BtfOrigin,
    pub modules: BTreeMap<String, FileData>,
    /// Modules that the kernel has, and that have no BTF which can be read.
    pub modules_without_btf: BTreeSet<String>,
    /// Modules that were not built with the kernel, as far as that is known.
    pub out_of_tree: BTreeSet<String>,
    pub left_out: LeftOut,
    pub evidence: BTreeMap<Evidence, FileData>,
}

impl KernelFiles {
    /// A kernel of which only the vmlinux is known.
    pub(super) fn new(source: String, name: String, vmlinux: Blob) -> Self {
        Self {
            source,
            name,
            label: None,
            identity: Identity::default(),
            extent: Extent::Part,
            is_host: false,
            vmlinux,
            btf_origin: BtfOrigin::Own,
            modules: BTreeMap::new(),
            modules_without_btf: BTreeSet::new(),
            out_of_tree: BTreeSet::new(),
            left_out: LeftOut::default(),
            evidence: BTreeMap::new(),
        }
    }
}
