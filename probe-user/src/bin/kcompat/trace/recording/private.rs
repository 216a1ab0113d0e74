//! Files that only their owner can read, since a recording has command lines and every user's
//! perf values.

use std::{
    env,
    fs::{DirBuilder, File, Metadata, OpenOptions, Permissions},
    io::{self, Write as _},
    os::unix::fs::{DirBuilderExt as _, OpenOptionsExt as _, PermissionsExt as _, fchown},
    path::Path,
};

use nix::unistd::geteuid;

const FILE_MODE: u32 = 0o600;
const FOLDER_MODE: u32 = 0o700;

/// A file that grows by whole pieces. It may also be a pipe or a device.
pub struct PrivateFile {
    file: File,
    /// The length after the last piece; `None` unless it is a regular file.
    len: Option<u64>,
}

impl PrivateFile {
    /// Opens `path` for appending, with `options` for whether it is created.
    pub fn open(path: &Path, options: &mut OpenOptions) -> io::Result<Self> {
        let is_new = path.symlink_metadata().is_err();
        let file = options.append(true).mode(FILE_MODE).open(path)?;
        let metadata = file.metadata()?;
        if is_new {
            give_to_user(&file);
        } else if metadata.is_file() {
            // This fails for another user's file, whose mode is that user's choice.
            let _ = file.set_permissions(Permissions::from_mode(FILE_MODE));
        }
        let len = metadata.is_file().then_some(metadata.len());
        Ok(Self { file, len })
    }

    pub fn len(&self) -> u64 {
        self.len.unwrap_or(0)
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        self.file.metadata()
    }

    /// Whether someone else has truncated the file, as logrotate's `copytruncate` does.
    pub fn has_shrunk(&self) -> bool {
        self.len
            .is_some_and(|len| self.metadata().is_ok_and(|file| file.len() < len))
    }

    pub fn clear(&mut self) -> io::Result<()> {
        if let Some(len) = &mut self.len {
            self.file.set_len(0)?;
            *len = 0;
        }
        Ok(())
    }

    /// Adds `bytes`. If that fails, takes back the part that was written.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(len) = self.len else {
            return self.file.write_all(bytes);
        };
        let actual_len = self.metadata()?.len();
        self.file
            .write_all(bytes)
            .inspect_err(|_| _ = self.file.set_len(actual_len))?;
        self.len = Some(len + bytes.len() as u64);
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

/// Creates `folder` if it does not exist. Its parents get the usual mode.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    if !folder.is_dir() {
        std::fs::create_dir_all(folder.parent().unwrap_or(folder))?;
        DirBuilder::new().mode(FOLDER_MODE).create(folder)?;
        give_to_user(&File::open(folder)?);
    }
    Ok(())
}

/// Under sudo, makes the user the owner of a new file, who can then run `report` on it.
fn give_to_user(file: &File) {
    let id = |name| env::var(name).ok()?.parse().ok();
    if geteuid().is_root() && id("SUDO_UID").is_some() {
        // If the file system has no owners, root keeps it.
        let _ = fchown(file, id("SUDO_UID"), id("SUDO_GID"));
    }
}
