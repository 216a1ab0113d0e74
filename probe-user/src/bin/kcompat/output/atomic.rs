//! Atomic writes. Every output file goes through here, except the recording that `trace` streams.

use std::{
    fs::{self, File},
    io::{self, Seek as _, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};

/// Linux's limit on symbolic links in one path.
const MAX_LINKS: usize = 40;

/// A file that takes its name at [`Self::commit`]. Dropping it leaves the old file.
pub struct AtomicFile {
    /// Unlinked until the commit, so a process that is killed leaves nothing behind.
    file: File,
    /// `None` for a device, a pipe or an inherited descriptor, which `file` writes to directly.
    destination: Option<PathBuf>,
}

impl AtomicFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        let Some(destination) = regular_file(path)? else {
            return Ok(Self {
                file: File::options().append(true).open(path)?,
                destination: None,
            });
        };
        if destination.exists() {
            // A rename would replace even a file that is write-protected.
            File::options().write(true).open(&destination)?;
        }
        fs::create_dir_all(folder_of(&destination))?;
        Ok(Self {
            file: tempfile::tempfile_in(folder_of(&destination))?,
            destination: Some(destination),
        })
    }

    pub fn commit(mut self) -> io::Result<()> {
        let Some(destination) = self.destination else {
            return Ok(());
        };
        // `NamedTempFile::new_in` would make it readable by its owner alone.
        let mut named = tempfile::Builder::new()
            .make_in(folder_of(&destination), |path| File::create_new(path))?;
        if let Ok(old) = fs::metadata(&destination) {
            named.as_file().set_permissions(old.permissions())?;
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt as _, fchown};
                // This fails unless we are root or already the owner.
                let _ = fchown(named.as_file(), Some(old.uid()), Some(old.gid()));
            }
        }
        self.file.rewind()?;
        io::copy(&mut self.file, named.as_file_mut())?;
        named.as_file().sync_all()?;
        named.persist(&destination)?;
        Ok(())
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Writes `bytes` as the file `path`.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = AtomicFile::create(path)?;
        file.write_all(bytes)?;
        file.commit()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Returns the regular file, existing or not, that `path` leads to through any symbolic links.
///
/// `None` if it is something else, or a descriptor such as `/dev/stdout`: the shell has opened
/// that file, and may be appending to it.
pub(super) fn regular_file(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        if path.starts_with("/dev/fd") || path.starts_with("/proc") {
            return Ok(None);
        }
        match fs::read_link(&path) {
            Ok(target) => path = folder_of(&path).join(target),
            Err(_) => return Ok((path.is_file() || !path.exists()).then_some(path)),
        }
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

fn folder_of(absolute: &Path) -> &Path {
    absolute.parent().unwrap_or(absolute)
}
