//! Finds the repository's file for a path that the compiler was given, perhaps on another machine.

use std::{
    cell::OnceCell,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use foldhash::HashMap;
use walkdir::{DirEntry, WalkDir};

use crate::finding::Location;

/// The files below a repository's root.
pub struct Repository<'a> {
    folder: &'a Path,
    root: &'a Path,
    by_name: OnceCell<HashMap<OsString, Vec<PathBuf>>>,
}

impl<'a> Repository<'a> {
    /// Returns the Git repository that `folder` is in, or else `folder` itself.
    pub fn around(folder: &'a Path) -> Self {
        let root = folder.ancestors().find(|it| it.join(".git").exists());
        Self {
            folder,
            root: root.unwrap_or(folder),
            by_name: OnceCell::new(),
        }
    }

    /// Returns the path from the root of the file that the user gave as `path`, or of the archive
    /// or binary that it lies in.
    pub fn input(&self, path: &str) -> Option<PathBuf> {
        let path = self.folder.join(path);
        let file = path.ancestors().find(|it| it.is_file())?;
        let in_real_folder = file.parent()?.canonicalize().ok()?.join(file.file_name()?);
        let root = self.root.canonicalize().ok()?;
        Some(in_real_folder.strip_prefix(root).ok()?.to_owned())
    }

    /// Returns the path from the root of the file that `location` is in. Of several with its name,
    /// that is one which has its line, and then the one whose path ends most alike.
    pub fn source(&self, location: &Location) -> Option<PathBuf> {
        let compiled = PathBuf::from(location.file.replace('\\', "/"));
        let namesakes = self.by_name().get(compiled.file_name()?)?;
        let rank = |path: &&PathBuf| {
            let pairs = path.components().rev().zip(compiled.components().rev());
            let shared = pairs.take_while(|(ours, theirs)| ours == theirs).count();
            (self.has_line(path, location), shared)
        };
        namesakes.iter().rev().max_by_key(rank).cloned()
    }

    fn has_line(&self, path: &Path, location: &Location) -> bool {
        let bytes = fs::read(self.root.join(path)).unwrap_or_default();
        let mut lines = bytes.split(|&byte| byte == b'\n');
        let line = lines.nth((location.line as usize).saturating_sub(1));
        line.is_some_and(|line| line.trim_ascii() == location.text.trim().as_bytes())
    }

    fn by_name(&self) -> &HashMap<OsString, Vec<PathBuf>> {
        // Hidden folders hold Git's data and tools' copies, and Cargo tags its own as a cache.
        let has_sources = |entry: &DirEntry| {
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            let is_cache = entry.file_type().is_dir() && entry.path().join("CACHEDIR.TAG").exists();
            entry.depth() == 0 || !(is_hidden || is_cache)
        };
        self.by_name.get_or_init(|| {
            let mut files = HashMap::<_, Vec<_>>::default();
            let walk = WalkDir::new(self.root).same_file_system(true);
            for entry in walk
                .sort_by_file_name()
                .into_iter()
                .filter_entry(has_sources)
                .flatten()
            {
                if entry.file_type().is_file()
                    && let Ok(path) = entry.path().strip_prefix(self.root)
                {
                    (files.entry(entry.file_name().to_owned()).or_default()).push(path.to_owned());
                }
            }
            files
        })
    }
}
