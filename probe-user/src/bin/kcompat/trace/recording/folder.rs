//! Rotating recordings in a folder, compressed and under a total size.
//!
//! Each piece of a file is a whole zstd frame, so a file can be read while it grows, and after a
//! crash.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::MetadataExt as _,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::{
    private::{self, PrivateFile},
    store::Store,
};

const SUFFIX: &str = ".jsonl.zst";
/// The form of the time in a file's name, with each digit as 0.
const TIME_FORM: &str = "00000000T000000.000000Z";
/// A file is ended at this fraction of the total size, and a piece holds at most as much.
const FILES: u64 = 16;
const MAX_CHUNK_BYTES: u64 = 1 << 20;

pub struct Folder {
    path: PathBuf,
    /// The start of this host's file names. Hosts can share a folder, and each has its own limit.
    prefix: String,
    keep_bytes: u64,
    current: Option<(PathBuf, PrivateFile)>,
}

impl Folder {
    pub fn new(path: &Path, host: &str, keep_bytes: u64) -> Self {
        let is_plain =
            |character: char| character.is_ascii_alphanumeric() || ".-".contains(character);
        Self {
            path: path.to_owned(),
            prefix: format!(
                "kcompat-{}-",
                host.replace(|character| !is_plain(character), "_")
            ),
            keep_bytes,
            current: None,
        }
    }

    fn is_own(&self, name: &str) -> bool {
        let time = name
            .strip_prefix(&self.prefix)
            .and_then(|rest| rest.strip_suffix(SUFFIX));
        time.is_some_and(|time| {
            time.replace(|character: char| character.is_ascii_digit(), "0") == TIME_FORM
        })
    }

    /// Deletes this host's oldest files, until `bytes` more are within the limit.
    fn make_room(&self, bytes: u64) -> io::Result<()> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.path)?.flatten() {
            if self.is_own(&entry.file_name().to_string_lossy()) {
                files.extend(entry.metadata().map(|file| (entry.path(), file.len())));
            }
        }
        files.sort();
        let mut total = bytes + files.iter().map(|(_, len)| len).sum::<u64>();
        for (path, len) in files {
            if total > self.keep_bytes
                && self
                    .current
                    .as_ref()
                    .is_none_or(|(current, _)| *current != path)
            {
                match fs::remove_file(path) {
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                    _ => total -= len,
                }
            }
        }
        Ok(())
    }
}

impl Store for Folder {
    fn delay(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn chunk_bytes(&self) -> usize {
        (self.keep_bytes / FILES).min(MAX_CHUNK_BYTES) as usize
    }

    fn is_full(&self) -> bool {
        (self.current.as_ref()).is_some_and(|(_, file)| file.len() >= self.keep_bytes / FILES)
    }

    fn is_gone(&self) -> bool {
        self.current.as_ref().is_none_or(|(_, file)| {
            file.has_shrunk() || file.metadata().is_ok_and(|file| file.nlink() == 0)
        })
    }

    fn begin(&mut self) -> io::Result<()> {
        private::create_folder(&self.path)?;
        let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        let name = format!("{}{}{SUFFIX}", self.prefix, time.replace(['-', ':'], ""));
        let path = self.path.join(name);
        let file = PrivateFile::open(&path, File::options().create_new(true))?;
        self.current = Some((path, file));
        Ok(())
    }

    fn append(&mut self, lines: &[u8], is_precious: bool) -> io::Result<()> {
        let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
        compressor.include_checksum(true)?;
        let frame = compressor.compress(lines)?;
        self.make_room(frame.len() as u64)?;
        let (_, file) = self.current.as_mut().ok_or(ErrorKind::NotFound)?;
        file.append(&frame)?;
        if is_precious {
            // The frame is in the file either way, and must not be written twice.
            let _ = file.sync();
        }
        Ok(())
    }
}
