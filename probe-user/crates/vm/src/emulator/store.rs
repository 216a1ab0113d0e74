//! The folder of snapshots: files appear in it whole, and leave it when they are no longer used.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag};
use nix::unistd::linkat;

use super::memfd;

/// An upgrade of QEMU or of the init orphans every snapshot, so unused ones expire.
const MAX_IDLE_TIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const SUFFIX: &str = ".snapshot";

/// Opens a snapshot, and records its use in its modification time.
pub fn open(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    // A read-only folder is still of use.
    let _ = file.set_modified(SystemTime::now());
    Ok(file)
}

/// Creates or replaces a snapshot. The file gets its name only once `write` has succeeded.
pub fn create(path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    remove_expired(folder)?;

    // Even SIGKILL leaves nothing of an unnamed file, but not every file system has them.
    let unnamed = (File::options().write(true).mode(0o600))
        .custom_flags(OFlag::O_TMPFILE.bits())
        .open(folder);
    let Ok(file) = unnamed else {
        let file = tempfile::Builder::new()
            .suffix(SUFFIX)
            .tempfile_in(folder)?;
        write(file.as_file())?;
        file.persist(path)?;
        return Ok(());
    };
    write(&file)?;
    // A link cannot replace a damaged snapshot.
    let _ = fs::remove_file(path);
    let source = memfd::path(&file);
    match linkat(
        AT_FDCWD,
        &*source,
        AT_FDCWD,
        path,
        AtFlags::AT_SYMLINK_FOLLOW,
    ) {
        // Another process has just saved an equivalent one.
        Ok(()) | Err(Errno::EEXIST) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

fn remove_expired(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)?.flatten() {
        let last_use = entry.metadata().and_then(|metadata| metadata.modified());
        let is_expired =
            last_use.is_ok_and(|time| time.elapsed().is_ok_and(|idle| idle > MAX_IDLE_TIME));
        if is_expired && entry.file_name().to_string_lossy().ends_with(SUFFIX) {
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn names(folder: &Path) -> Vec<String> {
        let entries = fs::read_dir(folder).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    #[test]
    fn a_failed_write_leaves_the_old_file_and_a_good_one_replaces_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.snapshot");
        fs::write(&path, "old").unwrap();
        create(&path, |mut file| {
            file.write_all(b"half").and(Err(io::Error::other("full")))
        })
        .unwrap_err();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        create(&path, |mut file| file.write_all(b"new")).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert_eq!(names(folder.path()), ["a.snapshot"]);
    }

    #[test]
    fn only_unused_snapshots_expire() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["unused.snapshot", "used.snapshot", "notes"] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_modified(SystemTime::now() - 2 * MAX_IDLE_TIME)
                .unwrap();
        }
        open(&folder.path().join("used.snapshot")).unwrap();
        create(&folder.path().join("new.snapshot"), |_| Ok(())).unwrap();
        assert_eq!(
            names(folder.path()),
            ["new.snapshot", "notes", "used.snapshot"]
        );
    }
}
