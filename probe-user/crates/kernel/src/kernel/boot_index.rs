//! Where a kernel's image and `.ko` files are. They are large, so they are read again on demand.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use kcompat_btf::blob::Blob;

use crate::{content_id::ContentId, remote::RemoteFile};

/// The place and the content of an image or a module.
#[derive(Clone, Debug)]
pub struct Location {
    /// A file, or a root file system.
    pub input: Arc<Path>,
    /// The path inside the input, as if its archives were folders; empty for the input itself.
    pub member: String,
    pub id: ContentId,
    /// Opens the input, if it is a download. `input` is then only its name.
    pub remote: Option<Arc<dyn RemoteFile>>,
}

impl Location {
    /// Returns the input and the member, for messages.
    pub fn describe(&self) -> String {
        match self.member.as_str() {
            "" => self.input.display().to_string(),
            member => format!("{}: {member}", self.input.display()),
        }
    }
}

/// A `.ko` file.
#[derive(Clone, Debug)]
pub struct ModuleFile {
    pub location: Location,
    /// The text of a [`ModInfo`](crate::image::modinfo::ModInfo).
    pub modinfo: Blob,
}

/// The files that boot a kernel.
#[derive(Clone, Debug, Default)]
pub struct BootIndex {
    pub image: Option<Location>,
    /// Where to look if there is no `image`. These files have not been read, and may be missing or
    /// be another build's.
    pub image_candidates: Vec<PathBuf>,
    /// Whether the kernel came as an ELF vmlinux that QEMU cannot boot.
    pub has_unbootable_elf: bool,
    /// Why the image could not be fetched from the kernel's origin, if that was tried.
    pub fetch_failure: Option<String>,
    /// `None` stands for a module that an overlay replaced with bare BTF.
    pub modules: BTreeMap<String, Option<ModuleFile>>,
    /// A root file system whose `lib/modules` has the other modules. It has not been read.
    pub modules_root: Option<PathBuf>,
    /// The text of `modules.builtin`.
    pub builtin: Option<Blob>,
}
