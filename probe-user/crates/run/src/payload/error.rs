//! Why a command cannot be taken to a guest.

use std::{
    io,
    path::{Path, PathBuf},
};

/// Why a command's files cannot be collected.
#[derive(Debug, thiserror::Error)]
pub enum PayloadError {
    #[error("{0}: there is no such command on PATH")]
    CommandNotFound(String),
    #[error("{}: it is not executable; run `chmod +x` on it", .0.display())]
    NotExecutable(PathBuf),
    #[error("{}: it is neither an ELF program nor a script that begins with #!", .0.display())]
    NotAProgram(PathBuf),
    #[error("{}: the ELF file is cut short or damaged", .0.display())]
    DamagedElf(PathBuf),
    #[error("{}: it is built for {machine}, and only amd64 and arm64 programs can be run", path.display())]
    UnsupportedMachine { path: PathBuf, machine: String },
    #[error("{}: its interpreter {interpreter} is missing", program.display())]
    MissingInterpreter {
        program: PathBuf,
        interpreter: String,
    },
    #[error("{}: its interpreters lead in a circle", .0.display())]
    InterpreterLoop(PathBuf),
    #[error(
        "{}: its library {name} is missing; install it, or add its folder to LD_LIBRARY_PATH",
        needed_by.display()
    )]
    MissingLibrary { name: String, needed_by: PathBuf },
    #[error("{}: a guest has its own /proc, /sys and /dev, so nothing in them is copied", .0.display())]
    KernelFileSystem(PathBuf),
    #[error("{}: it is not a file or a folder", .0.display())]
    SpecialFile(PathBuf),
    #[error("{}: the path is not UTF-8", .0.display())]
    NotUnicode(PathBuf),
    #[error(
        "{}: with it, the files come to more than {limit_mib} MiB, and a guest keeps them in memory",
        path.display()
    )]
    TooLarge { path: PathBuf, limit_mib: u64 },
    #[error("cannot read {}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
}

impl PayloadError {
    /// Returns a function for `map_err`.
    pub(crate) fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Self {
        let path = path.to_owned();
        |source| Self::Unreadable { path, source }
    }
}
