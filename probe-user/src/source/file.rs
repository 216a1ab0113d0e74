//! From a path to the parts of every file at or below it.

use std::{
    collections::HashSet,
    fs::{self, File, Metadata},
    io::{BufReader, Read as _},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use rayon::prelude::*;

use super::{Cache, form, part::Part, root};
use crate::{blob::Blob, btf};

/// A file or a root file system, and what it holds.
#[derive(Debug)]
pub struct Unpacked {
    pub path: PathBuf,
    /// Whether the user gave this file, and not a folder that it is in.
    pub is_root: bool,
    pub parts: Vec<Part>,
}

/// Unpacks every file at or below `roots`. A file that cannot be read gives a part that says why.
pub fn unpack_all(roots: &[PathBuf], cache: &Cache) -> Vec<Unpacked> {
    let mut walk = Walk::default();
    for root in roots {
        walk.visit(root.clone(), true);
    }
    let unpack_found = |(path, metadata): (PathBuf, Result<Metadata>)| {
        let parts = metadata.and_then(|metadata| unpack(&path, &metadata, cache));
        let parts = parts.unwrap_or_else(|error| vec![Part::unreadable(&error)]);
        Unpacked {
            is_root: roots.contains(&path),
            path,
            parts,
        }
    };
    walk.files.into_par_iter().map(unpack_found).collect()
}

#[derive(Default)]
struct Walk {
    files: Vec<(PathBuf, Result<Metadata>)>,
    /// Links can lead to one folder twice, or in a circle.
    folders: HashSet<PathBuf>,
}

impl Walk {
    fn visit(&mut self, path: PathBuf, is_root: bool) {
        match fs::metadata(&path) {
            Ok(metadata) if metadata.is_dir() && !root::is_root(&path) => {
                if let Err(error) = self.enter(&path) {
                    self.files.push((path, Err(error)));
                }
            }
            // Opening a pipe that merely lies in a folder would wait for ever.
            Ok(metadata) if !metadata.is_file() && !metadata.is_dir() && !is_root => {}
            found => self.files.push((path, found.map_err(Into::into))),
        }
    }

    fn enter(&mut self, folder: &Path) -> Result<()> {
        if !self.folders.insert(folder.canonicalize()?) {
            return Ok(());
        }
        let entries = fs::read_dir(folder).context("cannot list the folder")?;
        let mut names = entries
            .map(|entry| Ok(entry?.file_name()))
            .collect::<Result<Vec<_>>>()?;
        names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
        names.sort();
        for name in names {
            self.visit(folder.join(name), false);
        }
        Ok(())
    }
}

fn unpack(path: &Path, metadata: &Metadata, cache: &Cache) -> Result<Vec<Part>> {
    if metadata.is_dir() {
        return Ok(root::unpack(path, cache));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stream = || form::unpack_stream(&mut BufReader::new(File::open(path)?), &name, 0);
    // A pipe can be read only once, and a file in /proc changes with no sign of it.
    if !metadata.is_file() || metadata.len() == 0 {
        return stream();
    }
    let mut start = Vec::new();
    File::open(path)?
        .take(form::SNIFF_LEN)
        .read_to_end(&mut start)?;
    if btf::has_magic(&start) {
        return Ok(vec![form::raw_btf(Blob::open(path)?, &name, None)?]);
    }
    let key = format!("{:?} {name} {}", path.canonicalize()?, stamp(metadata));
    cache.get_or_unpack(&[key.as_bytes(), &start].concat(), stream)
}

/// Changes whenever the file does. The change time cannot be set back, as `cp -p` does the other.
#[cfg(unix)]
pub fn stamp(file: &Metadata) -> String {
    use std::os::unix::fs::MetadataExt as _;
    let times = (
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec(),
    );
    format!("{} {} {} {times:?}", file.dev(), file.ino(), file.len())
}

/// Differs for each file that is made, whatever its times.
#[cfg(unix)]
pub fn identity(file: &Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::ino(file)
}

#[cfg(not(unix))]
pub fn identity(_: &Metadata) -> u64 {
    0
}

#[cfg(not(unix))]
pub fn stamp(file: &Metadata) -> String {
    format!(
        "{} {:?} {:?}",
        file.len(),
        file.modified().ok(),
        file.created().ok()
    )
}
