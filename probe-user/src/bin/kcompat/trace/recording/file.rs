//! A recording in one plain file.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt as _,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{private::PrivateFile, store::Store};

pub struct SingleFile {
    path: PathBuf,
    /// Whether the file is a log: it keeps its content, and is created again if it is moved away.
    appends: bool,
    file: Option<PrivateFile>,
}

impl SingleFile {
    pub fn new(path: &Path, appends: bool) -> Self {
        Self {
            path: path.to_owned(),
            appends,
            file: None,
        }
    }

    fn has_moved(&self, file: &PrivateFile) -> bool {
        let inode = |metadata: io::Result<fs::Metadata>| Some(metadata.ok()?.ino());
        self.appends && inode(fs::metadata(&self.path)) != inode(file.metadata())
    }
}

impl Store for SingleFile {
    fn delay(&self) -> Duration {
        Duration::ZERO
    }

    fn chunk_bytes(&self) -> usize {
        64 << 10
    }

    fn is_full(&self) -> bool {
        false
    }

    fn is_gone(&self) -> bool {
        (self.file.as_ref()).is_none_or(|file| file.has_shrunk() || self.has_moved(file))
    }

    fn begin(&mut self) -> io::Result<()> {
        let mut file = PrivateFile::open(&self.path, File::options().create(true))?;
        if self.file.is_none() && !self.appends {
            file.clear()?;
        }
        self.file = Some(file);
        Ok(())
    }

    fn append(&mut self, lines: &[u8], _: bool) -> io::Result<()> {
        self.file
            .as_mut()
            .ok_or(io::ErrorKind::NotFound)?
            .append(lines)
    }
}
