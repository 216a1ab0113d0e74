//! The result of extracting an input.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use kcompat_btf::blob::Blob;
use serde::{Deserialize, Serialize};

use crate::{arch::Arch, content_id::ContentId, evidence::Evidence, remote::RemoteFile};

/// A file or a root file system on disk, and the files that were extracted from it.
#[derive(Debug)]
pub struct Input {
    pub path: Arc<Path>,
    /// Whether the user named this path, as opposed to a folder that holds it.
    pub is_explicit: bool,
    pub files: Vec<ExtractedFile>,
    /// Where to read it again, if it was downloaded. `path` is then only its name.
    pub remote: Option<Arc<dyn RemoteFile>>,
}

impl Input {
    /// A failed extraction becomes one file of the kind [`FileKind::Unreadable`].
    pub fn new(path: &Path, is_explicit: bool, files: Result<Vec<ExtractedFile>>) -> Self {
        let files = files.unwrap_or_else(|error| vec![ExtractedFile::unreadable(&error)]);
        Self {
            path: path.into(),
            is_explicit,
            files,
            remote: None,
        }
    }
}

/// An archive's member, or an input that is no archive, reduced to the bytes that kcompat needs.
///
/// `B` holds bytes. The cache stores ranges of an entry in place of blobs.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ExtractedFile<B = Blob> {
    /// The path inside the input's archives; empty if the input is no archive.
    pub member: String,
    pub kind: FileKind,
    /// Whether it is a vmlinux that is alone in its archive, as in `RELEASE.btf.tar.xz`.
    pub is_wrapped: bool,
    /// The kernel that it is installed for, if it is in a package or a root file system.
    pub installed: Option<Installed>,
    /// The BTF of a vmlinux or a module, or the text of any other file.
    pub bytes: B,
    /// The evidence that was recovered from an image or a module.
    pub recovered: Vec<(Evidence, B)>,
    /// What is noted of the whole file, if it can be booted or loaded.
    pub binary: Option<Binary<B>>,
}

/// What it takes to find an image or a `.ko` file again, and to recognise it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Binary<B = Blob> {
    pub id: ContentId,
    pub kind: BinaryKind<B>,
    /// The member that has the bytes, if the file is a link in an archive.
    pub link_target: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum BinaryKind<B = Blob> {
    BootImage,
    /// An ELF vmlinux with a PVH entry point.
    PvhElf,
    /// A module, with the text of its [`ModInfo`](crate::image::modinfo::ModInfo).
    Module(B),
}

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum FileKind {
    /// A boot image, an ELF vmlinux, or raw BTF of one.
    Vmlinux {
        /// The release in the image's banner.
        release: Option<String>,
        /// Whether the image was built without BTF. The file's bytes are then an empty BTF.
        lacks_btf: bool,
        /// The architecture of such an image, which has no types to reveal it.
        arch: Option<Arch>,
    },
    /// A module, or raw BTF of one. The file's bytes are empty if it has no BTF.
    Module {
        name: String,
        out_of_tree: bool,
        /// The release in its `vermagic`.
        built_for: Option<String>,
    },
    /// `modules.order`, the list of the modules that were built with the kernel.
    ModuleOrder,
    /// `modules.builtin`, the list of the modules that are part of the image.
    BuiltinModules,
    Evidence(Evidence),
    SystemMap,
    /// `/proc/version` or the like. The file's bytes are the release alone.
    Release,
    /// `/proc/modules`.
    LoadedModules,
    /// One of tracefs's `events/SYSTEM/EVENT/format`.
    EventFormat,
    FixtureManifest,
    FixtureLeftOut,
    /// A fixture's differences from its base, which have not been expanded.
    FixtureDelta,
    /// Stands for differences that were expanded with this base.
    FixtureBase {
        name: String,
        fingerprint: String,
    },
    /// A kernel package whose files are all in the packages that it depends on.
    EmptyPackage {
        dependencies: Vec<String>,
    },
    /// A file that should be part of a kernel, and cannot be read.
    Unreadable {
        reason: String,
    },
    /// An archive's link that is named like a kernel's file, and leads out of the archive.
    DanglingLink {
        target: String,
    },
    /// Any other file. It is an error only if the user named it, or if it is named like a kernel.
    Unrelated {
        reason: String,
    },
}

impl FileKind {
    pub const CONFIG: Self = Self::Evidence(Evidence::Config);
}

/// Identifies an installed kernel, whose files may be spread over several packages.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Installed {
    pub release: String,
    pub origin: Origin,
}

