//! From a path to the parts of every file at or below it.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File, Metadata},
    io::Read as _,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use kcompat_btf::{self as btf, blob::Blob};
use rayon::prelude::*;

use super::{
    Cache,
    form::{self, Limit},
    names,
    part::{Content, Part},
    piece::Piece,
    role::Role,
    root, tree,
};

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
    let mut files = unpack_found(walk.files, roots, cache);
    files.extend(unpack_found(companions(&files), &[], cache));
    files
}

/// The files that share their tag with an image that was given alone: `config-RELEASE` for
/// `vmlinuz-RELEASE`. Other neighbours may be another kernel's.
fn companions(files: &[Unpacked]) -> Vec<(PathBuf, Result<Metadata>)> {
    let mut tags = HashMap::<_, HashSet<_>>::new();
    for file in files.iter().filter(|file| file.is_root) {
        if let [part] = &file.parts[..]
            && let Content::Vmlinux { release, .. } = &part.content
            && let Some(folder) = file.path.parent().filter(|_| part.installed.is_none())
        {
            let tag = Piece { file, part }.tag().or_else(|| release.clone());
            tags.entry(folder).or_default().extend(tag);
        }
    }
    tags.retain(|_, tags| !tags.is_empty());
    let given: HashSet<_> = files.iter().map(|file| &file.path).collect();
    let mut paths = Vec::new();
    for (folder, tags) in tags {
        let entries = fs::read_dir(Path::new(".").join(folder)).into_iter();
        for name in entries.flatten().flatten().map(|entry| entry.file_name()) {
            let tag = name.to_str().and_then(|name| Role::of(name)?.tag);
            if tag.is_some_and(|tag| tags.contains(tag)) {
                paths.push(folder.join(name));
            }
        }
    }
    paths.retain(|path| !given.contains(path));
    paths.sort();
    let mut walk = Walk::default();
    for path in paths.into_iter().filter(|path| !path.is_dir()) {
        walk.visit(path, false);
    }
    walk.files
}

fn unpack_found(
    found: Vec<(PathBuf, Result<Metadata>)>,
    roots: &[PathBuf],
    cache: &Cache,
) -> Vec<Unpacked> {
    let unpack_one = |(path, metadata): (PathBuf, Result<Metadata>)| {
        let is_root = roots.contains(&path);
        let parts = metadata.and_then(|metadata| unpack(&path, &metadata, is_root, cache));
        let parts = parts.unwrap_or_else(|error| vec![Part::unreadable(&error)]);
        Unpacked {
            is_root,
            path,
            parts,
        }
    };
    found.into_par_iter().map(unpack_one).collect()
}

#[derive(Default)]
struct Walk {
    files: Vec<(PathBuf, Result<Metadata>)>,
    /// Links can lead to one folder twice, or in a circle.
    folders: HashSet<PathBuf>,
    /// The top of the build tree that is being walked. Its sources and objects are not opened.
    build_tree: Option<PathBuf>,
}

impl Walk {
    fn visit(&mut self, path: PathBuf, is_root: bool) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_needless = names::is_boot_neighbour(&name);
        // Only root may read Fedora's System.map, and the image has the same symbols.
        let is_map = Role::of(&name).is_some_and(|role| role.content == Content::SystemMap);
        let inner = (self.build_tree.as_ref()).and_then(|top| path.strip_prefix(top).ok());
        let is_source = inner.is_some_and(|inner| {
            !tree::is_build_output(inner)
                && !tree::BUILD_TREE.iter().any(|one| inner == Path::new(one))
        });
        match fs::metadata(&path) {
            Ok(metadata) if metadata.is_dir() && root::is_root(&path) => {
                // A mounted /sys is the running kernel's, which is `host`.
                for copy in tree::running_folders().map(|inner| path.join(inner)) {
                    if fs::metadata(&copy).is_ok_and(|found| device(&found) == device(&metadata)) {
                        self.visit(copy, false);
                    }
                }
                self.files.push((path, Ok(metadata)));
            }
            Ok(metadata) if metadata.is_dir() => {
                if let Err(error) = self.enter(&path)
                    && !is_needless
                {
                    self.files.push((path, Err(error)));
                }
            }
            _ if is_source => {}
            // Opening a pipe that merely lies in a folder would wait for ever.
            Ok(metadata) if !metadata.is_file() && !is_root => {}
            Err(_) if is_needless => {}
            _ if is_map && !is_root && File::open(&path).is_err() => {}
            Err(error) => {
                let error = match fs::read_link(&path) {
                    Ok(target) if error.kind() == std::io::ErrorKind::NotFound => {
                        anyhow::anyhow!(
                            "it is a link to {}, which does not exist",
                            target.display()
                        )
                    }
                    _ => error.into(),
                };
                self.files.push((path, Err(error)));
            }
            Ok(metadata) => self.files.push((path, Ok(metadata))),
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
        names.retain(|name| {
            let is_hidden_folder =
                || name.as_encoded_bytes().starts_with(b".") && folder.join(name).is_dir();
            !names::is_hidden(&name.to_string_lossy()) && !is_hidden_folder()
        });
        names.sort();
        let outer = self.build_tree.clone();
        if (tree::BUILD_TREE.iter()).all(|mark| names.iter().any(|name| name == mark)) {
            self.build_tree = Some(folder.to_owned());
        }
        for name in names {
            self.visit(folder.join(name), false);
        }
        self.build_tree = outer;
        Ok(())
    }
}

fn unpack(path: &Path, metadata: &Metadata, is_root: bool, cache: &Cache) -> Result<Vec<Part>> {
    if metadata.is_dir() {
        return Ok(root::unpack(path, cache));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let role = Role::of(&name).map(|role| role.content);
    // Some of tracefs's files have no length, and block when they are read.
    if metadata.len() == 0 && role.is_none() && !is_root {
        return form::unpack_stream(&mut std::io::empty(), &name, 0);
    }
    // Only its name matters, as the mark of a build tree.
    if name == "vmlinux.o" && !is_root {
        return Ok(vec![Part::other("it is not linked yet")]);
    }
    // A pipe can be read only once, and a file in /proc changes with no sign of it.
    if !metadata.is_file() || metadata.len() == 0 {
        return form::unpack_stream(&mut std::io::BufReader::new(File::open(path)?), &name, 0);
    }
    let stream = || form::unpack_file(File::open(path)?, metadata.len(), &name);
    // There are thousands of these, and each is tiny.
    if role == Some(Content::EventFormat) {
        return stream();
    }
    let mut start = Vec::new();
    File::open(path)?
        .take(form::SNIFF_LEN)
        .read_to_end(&mut start)?;
    if btf::has_magic(&start) {
        Limit::FILE.check(metadata.len())?;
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

#[cfg(unix)]
fn device(file: &Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::dev(file)
}

#[cfg(not(unix))]
fn device(_: &Metadata) -> u64 {
    0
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
