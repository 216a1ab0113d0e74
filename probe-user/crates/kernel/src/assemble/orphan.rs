//! The reasons for which a file that describes a kernel is assigned to none.

use crate::artifact::{Artifact, FileKind, Installed, Origin};

#[derive(Debug, Eq, Hash, PartialEq, thiserror::Error)]
pub enum OrphanReason {
    #[error(
        "it states another release than {other}; keep each kernel's files in a folder of its own"
    )]
    ConflictingRelease { other: String },
    #[error(
        "it is not clear which kernel it belongs to ({candidates}); put each kernel's files in a \
         folder of its own, or end their names in `-RELEASE`"
    )]
    SeveralOwners { candidates: String },
    #[error(
        "it is not clear whether it belongs to {candidate}, whose release is not known; \
         copy /proc/version too, or keep only that kernel's files"
    )]
    OwnerOfUnknownRelease { candidate: String },
    #[error(
        "this describes a kernel but has no types; put it in a folder beside the kernel's \
         `vmlinux`. A kernel without BTF needs both its config and its symbols"
    )]
    NoKernel,
    #[error(
        "this describes {tag}, and not a kernel that is beside it ({present}); \
         add that kernel's image or BTF, or remove the file"
    )]
    OtherKernel { tag: String, present: String },
    #[error("this package is empty; the kernel is in {}, so give those", dependencies.join(", "))]
    EmptyPackage { dependencies: Vec<String> },
    #[error(
        "this package has part of Linux {release} but not its image; give \
         linux-binary-{release} or linux-image-{release}, version {version}, as well"
    )]
    DebWithoutImage { release: String, version: String },
    #[error(
        "this package has part of Linux {release} but not its image; give its kernel-core as well"
    )]
    RpmWithoutImage { release: String },
    #[error(
        "the fixture has no vmlinux that this kcompat can read; \
         upgrade kcompat, or import the kernel again"
    )]
    FixtureWithoutImage,
    #[error(
        "a module means nothing without its kernel; lay it over one with --overlay, \
         or put both in one folder, with the kernel as `vmlinux`"
    )]
    ModuleWithoutImage,
}

impl OrphanReason {
    /// Returns the reason for a file that has no image beside it, if the file needs one.
    pub fn missing_image(file: Artifact<'_>) -> Option<Self> {
        Some(match (file.kind().clone(), file.file.installed.clone()) {
            (FileKind::EmptyPackage { dependencies }, _) => Self::EmptyPackage { dependencies },
            (_, Some(Installed { release, origin })) => match origin {
                Origin::Deb { version, .. } => Self::DebWithoutImage { release, version },
                Origin::Rpm => Self::RpmWithoutImage { release },
                Origin::Root(_) => return None,
            },
            (FileKind::FixtureManifest, _) => Self::FixtureWithoutImage,
            (FileKind::Module { .. }, _) => Self::ModuleWithoutImage,
            _ => return None,
        })
    }
}
