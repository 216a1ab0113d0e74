//! Finds the boot files that were not read with the kernel: the host's, and a build tree's image.

use std::{collections::BTreeMap, path::Path};

use super::{error::Unbootable, fetch::is_stream};
use crate::{
    artifact::{Artifact, FileKind, Input},
    assemble::modules::Modules,
    kernel::{
        boot_index::{BootIndex, Location, ModuleFile},
        files::KernelFiles,
    },
    provider::{folder, root},
};

pub fn image(files: &KernelFiles) -> Result<Location, Unbootable> {
    let index = &files.boot;
    match &index.image {
        Some(image) if image.remote.is_none() && is_stream(&image.input) => {
            return Err(Unbootable::Pipe(image.input.to_path_buf()));
        }
        Some(image) => return Ok(image.clone()),
        None => {}
    }
    let mut reason = match (&index.fetch_failure, &files.provenance) {
        (Some(failure), _) => Unbootable::FetchFailed(failure.clone()),
        _ if index.has_unbootable_elf => Unbootable::Elf,
        (None, Some(provenance)) => Unbootable::NotFetched(provenance.name.clone()),
        (None, None) => Unbootable::NoImage,
    };
    for path in index.image_candidates.iter().filter(|path| path.is_file()) {
        match candidate_image(path, files) {
            Ok(image) => return Ok(image),
            Err(other) => reason = other,
        }
    }
    Err(reason)
}

/// Accepts the image at `path` only if it has the kernel's release and BTF.
fn candidate_image(path: &Path, files: &KernelFiles) -> Result<Location, Unbootable> {
    let input = folder::read_file(path, &files.cache);
    if let Some(reason) = Artifact::all_in(&input).find_map(Artifact::problem) {
        let path = path.to_owned();
        return Err(Unbootable::UnreadableImage { path, reason });
    }
    let release = files.identity.release.as_ref();
    Artifact::all_in(&input)
        .filter(|image| image.file.is_image_of(release, &files.vmlinux))
        .find_map(Artifact::boot_location)
        .ok_or_else(|| Unbootable::OtherBuild(path.to_owned()))
}

/// A kernel's modules.
pub struct ModuleList {
    pub loadable: BTreeMap<String, ModuleFile>,
    /// The text of `modules.builtin`.
    pub builtin: String,
}

pub fn modules(files: &KernelFiles) -> ModuleList {
    let mut all = match (&files.boot.modules_root, &files.identity.release) {
        (Some(root), Some(release)) => installed_modules(root, release, files),
        _ => BootIndex::default(),
    };
    all.modules.extend(files.boot.modules.clone());
    let builtin = files.boot.builtin.as_deref().or(all.builtin.as_deref());
    ModuleList {
        builtin: String::from_utf8_lossy(builtin.unwrap_or_default()).into_owned(),
        loadable: all
            .modules
            .into_iter()
            .filter_map(|(name, file)| Some((name, file?)))
            .collect(),
    }
}

fn installed_modules(root: &Path, release: &str, files: &KernelFiles) -> BootIndex {
    let extracted = root::read_modules(root, release, &files.cache);
    let input = Input::new(root, false, Ok(extracted));
    let mut index = BootIndex::default();
    Modules::choose(Artifact::all_in(&input)).add_locations(&mut index);
    let mut extracted = input.files.into_iter();
    let builtin = extracted.find(|file| file.kind == FileKind::BuiltinModules);
    index.builtin = builtin.map(|file| file.bytes);
    index
}
