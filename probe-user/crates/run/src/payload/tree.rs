//! A part of this machine's file system, with every link on the way to each of its files.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Component, Path, PathBuf},
};

use super::{error::PayloadError, program};

/// A guest's files may take half of its memory, and the command needs room for its own.
const MAX_MIB: u64 = 768;
/// The most symbolic links that Linux follows in one path.
const MAX_LINKS: usize = 40;

#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Entry {
    Folder,
    File { mode: u32 },
    Link { target: String },
}

#[derive(Debug, Default)]
pub struct Tree {
    /// By absolute path. No path leads through a link.
    pub entries: BTreeMap<String, Entry>,
    bytes: u64,
}

impl Tree {
    /// Adds a file or an empty folder, so that `path` leads to it in a guest as it does here.
    /// Returns its real path.
    pub fn add(&mut self, path: &Path) -> Result<PathBuf, PayloadError> {
        let unreadable = || PayloadError::unreadable(path);
        let mut rest = std::path::absolute(path).map_err(unreadable())?;
        let (mut real, mut links) = (PathBuf::new(), 0);
        loop {
            let mut components = rest.components();
            let Some(component) = components.next() else {
                return Ok(real);
            };
            let mut next = components.as_path().to_owned();
            match component {
                Component::Normal(name) => {
                    real.push(name);
                    if let Entry::Link { target } = self.add_entry(&real, path)? {
                        links += 1;
                        if links > MAX_LINKS {
                            return Err(unreadable()(io::Error::other("its links form a loop")));
                        }
                        next = Path::new(&target).join(next);
                        real.pop();
                    }
                }
                Component::ParentDir => drop(real.pop()),
                Component::CurDir => {}
                Component::RootDir | Component::Prefix(_) => real.push(component),
            }
            rest = next;
        }
    }

    /// Adds what is at `real`, which lies on the way to `wanted`, without following a link.
    pub fn add_entry(&mut self, real: &Path, wanted: &Path) -> Result<Entry, PayloadError> {
        let unreadable = || PayloadError::unreadable(wanted);
        if let Some(known) = self.entries.get(unicode(real)?) {
            return Ok(known.clone());
        }
        if is_in_kernel_file_system(real) {
            return Err(PayloadError::KernelFileSystem(wanted.to_owned()));
        }
        let metadata = fs::symlink_metadata(real).map_err(unreadable())?;
        let entry = if metadata.is_dir() {
            Entry::Folder
        } else if metadata.is_symlink() {
            let target = unicode(&fs::read_link(real).map_err(unreadable())?)?.to_owned();
            Entry::Link { target }
        } else if metadata.is_file() {
            fs::File::open(real).map_err(unreadable())?;
            self.count(metadata.len(), wanted)?;
            let mode = program::mode(&metadata);
            Entry::File { mode }
        } else {
            return Err(PayloadError::SpecialFile(wanted.to_owned()));
        };
        self.entries
            .insert(unicode(real)?.to_owned(), entry.clone());
        Ok(entry)
    }

    fn count(&mut self, len: u64, path: &Path) -> Result<(), PayloadError> {
        self.bytes = self.bytes.saturating_add(len);
        if self.bytes > MAX_MIB << 20 {
            return Err(PayloadError::TooLarge {
                path: path.to_owned(),
                limit_mib: MAX_MIB,
            });
        }
        Ok(())
    }
}

/// Whether `path` lies in `/proc`, `/sys` or `/dev`. `/dev/shm` holds ordinary files.
pub fn is_in_kernel_file_system(path: &Path) -> bool {
    let is_below = |top: &&str| path.starts_with(top) && path != Path::new(top);
    ["/proc", "/sys", "/dev"].iter().any(is_below) && !path.starts_with("/dev/shm")
}

pub fn unicode(path: &Path) -> Result<&str, PayloadError> {
    path.to_str()
        .ok_or_else(|| PayloadError::NotUnicode(path.to_owned()))
}
