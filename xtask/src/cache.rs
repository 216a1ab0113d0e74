//! The cache of downloads and build products, shared between runs and between clones.

use std::env;
use std::fs::{self, File};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::files;

/// Returns the cache's folder: `$KCOMPAT_LAB`, else `$XDG_CACHE_HOME/kcompat-lab`, else
/// `~/.cache/kcompat-lab`.
pub fn root() -> Result<PathBuf> {
    let folder = |name| {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let root = folder("KCOMPAT_LAB")
        .or_else(|| Some(folder("XDG_CACHE_HOME")?.join("kcompat-lab")))
        .or_else(|| Some(folder("HOME")?.join(".cache/kcompat-lab")))
        .context("HOME is not set; set KCOMPAT_LAB to a folder for the lab's downloads")?;
    Ok(path::absolute(root)?)
}

/// Returns the folder `name` of the cache, which `make` fills if it is not there yet.
///
/// `make` runs under a lock and in a temporary folder, which is renamed on success. An entry is
/// therefore complete or absent, and must not record its own path.
pub(crate) fn entry(name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    entry_in(&root()?, name, make)
}

fn entry_in(root: &Path, name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let entry = root.join(name);
    if entry.is_dir() {
        return Ok(entry);
    }
    let flat_name = name.replace('/', "_");
    let _lock = lock_in(root, &flat_name)?;
    if entry.is_dir() {
        return Ok(entry);
    }

    let partial = root.join("partial").join(flat_name);
    // Removes the leftovers of a run that was killed.
    files::remove_dir(&partial)?;
    files::create_dir(&partial)?;
    if let Err(error) = make(&partial) {
        files::remove_dir(&partial)?;
        return Err(error);
    }
    files::create_dir(entry.parent().unwrap_or(root))?;
    files::rename(&partial, &entry)?;
    Ok(entry)
}

/// Takes the lock `name`, across threads and processes. Dropping the file releases it.
pub(crate) fn lock(name: &str) -> Result<File> {
    lock_in(&root()?, name)
}

fn lock_in(root: &Path, name: &str) -> Result<File> {
    let path = subfolder(root, "locks")?.join(name);
    File::create(&path)
        .and_then(|file| file.lock().map(|()| file))
        .with_context(|| format!("cannot lock {}", path.display()))
}

/// Creates a temporary folder. It is in the cache because `/tmp` is often too small.
pub(crate) fn scratch() -> Result<TempDir> {
    let parent = subfolder(&root()?, "scratch")?;
    tempfile::Builder::new()
        .prefix("job-")
        .tempdir_in(&parent)
        .with_context(|| format!("cannot make a folder in {}", parent.display()))
}

fn subfolder(root: &Path, name: &str) -> Result<PathBuf> {
    let folder = root.join(name);
    fs::create_dir_all(&folder).with_context(|| {
        format!(
            "cannot write to {}; set KCOMPAT_LAB to a folder that you can write to",
            root.display()
        )
    })?;
    Ok(folder)
}

/// Returns a short hash of the files' names and contents, as the cache key of their build product.
pub(crate) fn key(sources: &[PathBuf]) -> Result<String> {
    let mut hash = Sha256::new();
    for source in sources {
        hash.update(files::name(source)?);
        hash.update(files::sha256(source)?);
    }
    Ok(format!("{:.12x}", hash.finalize()))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};
    use std::thread;
    use std::time::Duration;

    use anyhow::bail;

    use super::*;

    #[test]
    fn concurrent_threads_build_an_entry_once() {
        let root = tempfile::tempdir().unwrap();
        let made = AtomicU32::new(0);
        let make = |folder: &Path| {
            made.fetch_add(1, Ordering::Relaxed);
            thread::sleep(Duration::from_millis(50));
            files::write(&folder.join("file"), "whole")
        };
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let entry = entry_in(root.path(), "a/b", make).unwrap();
                    assert_eq!(fs::read(entry.join("file")).unwrap(), b"whole");
                });
            }
        });
        assert_eq!(made.into_inner(), 1);
    }

    #[test]
    fn a_failed_build_leaves_no_files_behind() {
        let root = tempfile::tempdir().unwrap();
        let failed = entry_in(root.path(), "a", |folder| {
            files::write(&folder.join("half"), "")?;
            bail!("interrupted")
        });
        assert!(failed.is_err());
        let entry = entry_in(root.path(), "a", |_| Ok(())).unwrap();
        assert!(files::list(&entry).unwrap().is_empty());
    }

    #[test]
    fn an_edit_changes_the_key() {
        let root = tempfile::tempdir().unwrap();
        let sources = [root.path().join("main.c")];
        fs::write(&sources[0], "one").unwrap();
        let before = key(&sources).unwrap();
        fs::write(&sources[0], "two").unwrap();
        assert_ne!(key(&sources).unwrap(), before);
        assert_eq!(before.len(), 12);
    }
}
