//! An extracted file with its path, which names its kernel and decides what it is grouped with.

use std::{
    path::{Path, PathBuf},
    ptr,
    sync::Arc,
};

use super::{
    extracted::{ExtractedFile, FileKind, Input, Installed, Origin},
    file_name, folders, installed,
    role::Role,
};
use crate::{
    archive::path::base_name, evidence::Evidence, identity::Identity, kernel::boot_index::Location,
};

/// An extracted file, and the input that it came from.
#[derive(Clone, Copy)]
pub struct Artifact<'a> {
    pub input: &'a Input,
    pub file: &'a ExtractedFile,
}

/// Only artifacts of the same scope can belong to the same kernel.
#[derive(Eq, Hash, PartialEq)]
pub enum Scope {
    /// The packages of one release.
    Packages(Installed),
    /// A folder, with its `btf/`, `boot/`, `proc/` and the like, or a root file system.
    Folder(PathBuf),
}

impl<'a> Artifact<'a> {
    pub fn all_in(input: &'a Input) -> impl Iterator<Item = Self> {
        input.files.iter().map(move |file| Self { input, file })
    }

    /// Returns a number that no other artifact of the run has.
    pub fn id(self) -> usize {
        ptr::from_ref(self.file).addr()
    }

    pub fn kind(self) -> &'a FileKind {
        &self.file.kind
    }

    pub fn is_installed(self) -> bool {
        self.file.installed.is_some()
    }

    /// Returns the path, as if archives were folders.
    pub fn path(self) -> PathBuf {
        match self.file.member.as_str() {
            "" => self.input.path.to_path_buf(),
            member => self.input.path.join(member),
        }
    }

    /// Returns the path from the top of its package or file system, which may include `lib/modules/`.
    pub fn absolute_path(self) -> String {
        if self.is_installed() {
            return self.file.member.clone();
        }
        let path = std::path::absolute(self.path()).unwrap_or_default();
        path.to_string_lossy().into_owned()
    }

    pub fn name(self) -> String {
        match self.file.member.as_str() {
            "" => file_name::of(&self.input.path).into_owned(),
            member => base_name(member).to_owned(),
        }
    }

    /// Returns the input and the member, for messages.
    pub fn location(self) -> String {
        match self.file.member.as_str() {
            "" => self.input.path.display().to_string(),
            member => format!("{}: {member}", self.input.path.display()),
        }
    }

    /// Returns where to read the whole file again, if it can be booted or loaded.
    pub fn boot_location(self) -> Option<Location> {
        let binary = self.file.binary.as_ref()?;
        Some(Location {
            input: Arc::clone(&self.input.path),
            member: binary
                .link_target
                .as_ref()
                .unwrap_or(&self.file.member)
                .clone(),
            id: binary.id,
            remote: self.input.remote.clone(),
        })
    }

    /// Returns the input and the member of the file at `path`, which is relative to this one's folder.
    pub fn sibling(self, path: &str) -> (Arc<Path>, String) {
        match self.file.member.as_str() {
            "" => (self.input.path.with_file_name(path).into(), String::new()),
            member => {
                let folder = &member[..member.len() - base_name(member).len()];
                (Arc::clone(&self.input.path), format!("{folder}{path}"))
            }
        }
    }

    /// Returns the path, or that of the archive if the archive only wraps this file.
    fn outer_path(self) -> PathBuf {
        let mut path = self.path();
        if self.file.is_wrapped {
            path.pop();
        }
        path
    }

    /// Returns the folder that holds the file. For an event's format, that is the top of tracefs.
    pub fn folder(self) -> PathBuf {
        let path = self.outer_path();
        let folder = match folders::split_event_path(&path) {
            Some((tracefs, _)) if *self.kind() == FileKind::EventFormat => Some(tracefs),
            _ => path.parent(),
        };
        folder.map(Path::to_owned).unwrap_or_default()
    }

    pub fn scope(self) -> Scope {
        match &self.file.installed {
            None => Scope::Folder(folders::top(&self.folder()).to_owned()),
            Some(_) if self.is_in_root() => {
                let root = installed::parse(&self.file.member).map_or("", |path| path.root);
                Scope::Folder(self.input.path.join(root))
            }
            Some(installed) => Scope::Packages(installed.clone()),
        }
    }

    /// Whether the file is installed in a root file system.
    pub fn is_in_root(self) -> bool {
        matches!(
            self.file.installed,
            Some(Installed {
                origin: Origin::Root(_),
                ..
            })
        )
    }

    /// Whether the file was copied from `/proc` or `/sys`.
    pub fn is_from_running_system(self) -> bool {
        folders::is_from_running_system(&self.folder())
    }

    /// Returns why the file cannot be used, if it was meant as part of a kernel.
    pub fn problem(self) -> Option<String> {
        match self.kind() {
            FileKind::Unrelated { reason } if file_name::suggests_kernel(&self.name()) => {
                Some(reason.clone())
            }
            _ => self.file.problem(),
        }
    }

    /// Whether the file is a kernel's image or BTF, or is named like one and cannot be read.
    pub fn is_image(self) -> bool {
        self.file.is_vmlinux() || (self.problem().is_some() && file_name::is_image(&self.name()))
    }

    /// Whether the file has a name such as `vmlinux`, which says nothing of its release.
    pub fn is_untagged_image(self) -> bool {
        !self.is_installed() && !self.file.is_wrapped && file_name::is_untagged_image(&self.name())
    }

    /// Whether the file adds to a kernel, or would if it could be read.
    pub fn describes_kernel(self) -> bool {
        match self.kind() {
            FileKind::Unrelated { .. } => false,
            FileKind::EventFormat => folders::split_event_path(&self.path()).is_some(),
            _ => self.file.problem().is_none() || self.is_installed(),
        }
    }

    pub fn is_config(self) -> bool {
        *self.kind() == FileKind::CONFIG
    }

    pub fn is_symbol_list(self) -> bool {
        matches!(
            self.kind(),
            FileKind::SystemMap
                | FileKind::Evidence(Evidence::Kallsyms | Evidence::AvailableFilterFunctions)
        )
    }

    pub fn has_same_bytes(self, other: Self) -> bool {
        self.file.bytes == other.file.bytes
    }

    /// Returns the part of the name or path that identifies its kernel: `RELEASE` in `config-RELEASE`.
    pub fn tag(self) -> Option<String> {
        let in_name = match self.kind() {
            _ if self.is_image() => {
                file_name::image_tag(&file_name::of(&self.outer_path())).map(str::to_owned)
            }
            FileKind::Evidence(_) | FileKind::SystemMap => Role::of(&self.name())
                .and_then(|role| role.tag)
                .map(str::to_owned),
            _ => None,
        };
        in_name.or_else(|| Some(self.file.installed.as_ref()?.release.clone()))
    }

    fn is_only_image_in_archive(self) -> bool {
        let mut images = self.input.files.iter().filter(|file| file.is_vmlinux());
        !self.file.member.is_empty() && self.is_image() && images.nth(1).is_none()
    }

    /// Returns the folder that names the file's kernel, if the file's own name does not.
    fn kernel_folder(self, spans_folders: bool) -> Option<PathBuf> {
        let is_untagged = if self.is_image() {
            file_name::is_untagged_image(&self.name())
        } else {
            self.tag().is_none()
        };
        let path = is_untagged.then(|| self.path())?;
        let folder = path.parent()?;
        let top = folders::top(folder);
        let is_system_copy = folders::is_from_running_system(folder) && top.file_name().is_some();
        Some(
            if spans_folders || is_system_copy {
                top
            } else {
                folder
            }
            .to_owned(),
        )
    }

    /// Returns the `-k` value for the file's kernel. `spans_folders` says whether that kernel has
    /// files outside this file's folder.
    pub fn source(self, spans_folders: bool) -> String {
        let is_named = self.input.is_explicit && (self.is_image() || self.file.member.is_empty());
        let path = match self.kernel_folder(spans_folders) {
            _ if self.is_only_image_in_archive() => self.input.path.to_path_buf(),
            Some(folder) if !is_named && folder.file_name().is_some() => folder,
            _ => self.path(),
        };
        path.display().to_string()
    }

    /// Returns the names that may identify the file's kernel, the most specific first.
    pub fn kernel_names(self, spans_folders: bool) -> Vec<String> {
        let stem =
            |path: &Path| Some(file_name::stem(&path.file_name()?.to_string_lossy()).to_owned());
        let archive = stem(&self.input.path).filter(|_| self.is_only_image_in_archive());
        let own = match self.kernel_folder(spans_folders) {
            Some(folder) => {
                stem(&folder).or_else(|| stem(&Path::new(".").join(folder).canonicalize().ok()?))
            }
            None if self.is_image() => stem(&self.path()),
            None => self.tag(),
        };
        archive.into_iter().chain(own).collect()
    }

    /// Returns the identity in the first of [`Self::kernel_names`] that has a release.
    pub fn identity_from_name(self, spans_folders: bool) -> Identity {
        self.kernel_names(spans_folders)
            .iter()
            .map(|name| Identity::from_name(name))
            .find(|identity| identity.release.is_some())
            .unwrap_or_default()
    }
}
