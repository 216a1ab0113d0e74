//! Provides the files at or below the paths that the user names.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File, Metadata},
    io::{self, BufReader, ErrorKind},
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};
use rayon::prelude::*;
use walkdir::WalkDir;

use super::root;
use crate::{
    archive::peek,
    artifact::{
        Artifact, ExtractedFile, FileKind, Input, Role, file_name,
        folders::{BUILD_TREE_MARKERS, RUNNING_SYSTEM_TOPS, is_build_output},
    },
    cache::{Cache, fingerprint},
    extract, fixture,
};

/// Extracts every file at or below `paths`.
pub fn read(paths: &[PathBuf], cache: &Cache) -> Vec<Input> {
    let mut inputs = Finder::new(paths).find(paths).extract(cache);
    let companions = companions(&inputs);
    inputs.extend(Finder::new(&[]).find(&companions).extract(cache));
    inputs
}

/// Extracts the file at `path`, without its companions.
pub fn read_file(path: &Path, cache: &Cache) -> Input {
    let extract = || extract_path(path, &fs::metadata(path)?, true, cache);
    Input::new(path, true, extract())
}

/// Returns the files that share their tag with an image that was named alone: `config-RELEASE` for
/// `vmlinuz-RELEASE`. Its other neighbours may be another kernel's.
fn companions(inputs: &[Input]) -> Vec<PathBuf> {
    let mut tags_by_folder = HashMap::<_, HashSet<_>>::new();
    for input in inputs.iter().filter(|input| input.is_explicit) {
        if let [file] = &input.files[..]
            && file.is_vmlinux()
            && file.installed.is_none()
            && let Some(folder) = input.path.parent()
        {
            let tag = Artifact { input, file }
                .tag()
                .or_else(|| file.banner_release().cloned());
            tags_by_folder.entry(folder).or_default().extend(tag);
        }
    }
    tags_by_folder.retain(|_, tags| !tags.is_empty());
    let mut paths = Vec::new();
    for (folder, tags) in tags_by_folder {
        let entries = fs::read_dir(Path::new(".").join(folder))
            .into_iter()
            .flatten()
            .flatten();
        for name in entries.map(|entry| entry.file_name()) {
            let tag = name.to_str().and_then(|name| Role::of(name)?.tag);
            if tag.is_some_and(|tag| tags.contains(tag)) {
                paths.push(folder.join(name));
            }
        }
    }
    let known: HashSet<_> = inputs.iter().map(|input| &*input.path).collect();
    paths.retain(|path| !known.contains(&**path) && !path.is_dir());
    paths.sort();
    paths
}

/// Collects the files and the root file systems that are worth extracting.
struct Finder<'a> {
    /// The paths that the user named.
    explicit: HashSet<&'a Path>,
    found: Vec<(PathBuf, Result<Metadata>)>,
    /// The canonical paths of the folders entered, as links can lead to one twice or form a loop.
    entered: HashSet<PathBuf>,
    /// The tops of the build trees entered. Their sources and objects are not opened.
    build_trees: Vec<PathBuf>,
}

impl<'a> Finder<'a> {
    fn new(explicit: &'a [PathBuf]) -> Self {
        Self {
            explicit: explicit.iter().map(PathBuf::as_path).collect(),
            found: Vec::new(),
            entered: HashSet::new(),
            build_trees: Vec::new(),
        }
    }

    fn find(mut self, paths: &[PathBuf]) -> Self {
        for path in paths {
            self.visit(path);
        }
        self
    }

