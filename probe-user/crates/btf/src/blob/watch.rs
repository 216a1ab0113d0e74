//! Detects that a mapped file was truncated or rewritten during a run.
//!
//! Reading past the new end of such a file raises `SIGBUS`, and any other change shows through the map.

use std::{
    fs::{self, Metadata},
    path::{Path, PathBuf},
    process,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use anyhow::{Result, bail};

use crate::sys;

/// The status to exit with when a mapped file cannot be read. It is set once the guard is installed.
static EXIT_STATUS: OnceLock<u8> = OnceLock::new();
/// Every file that was mapped since the guard was installed.
static MAPPED: Mutex<Vec<Arc<Watched>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Origin {
    Input,
    /// Other runs set an entry's modification time, so only its length shows a change.
    Cache,
}

/// A mapped file, with its metadata at the time of mapping.
pub struct Watched {
    path: PathBuf,
    metadata: Metadata,
    origin: Origin,
}

impl Watched {
    pub fn new(path: &Path, metadata: Metadata, origin: Origin) -> Arc<Self> {
        let file = Arc::new(Self {
            path: path.to_owned(),
            metadata,
            origin,
        });
        if is_guarded() {
            let mut mapped = MAPPED.lock().unwrap_or_else(PoisonError::into_inner);
            mapped.push(Arc::clone(&file));
        }
        file
    }

    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Whether the file was changed in place. Returns `None` if it was removed or replaced, which
    /// leaves the map intact.
    fn has_changed(&self) -> Option<bool> {
        let (then, now) = (&self.metadata, fs::metadata(&self.path).ok()?);
        let was_written =
            self.origin == Origin::Input && now.modified().ok() != then.modified().ok();
        (identity(&now) == identity(then)).then_some(was_written || now.len() != then.len())
    }
}

/// A file system may give a removed file's inode number to a new file, once it is unmapped.
#[cfg(unix)]
fn identity(file: &Metadata) -> impl PartialEq + use<> {
    use std::os::unix::fs::MetadataExt as _;
    (file.dev(), file.ino(), file.created().ok())
}

#[cfg(not(unix))]
fn identity(file: &Metadata) -> impl PartialEq + use<> {
    file.created().ok()
}

pub fn is_guarded() -> bool {
    EXIT_STATUS.get().is_some()
}

/// Ends the process because bytes that are being read are lost, which a read cannot report.
pub fn exit(message: &str) -> ! {
    eprint!("{}", error_line(message));
    process::exit(EXIT_STATUS.get().map_or(1, |&status| status.into()))
}

fn error_line(message: &str) -> String {
    format!("error: {}\n", message.replace(char::is_control, "\u{fffd}"))
}

/// Installs a handler for `SIGBUS` that names the truncated file and exits with `status`. From
/// then on, inputs are mapped instead of read. Call this from `main`, never from a library.
pub fn guard_mapped_files(status: u8) {
    let explain = || match check_mapped_files() {
        Ok(()) => error_line("a file in use was cut, or its device failed; run the command again"),
        Err(error) => error_line(&error.to_string()),
    };
    if sys::exit_on_bus_error(explain, status).is_ok() {
        EXIT_STATUS.get_or_init(|| status);
    }
}

/// Fails if a file has changed in place since it was mapped, as the result may then be wrong.
pub fn check_mapped_files() -> Result<()> {
    let mapped = MAPPED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(file) = mapped.iter().find(|file| file.has_changed() == Some(true)) {
        bail!(
            "{}: the file was cut or rewritten while it was being read; run the command again",
            file.path.display()
        );
    }
    Ok(())
}
