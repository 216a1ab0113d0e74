//! Out-of-tree modules, given apart from their kernel.

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::{Error, Result, anyhow, bail, ensure};

use super::{
    Cache, KernelFiles,
    file::{self, Unpacked},
    installed, modules,
    part::Content,
    piece::Piece,
};

/// Modules to lay over kernels, as `updates/` does.
#[derive(Debug, Default)]
pub struct Overlay {
    layers: Vec<Layer>,
    /// Whether it has been applied to any kernel.
    was_offered: AtomicBool,
}

/// What one `--overlay` gave.
#[derive(Debug)]
struct Layer {
    path: PathBuf,
    files: Vec<Unpacked>,
    /// Whether any of its modules was for a kernel of the run.
    has_fitted: AtomicBool,
}

impl Layer {
    fn modules(&self) -> impl Iterator<Item = Piece<'_>> {
        let pieces = self.files.iter().flat_map(Piece::all);
        pieces.filter(|piece| matches!(piece.part.content, Content::Module { .. }))
    }
}

/// The release that a module is installed for.
fn release_of(module: Piece<'_>) -> Option<String> {
    installed::split(&module.full_path()).map(|(_, release)| release.to_owned())
}

impl Overlay {
    /// Reads the modules at or below `paths`. Of two with one name, the later wins.
    pub fn read(paths: &[PathBuf], cache: &Cache) -> Result<Self> {
        let mut all = Vec::new();
        for path in paths {
            let files = file::unpack_all(std::slice::from_ref(path), cache);
            for piece in files.iter().flat_map(Piece::all) {
                if let Some(why) = piece.problem() {
                    bail!("{}: {why}", piece.place());
                }
            }
            ensure!(
                !modules::choose(files.iter().flat_map(Piece::all)).is_empty(),
                "{}: there is no module in it; give --overlay a .ko file, a module's BTF, or a folder or package of those",
                path.display()
            );
            all.push(Layer {
                path: path.clone(),
                files,
                has_fitted: AtomicBool::new(false),
            });
        }
        Ok(Self {
            layers: all,
            was_offered: AtomicBool::new(false),
        })
    }

    /// An error for each path whose modules were all for other kernels than those of the run.
    pub fn unapplied(&self) -> Vec<Error> {
        let is_unapplied =
            |layer: &&Layer| self.was_offered.load(Relaxed) && !layer.has_fitted.load(Relaxed);
        let explain = |layer: &Layer| {
            let releases: BTreeSet<_> = layer.modules().filter_map(release_of).collect();
            anyhow!(
                "{}: the overlay applies to no kernel of this run, as its modules are installed \
                 for {}; give that kernel, or modules that were built for these",
                layer.path.display(),
                Vec::from_iter(releases).join(", ")
            )
        };
        self.layers
            .iter()
            .filter(is_unapplied)
            .map(explain)
            .collect()
    }

    /// Lays the modules over `kernel`, less those that are installed for another release, and
    /// gives their names.
    pub fn apply(&self, kernel: &mut KernelFiles) -> Result<Vec<&str>> {
        let release = kernel.identity.release.clone();
        let is_other = |other: &str| release.as_ref().is_some_and(|release| release != other);
        let fits = |module: &Piece<'_>| !release_of(*module).is_some_and(|other| is_other(&other));
        self.was_offered.store(true, Relaxed);
        for layer in &self.layers {
            layer
                .has_fitted
                .fetch_or(layer.modules().any(|module| fits(&module)), Relaxed);
        }
        let modules = modules::choose(self.layers.iter().flat_map(Layer::modules).filter(fits));
        for (name, part) in &modules {
            // One that has BTF is held against the kernel's, which allows for a stable ABI.
            if let Content::Module {
                built_for: Some(other),
                ..
            } = &part.content
                && part.own_bytes().is_empty()
                && is_other(other)
            {
                bail!(
                    "{}: module {name}: it was built against another vmlinux, that of {other}",
                    kernel.source
                );
            }
        }
        if !modules.is_empty() {
            modules::overlay(kernel, &modules)?;
        }
        Ok(modules.into_keys().collect())
    }
}
