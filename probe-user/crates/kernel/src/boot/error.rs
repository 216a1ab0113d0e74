//! Why a kernel does not boot, or one of its files cannot be had.

use std::path::PathBuf;

use crate::arch::Arch;

/// Why a kernel cannot be booted.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Unbootable {
    #[error(
        "it has no boot image; give its package or its vmlinuz, or a fixture from `import --image`"
    )]
    NoImage,
    /// It has no image, and was imported from this name.
    #[error(
        "it has no boot image; give it as {0}, or have `check` or `run` download it with --boot"
    )]
    NotFetched(String),
    #[error("its image cannot be downloaded: {0}")]
    FetchFailed(String),
    #[error("it is {}, and only amd64 and arm64 kernels are booted", .0.map_or("of an unknown architecture", Arch::name))]
    Architecture(Option<Arch>),
    #[error(
        "an ELF vmlinux boots only on amd64 with CONFIG_PVH=y; give the kernel's bzImage or Image"
    )]
    Elf,
    #[error("its image came through the pipe {}, which cannot be read twice; save it as a file", .0.display())]
    Pipe(PathBuf),
    #[error("its image {} cannot be read: {reason}", path.display())]
    UnreadableImage { path: PathBuf, reason: String },
    #[error("{} is another build of the kernel", .0.display())]
    OtherBuild(PathBuf),
}

/// Why an image or a module cannot be had.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum BootFileError {
    /// The kernel's files have no `.ko` of this name, and do not list it as built in.
    #[error("the module {name}{} is not among the kernel's files", needed_by.as_ref().map_or(String::new(), |user| format!(", which {user} needs,")))]
    MissingModule {
        name: String,
        needed_by: Option<String>,
    },
    #[error("{} is a pipe, which cannot be read twice; save it as a file", .0.display())]
    Pipe(PathBuf),
    /// The file at this place is gone, or has other bytes than when the kernel was opened.
    #[error("{0}: the file is missing, or has changed since the kernel was read")]
    Changed(String),
    #[error("{place}: {reason}")]
    Unreadable { place: String, reason: String },
}
