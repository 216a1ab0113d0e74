//! Gives out a kernel's image and modules.

use std::sync::OnceLock;

use kcompat_btf::blob::Blob;

use super::{
    error::{BootFileError, Unbootable},
    fetch::fetch,
    load_order::Graph,
    locate::{self, ModuleList},
};
use crate::{
    arch::Arch,
    content_id::ContentId,
    image::{boot, elf, modinfo::ModInfo, pvh},
    kernel::{Kernel, boot_index::Location, files::KernelFiles},
};

/// The image and the modules of a kernel that can be booted.
pub struct BootFiles<'a> {
    files: &'a KernelFiles,
    arch: Arch,
    image: Location,
    modules: OnceLock<ModuleList>,
}

/// A module that is ready to be loaded.
#[derive(Clone, Debug)]
pub struct Module {
    pub name: String,
    /// The decompressed `.ko` file.
    pub bytes: Blob,
    /// Whether it is only a soft dependency, or one of several modules for an alias. As with
    /// `modprobe`, it is then no error if the kernel refuses it.
    pub is_optional: bool,
    /// The text of its [`ModInfo`].
    pub(crate) modinfo: Blob,
}

impl Kernel {
    /// Returns the files that boot the kernel, or why it cannot be booted.
    ///
    /// This unpacks nothing, except the image of the host or of a build tree the first time.
    pub fn boot_files(&self) -> Result<BootFiles<'_>, Unbootable> {
        let files = self.files();
        let arch = match files.identity.arch {
            Some(arch @ (Arch::Amd64 | Arch::Arm64)) => arch,
            None if files.boot.image.is_none() => return Err(Unbootable::NoImage),
            other => return Err(Unbootable::Architecture(other)),
        };
        Ok(BootFiles {
            files,
            arch,
            image: locate::image(files)?,
            modules: OnceLock::new(),
        })
    }
}

impl BootFiles<'_> {
    /// Returns [`Arch::Amd64`] or [`Arch::Arm64`].
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// Returns an id of the image's content. A fixture's is that of the kernel it was made from.
    pub fn image_id(&self) -> ContentId {
        self.image.id
    }

    /// Returns an id of the names and the contents of all the modules that can be loaded.
    pub fn modules_id(&self) -> ContentId {
        let list = self.module_list();
        let mut summary = list.builtin.trim_end().as_bytes().to_vec();
        for (name, file) in &list.loadable {
            summary.extend([b"\0", name.as_bytes(), &file.location.id.to_bytes()].concat());
        }
        ContentId::of(&summary)
    }

    /// Returns the image as QEMU's `-kernel` takes it: a bzImage, an ELF file with a PVH entry
    /// point, or an uncompressed arm64 `Image`.
    pub fn image(&self) -> Result<Blob, BootFileError> {
        let (cache, key) = (&self.files.cache, cache_key(self.image.id));
        if let Some(image) = cache.get(&key) {
            return Ok(image);
        }
        let mut image = self.original_image()?;
        if elf::has_magic(&image) {
            pvh::forget_sections(&mut image);
        } else if boot::is_zboot(&image) {
            image = boot::unwrap(&image).map_err(|error| BootFileError::Unreadable {
                place: self.image.describe(),
                reason: format!("{error:#}"),
            })?;
        }
        let image = Blob::from(image);
        cache.put(&key, image.clone());
        Ok(image)
    }

    /// Returns the bytes that [`Self::image_id`] is the hash of.
    pub(crate) fn original_image(&self) -> Result<Vec<u8>, BootFileError> {
        let mut fetched = fetch([&self.image])?;
        Ok(fetched.remove(&self.image.id).unwrap_or_default())
    }

    /// Returns the names of the modules that have a `.ko` file, in order.
    pub fn module_names(&self) -> impl Iterator<Item = &str> {
        self.module_list().loadable.keys().map(String::as_str)
    }

    /// Returns the text of `modules.builtin`, which is empty if the kernel came without it.
    pub(crate) fn builtin_modules(&self) -> &str {
        &self.module_list().builtin
    }

    /// Returns the modules `names`, which may be aliases, with their dependencies, in load order.
    /// A module that is built in needs none.
    pub fn modules(&self, names: &[impl AsRef<str>]) -> Result<Vec<Module>, BootFileError> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let ModuleList { loadable, builtin } = self.module_list();
        let infos = loadable
            .iter()
            .map(|(name, file)| (name.as_str(), ModInfo(&file.modinfo)));
        let steps = Graph::new(infos.collect(), builtin).load_order(names)?;
        let locations: Vec<_> = steps
            .iter()
            .map(|step| &loadable[step.name].location)
            .collect();
        let modules = steps.iter().zip(self.read_modules(&locations)?);
        Ok(modules
            .map(|(step, bytes)| Module {
                name: step.name.to_owned(),
                bytes,
                is_optional: step.is_optional,
                modinfo: loadable[step.name].modinfo.clone(),
            })
            .collect())
    }

    /// Returns the bytes at each of `locations`, from the cache where it has them.
    fn read_modules(&self, locations: &[&Location]) -> Result<Vec<Blob>, BootFileError> {
        let cache = &self.files.cache;
        let cached: Vec<_> = locations
            .iter()
            .map(|&location| (location, cache.get(&cache_key(location.id))))
            .collect();
        let uncached = cached.iter().filter(|(_, bytes)| bytes.is_none());
        let mut fetched = fetch(uncached.map(|&(location, _)| location))?;
        let mut take = |id| {
            let bytes = Blob::from(fetched.remove(&id)?);
            cache.put(&cache_key(id), bytes.clone());
            Some(bytes)
        };
        Ok(cached
            .into_iter()
            .map(|(location, bytes)| bytes.or_else(|| take(location.id)).unwrap_or_default())
            .collect())
    }

    fn module_list(&self) -> &ModuleList {
        self.modules.get_or_init(|| locate::modules(self.files))
    }
}

fn cache_key(id: ContentId) -> Vec<u8> {
    format!("boot file {id}").into_bytes()
}
