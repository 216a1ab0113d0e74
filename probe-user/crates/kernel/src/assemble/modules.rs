//! Adds modules to a kernel: their BTF, and their lines of its symbol and event lists.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use kcompat_btf::blob::Blob;

use crate::{
    artifact::{Artifact, BinaryKind, FileKind, installed},
    evidence::{Evidence, FileData},
    kernel::boot_index::{BootIndex, ModuleFile},
    kernel::files::{BtfOrigin, KernelFiles},
};

/// One file for each module, by the module's name.
pub struct Modules<'a> {
    chosen: BTreeMap<&'a str, Artifact<'a>>,
    /// The best of the other `.ko` files of a module, which is loaded if the chosen file is bare BTF.
    outranked: BTreeMap<&'a str, Artifact<'a>>,
}

impl<'a> Modules<'a> {
    /// Chooses the file of each module that `modprobe` would load. Among equals, one with BTF wins,
    /// and then the later one.
    pub fn choose(artifacts: impl Iterator<Item = Artifact<'a>>) -> Self {
        let mut ranked = Vec::new();
        for artifact in artifacts {
            if let FileKind::Module { name, .. } = artifact.kind() {
                let has_btf = !artifact.file.bytes.is_empty();
                let rank = (installed::module_rank(&artifact.absolute_path()), has_btf);
                ranked.push((rank, (name.as_str(), artifact)));
            }
        }
        ranked.sort_by_key(|&(rank, _)| rank);
        let (mut chosen, mut outranked) = (BTreeMap::new(), BTreeMap::new());
        for (_, (name, module)) in ranked {
            if let Some(previous) = chosen.insert(name, module)
                && previous.file.binary.is_some()
            {
                outranked.insert(name, previous);
            }
        }
        Self { chosen, outranked }
    }

    pub fn contains(&self, name: &str) -> bool {
        self.chosen.contains_key(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a str, Artifact<'a>)> {
        self.chosen.iter().map(|(&name, &file)| (name, file))
    }

    /// Adds the modules' BTF to `kernel`, replacing any modules of the same names.
    pub fn add_types(&self, kernel: &mut KernelFiles) {
        for (name, Artifact { file, .. }) in self.iter() {
            kernel.modules.remove(name);
            kernel.modules_without_btf.remove(name);
            kernel.out_of_tree.remove(name);
            kernel.left_out.modules.remove(name);
            // A module's BTF is useless without the vmlinux BTF that it refers to.
            if file.bytes.is_empty() || kernel.btf_origin == BtfOrigin::Missing {
                kernel.modules_without_btf.insert(name.to_owned());
            } else {
                kernel
                    .modules
                    .insert(name.to_owned(), FileData::Ready(file.bytes.clone()));
            }
            if matches!(
                file.kind,
                FileKind::Module {
                    out_of_tree: true,
                    ..
                }
            ) {
                kernel.out_of_tree.insert(name.to_owned());
            }
        }
    }

    /// Records where the modules' `.ko` files are, replacing any modules of the same names.
    pub fn add_locations(&self, index: &mut BootIndex) {
        let locate = |module: Artifact<'_>| match &module.file.binary.as_ref()?.kind {
            BinaryKind::Module(modinfo) => Some(ModuleFile {
                location: module.boot_location()?,
                modinfo: modinfo.clone(),
            }),
            _ => None,
        };
        let mut located = self
            .iter()
            .map(|(name, module)| {
                let file = locate(module).or_else(|| locate(*self.outranked.get(name)?));
                (name.to_owned(), file)
            })
            .collect();
        index.modules.append(&mut located);
    }

    /// Adds a list made of `vmlinux_lines` and the modules' lines, unless the kernel has that list.
    pub fn add_list(&self, kernel: &mut KernelFiles, evidence: Evidence, vmlinux_lines: Blob) {
        kernel.evidence.entry(evidence).or_insert_with(|| {
            let module_lines = self.lines(evidence).cloned();
            FileData::Generated([vmlinux_lines].into_iter().chain(module_lines).collect())
        });
    }

    fn lines(&self, evidence: Evidence) -> impl Iterator<Item = &'a Blob> {
        self.chosen
            .values()
            .filter_map(move |module| module.file.recovered(evidence))
    }

    /// Lays the modules over a kernel that is complete without them.
    pub fn overlay(&self, kernel: &mut KernelFiles) -> Result<()> {
        if self.chosen.is_empty() {
            return Ok(());
        }
        let replaces_any = self.chosen.keys().any(|&name| {
            kernel.modules.contains_key(name)
                || kernel.modules_without_btf.contains(name)
                || kernel.left_out.modules.contains(name)
        });
        // These lists do not say which events came from a replaced module.
        if replaces_any {
            kernel.evidence.remove(&Evidence::AvailableEvents);
            kernel.evidence.remove(&Evidence::EventClasses);
            kernel.evidence.remove(&Evidence::EventFormats);
        }
        self.add_types(kernel);
        self.add_locations(&mut kernel.boot);
        let replaced: HashSet<_> = self
            .chosen
            .keys()
            .map(|name| format!("[{name}]").into_bytes())
            .collect();
        for (&evidence, data) in &mut kernel.evidence {
            if evidence == Evidence::Config {
                continue;
            }
            let mut text = Vec::new();
            for line in data.load()?.split(|&byte| byte == b'\n') {
                let last_word = line.trim_ascii_end().rsplit(u8::is_ascii_whitespace).next();
                if !last_word.is_some_and(|word| replaced.contains(word)) {
                    text.extend_from_slice(line);
                    text.push(b'\n');
                }
            }
            for lines in self.lines(evidence) {
                text.extend_from_slice(lines);
            }
            *data = FileData::Ready(text.into());
        }
        Ok(())
    }
}