#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Origin {
    /// The Debian packages of this version and architecture.
    Deb { version: String, arch: String },
    /// RPM packages, whose kernel release already names the build and the architecture.
    Rpm,
    /// The root file system at this path inside one input.
    Root(String),
}

impl ExtractedFile {
    pub fn new(kind: FileKind, bytes: impl Into<Blob>) -> Self {
        Self {
            member: String::new(),
            kind,
            is_wrapped: false,
            installed: None,
            bytes: bytes.into(),
            recovered: Vec::new(),
            binary: None,
        }
    }

    pub fn empty(kind: FileKind) -> Self {
        Self::new(kind, Vec::new())
    }

    pub fn unrelated(reason: impl Into<String>) -> Self {
        Self::empty(FileKind::Unrelated {
            reason: reason.into(),
        })
    }

    pub fn unreadable(error: &anyhow::Error) -> Self {
        Self::empty(FileKind::Unreadable {
            reason: format!("{error:#}"),
        })
    }

    pub fn with_recovered(self, lists: Vec<(Evidence, String)>) -> Self {
        let recovered = lists
            .into_iter()
            .map(|(evidence, text)| (evidence, text.into_bytes().into()))
            .collect();
        Self { recovered, ..self }
    }

    /// Notes that the whole file, which is `bytes`, can be booted or loaded.
    pub fn with_binary(self, kind: BinaryKind, bytes: &[u8]) -> Self {
        let binary = Some(Binary {
            id: ContentId::of(bytes),
            kind,
            link_target: None,
        });
        Self { binary, ..self }
    }

    pub fn recovered(&self, evidence: Evidence) -> Option<&Blob> {
        let (_, text) = self.recovered.iter().find(|(kind, _)| *kind == evidence)?;
        Some(text)
    }

    /// Returns the number of bytes that the file keeps in memory.
    pub fn size(&self) -> usize {
        let recovered = self.recovered.iter().map(|(_, text)| text.len());
        self.bytes.len() + recovered.sum::<usize>()
    }

    pub fn is_vmlinux(&self) -> bool {
        matches!(self.kind, FileKind::Vmlinux { .. })
    }

    pub fn is_module(&self) -> bool {
        matches!(self.kind, FileKind::Module { .. })
    }

    pub fn is_vmlinux_with_btf(&self) -> bool {
        matches!(
            self.kind,
            FileKind::Vmlinux {
                lacks_btf: false,
                ..
            }
        )
    }

    /// Returns the release in the banner of an image.
    pub fn banner_release(&self) -> Option<&String> {
        match &self.kind {
            FileKind::Vmlinux { release, .. } => release.as_ref(),
            _ => None,
        }
    }

    /// Whether the file is an image with this release in its banner, and with this BTF.
    pub fn is_image_of(&self, release: Option<&String>, btf: &[u8]) -> bool {
        self.is_vmlinux() && self.banner_release() == release && *self.bytes == *btf
    }

    /// Returns why the file cannot be read, if it cannot.
    pub fn problem(&self) -> Option<String> {
        match &self.kind {
            FileKind::Unreadable { reason } => Some(reason.clone()),
            FileKind::DanglingLink { target } => Some(format!(
                "it is a link to {target}, which is not in the archive"
            )),
            FileKind::FixtureDelta => Some(
                "it was imported with --shared, so it opens only as a file in a folder that has its base".to_owned(),
            ),
            _ => None,
        }
    }
}

impl<B> ExtractedFile<B> {
    /// Converts each holder of bytes, starting with [`Self::bytes`].
    pub fn try_map<C, E>(
        self,
        mut convert: impl FnMut(B) -> Result<C, E>,
    ) -> Result<ExtractedFile<C>, E> {
        Ok(ExtractedFile {
            member: self.member,
            kind: self.kind,
            is_wrapped: self.is_wrapped,
            installed: self.installed,
            bytes: convert(self.bytes)?,
            recovered: self
                .recovered
                .into_iter()
                .map(|(evidence, text)| Ok((evidence, convert(text)?)))
                .collect::<Result<_, E>>()?,
            binary: self
                .binary
                .map(|binary| binary.try_map(convert))
                .transpose()?,
        })
    }
}

impl<B> Binary<B> {
    fn try_map<C, E>(self, convert: impl FnOnce(B) -> Result<C, E>) -> Result<Binary<C>, E> {
        Ok(Binary {
            id: self.id,
            kind: match self.kind {
                BinaryKind::BootImage => BinaryKind::BootImage,
                BinaryKind::PvhElf => BinaryKind::PvhElf,
                BinaryKind::Module(modinfo) => BinaryKind::Module(convert(modinfo)?),
            },
            link_target: self.link_target,
        })
    }
}
