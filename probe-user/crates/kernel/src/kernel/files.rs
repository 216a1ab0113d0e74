//! One kernel's files, before any of them is parsed.

use std::collections::{BTreeMap, BTreeSet};

use kcompat_btf::blob::Blob;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{boot_index::BootIndex, module_names::ModuleNames, name_filter::NameFilter};
use crate::{
    cache::Cache,
    evidence::{Evidence, FileData},
    identity::Identity,
    remote::Provenance,
};

/// Which of a kernel's modules its files cover.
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
    /// There is none. The vmlinux is an empty BTF, and only the evidence describes the kernel.
    Missing,
}

/// What `import` left out of a fixture.
#[derive(Clone, Debug, Default)]
pub struct LeftOut {
    pub modules: ModuleNames,
    /// The names that those modules define, and any other names that were left out.
    pub names: NameFilter,
    /// Whether only some of vmlinux's names were kept.
    pub is_excerpt: bool,
}

/// The unparsed files of one kernel.
#[derive(Clone, Debug)]
pub struct KernelFiles {
    /// The `-k` value that names this kernel.
    pub source: String,
    /// The label to use if the identity is not enough to make one.
    pub name: String,
    /// The label that a fixture recorded.
    pub label: Option<String>,
    pub identity: Identity,
    /// The name and the packages that it was downloaded as, by this run or for a fixture.
    pub provenance: Option<Provenance>,
    pub extent: Extent,
    /// Whether this is the running kernel.
    pub is_host: bool,
    /// The vmlinux BTF.
    pub vmlinux: Blob,
    pub btf_origin: BtfOrigin,
    /// The BTF of each module that has any.
    pub modules: BTreeMap<String, FileData>,
    /// The kernel's other known modules.
    pub modules_without_btf: ModuleNames,
    /// The modules that are known not to have been built with the kernel.
    pub out_of_tree: BTreeSet<String>,
    pub left_out: LeftOut,
    pub evidence: BTreeMap<Evidence, FileData>,
    pub(crate) boot: BootIndex,
    /// Keeps the indexes, and the image and the modules once they have been read.
    pub(crate) cache: Cache,
}

impl KernelFiles {
    /// Returns a kernel of which only the vmlinux BTF is known.
    pub(crate) fn new(source: String, name: String, vmlinux: Blob, cache: &Cache) -> Self {
        Self {
            source,
            name,
            label: None,
            identity: Identity::default(),
            provenance: None,
            extent: Extent::Part,
            is_host: false,
            vmlinux,
            btf_origin: BtfOrigin::Own,
            modules: BTreeMap::new(),
            modules_without_btf: ModuleNames::default(),
            out_of_tree: BTreeSet::new(),
            left_out: LeftOut::default(),
            evidence: BTreeMap::new(),
            boot: BootIndex::default(),
            cache: cache.clone(),
        }
    }

    pub(crate) fn has(&self, evidence: Evidence) -> bool {
        self.evidence.contains_key(&evidence)
    }

    /// Records which of the modules in the text of `/proc/modules` are out of tree or lack BTF.
    pub(crate) fn add_loaded_modules(&mut self, proc_modules: &str) {
        for line in proc_modules.lines() {
            let Some(name) = line.split_whitespace().next() else {
                continue;
            };
            // A module's taints come last, as in `(OE)`.
            if line
                .rsplit_once(" (")
                .is_some_and(|(_, taints)| taints.contains('O'))
            {
                self.out_of_tree.insert(name.to_owned());
            }
            if !self.modules.contains_key(name) {
                self.modules_without_btf.insert(name.to_owned());
            }
        }
    }
}
