//! Out-of-tree modules, given apart from their kernel.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::{
    Cache, KernelFiles,
    file::{self, Unpacked},
    installed, modules,
    part::Content,
    piece::Piece,
};

/// Modules to lay over kernels, as `updates/` does.
#[derive(Debug, Default)]
pub struct Overlay(Vec<Unpacked>);

impl Overlay {
    /// Reads the modules at or below `paths`. Of two with one name, the later wins.
    pub fn read(paths: &[PathBuf], cache: &Cache) -> Result<Self> {
        let mut all = Vec::new();
        for path in paths {
            let files = file::unpack_all(std::slice::from_ref(path), cache);
            for piece in files.iter().flat_map(Piece::all) {
                match &piece.part.content {
                    Content::Unreadable { why } => bail!("{}: {why}", piece.place()),
                    Content::Other { what } if piece.promises_kernel() => {
                        bail!("{}: {what}", piece.place())
                    }
                    _ => {}
                }
            }
            ensure!(
                !modules::choose(files.iter().flat_map(Piece::all)).is_empty(),
                "{}: there is no module in it; give --overlay a .ko file, a module's BTF, or a folder or package of those",
                path.display()
            );
            all.extend(files);
        }
        Ok(Self(all))
    }

    /// Lays the modules over `kernel`, less those that are installed for another release, and
    /// gives their names.
    pub fn apply(&self, kernel: &mut KernelFiles) -> Result<Vec<&str>> {
        let release = kernel.identity.release.clone();
        let is_other = |other: &str| release.as_ref().is_some_and(|release| release != other);
        let fits = |piece: &Piece<'_>| {
            !installed::split(&piece.full_path()).is_some_and(|(_, release)| is_other(release))
        };
        let modules = modules::choose(self.0.iter().flat_map(Piece::all).filter(fits));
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
