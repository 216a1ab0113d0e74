//! Provides out-of-tree modules that are given apart from their kernel, with `--overlay`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::{Error, Result, anyhow, bail, ensure};

use super::folder;
use crate::{
    artifact::{Artifact, FileKind, Input, installed},
    assemble::modules::Modules,
    cache::Cache,
    kernel::files::KernelFiles,
};

/// Modules that replace or add to those of each kernel, as the ones in `updates/` do.
#[derive(Debug, Default)]
pub struct Overlay {
    layers: Vec<Layer>,
    /// Whether [`Self::apply`] has been called.
    has_seen_kernel: AtomicBool,
}

/// The modules of one `--overlay`.
#[derive(Debug)]
struct Layer {
    path: PathBuf,
    inputs: Vec<Input>,
    /// Whether any of its modules was for a kernel of the run.
    is_used: AtomicBool,
}

impl Layer {
    fn read(path: &Path, cache: &Cache) -> Result<Self> {
        let layer = Self {
            path: path.to_owned(),
            inputs: folder::read(&[path.to_owned()], cache),
            is_used: AtomicBool::new(false),
        };
        for artifact in layer.inputs.iter().flat_map(Artifact::all_in) {
            if let Some(problem) = artifact.problem() {
                bail!("{}: {problem}", artifact.location());
            }
        }
        ensure!(
            layer.modules().next().is_some(),
            "{}: there is no module in it; give --overlay a .ko file, a module's BTF, or a folder or package of those",
            path.display()
        );
        Ok(layer)
    }

    fn modules(&self) -> impl Iterator<Item = Artifact<'_>> {
        self.inputs
            .iter()
            .flat_map(Artifact::all_in)
            .filter(|artifact| artifact.file.is_module())
    }

    fn unused_error(&self) -> Error {
        let releases: BTreeSet<_> = self.modules().filter_map(installed_release).collect();
        anyhow!(
            "{}: the overlay applies to no kernel of this run, as its modules are installed \
             for {}; give that kernel, or modules that were built for these",
            self.path.display(),
            Vec::from_iter(releases).join(", ")
        )
    }
}

fn installed_release(module: Artifact<'_>) -> Option<String> {
    installed::parse(&module.absolute_path()).map(|path| path.release.to_owned())
}

impl Overlay {
    /// Reads the modules at or below `paths`. Of two with one name, the later wins.
    pub fn read(paths: &[PathBuf], cache: &Cache) -> Result<Self> {
        let layers = paths
            .iter()
            .map(|path| Layer::read(path, cache))
            .collect::<Result<_>>()?;
        Ok(Self {
            layers,
            ..Self::default()
        })
    }

    /// Returns an error for each path whose modules were all for kernels outside the run.
    pub fn unapplied(&self) -> Vec<Error> {
        self.layers
            .iter()
            .filter(|layer| self.has_seen_kernel.load(Relaxed) && !layer.is_used.load(Relaxed))
            .map(Layer::unused_error)
            .collect()
    }

    /// Lays the modules over `kernel`, except those that are installed for another release.
    /// Returns their names.
    pub(crate) fn apply(&self, kernel: &mut KernelFiles) -> Result<Vec<&str>> {
        let is_other_release = |release: &str| {
            kernel
                .identity
                .release
                .as_ref()
                .is_some_and(|own| own != release)
        };
        let applies = |module: &Artifact<'_>| {
            !installed_release(*module).is_some_and(|release| is_other_release(&release))
        };
        self.has_seen_kernel.store(true, Relaxed);
        for layer in &self.layers {
            layer
                .is_used
                .fetch_or(layer.modules().any(|module| applies(&module)), Relaxed);
        }
        let modules = Modules::choose(self.layers.iter().flat_map(Layer::modules).filter(applies));
        for (name, Artifact { file, .. }) in modules.iter() {
            // A module with BTF is checked against the kernel's BTF instead, which allows for a stable ABI.
            if let FileKind::Module {
                built_for: Some(release),
                ..
            } = &file.kind
                && file.bytes.is_empty()
                && is_other_release(release)
            {
                bail!(
                    "{}: module {name}: it was built against another vmlinux, that of {release}",
                    kernel.source
                );
            }
        }
        modules.overlay(kernel)?;
        Ok(modules.iter().map(|(name, _)| name).collect())
    }
}