    /// Visits `path`, following it if it is a link.
    fn visit(&mut self, path: &Path) {
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => self.walk(path),
            metadata => self.add_file(path, metadata),
        }
    }

    fn walk(&mut self, top: &Path) {
        let mut entries = WalkDir::new(top).sort_by_file_name().into_iter();
        while let Some(entry) = entries.next() {
            match entry {
                Ok(entry) if entry.depth() == 0 || entry.file_type().is_dir() => {
                    let is_skipped = entry.depth() > 0 && is_hidden(entry.path());
                    if is_skipped || !self.enter(entry.path()) {
                        entries.skip_current_dir();
                    }
                }
                Ok(entry) if is_hidden(entry.path()) => {}
                Ok(entry) => self.visit(entry.path()),
                Err(error) => {
                    let folder = error.path().unwrap_or(top).to_owned();
                    if let Some(error) = error.into_io_error()
                        && !file_name::is_boot_clutter(&file_name::of(&folder))
                    {
                        self.found
                            .push((folder, Err(anyhow!("cannot list the folder: {error}"))));
                    }
                }
            }
        }
    }

    /// Returns whether to walk the contents of `folder`.
    fn enter(&mut self, folder: &Path) -> bool {
        if root::is_root(folder) {
            self.add_root(folder);
            return false;
        }
        if folder
            .canonicalize()
            .is_ok_and(|canonical| !self.entered.insert(canonical))
        {
            return false;
        }
        if BUILD_TREE_MARKERS
            .iter()
            .all(|name| folder.join(name).symlink_metadata().is_ok())
        {
            self.build_trees.push(folder.to_owned());
        }
        true
    }

    fn add_root(&mut self, root: &Path) {
        // A /sys or /proc that is mounted, and not copied, describes the host.
        for folder in RUNNING_SYSTEM_TOPS.map(|top| root.join(top)) {
            if is_same_file_system(&folder, root) {
                self.visit(&folder);
            }
        }
        self.found
            .push((root.to_owned(), fs::metadata(root).map_err(Into::into)));
    }

    fn add_file(&mut self, path: &Path, metadata: io::Result<Metadata>) {
        let (name, is_explicit) = (file_name::of(path), self.explicit.contains(path));
        let is_skipped = match &metadata {
            _ if !is_explicit && self.is_build_source(path) => true,
            // Opening a pipe that merely lies in a folder would block.
            Ok(metadata) if !metadata.is_file() => !is_explicit,
            Err(_) if file_name::is_boot_clutter(&name) => true,
            // Only root may read Fedora's System.map, and the image has the same symbols.
            _ => !is_explicit && Role::is_system_map(&name) && File::open(path).is_err(),
        };
        if is_skipped {
            return;
        }
        let metadata = metadata.map_err(|error| match fs::read_link(path) {
            Ok(target) if error.kind() == ErrorKind::NotFound => {
                anyhow!("it is a link to {}, which does not exist", target.display())
            }
            _ => error.into(),
        });
        self.found.push((path.to_owned(), metadata));
    }

    fn is_build_source(&self, path: &Path) -> bool {
        let relative = self
            .build_trees
            .iter()
            .rev()
            .find_map(|top| path.strip_prefix(top).ok());
        relative.is_some_and(|relative| {
            !is_build_output(relative)
                && !BUILD_TREE_MARKERS
                    .iter()
                    .any(|name| relative == Path::new(name))
        })
    }

    fn extract(self, cache: &Cache) -> Vec<Input> {
        let Self {
            explicit, found, ..
        } = self;
        found
            .into_par_iter()
            .map(|(path, metadata)| {
                let is_explicit = explicit.contains(&*path);
                let files = metadata
                    .and_then(|metadata| extract_path(&path, &metadata, is_explicit, cache));
                Input::new(&path, is_explicit, files)
            })
            .collect()
    }
}

/// `.config` is hidden only as a folder. A fixture's boot files are read only to boot it.
fn is_hidden(path: &Path) -> bool {
    let name = file_name::of(path);
    file_name::is_hidden(&name)
        || ((name.starts_with('.') || name == fixture::BOOT_FOLDER) && path.is_dir())
}

#[cfg(unix)]
fn is_same_file_system(path: &Path, root: &Path) -> bool {
    use std::os::unix::fs::MetadataExt as _;
    let device = |path| fs::metadata(path).map(|metadata| metadata.dev());
    matches!((device(path), device(root)), (Ok(ours), Ok(theirs)) if ours == theirs)
}

#[cfg(not(unix))]
fn is_same_file_system(path: &Path, _: &Path) -> bool {
    path.exists()
}

fn extract_path(
    path: &Path,
    metadata: &Metadata,
    is_explicit: bool,
    cache: &Cache,
) -> Result<Vec<ExtractedFile>> {
    if metadata.is_dir() {
        return Ok(root::read(path, cache));
    }
    let name = file_name::of(path);
    let kind = Role::of(&name).map(|role| role.kind);
    // Some of tracefs's files have no length, and block when they are read.
    if metadata.len() == 0 && kind.is_none() && !is_explicit {
        return extract::from_stream(io::empty(), &name);
    }
    // Only its name matters, as the marker of a build tree.
    if name == "vmlinux.o" && !is_explicit {
        return Ok(vec![ExtractedFile::unrelated("it is not linked yet")]);
    }
    // These cannot be cached: a pipe is read only once, and a file in /proc changes with no sign.
    if !metadata.is_file() || metadata.len() == 0 {
        return extract::from_stream(BufReader::new(File::open(path)?), &name);
    }
    let (owned, len) = ((path.to_owned(), name.to_string()), metadata.len());
    let extract = move || {
        let (path, name) = &owned;
        let files = extract::from_file(File::open(path)?, len, name)?;
        extract::expand_fixture(files, path)
    };
    // These are not worth caching: there are thousands, and each is tiny.
    if kind == Some(FileKind::EventFormat) {
        return extract();
    }
    let (start, _) = peek(File::open(path)?)?;
    if let Some(file) = extract::in_place(path, len, &name, &start)? {
        return Ok(vec![file]);
    }
    let key = format!(
        "{:?} {name} {}",
        path.canonicalize()?,
        fingerprint(metadata)
    );
    let mut key = [key.as_bytes(), &start].concat();
    let mut files = cache.get_or_extract(&key, extract.clone())?;
    // The cache could answer without a fixture's base, and so hide its loss until it is too late.
    let base = files.iter().find_map(|file| match &file.kind {
        FileKind::FixtureBase { name, fingerprint } => Some((name, fingerprint)),
        _ => None,
    });
    if let Some((name, then)) = base {
        let now = fingerprint(&fixture::delta::find_base(path, name)?.metadata()?);
        if now != *then {
            key.extend(now.bytes());
            files = cache.get_or_extract(&key, extract)?;
        }
        files.retain(|file| !matches!(file.kind, FileKind::FixtureBase { .. }));
    }
    Ok(files)
}
