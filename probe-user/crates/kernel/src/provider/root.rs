//! Provides the kernels of a root file system in a folder, without looking at its other files.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata},
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::{
    archive::path::{base_name, resolve_below},
    artifact::{ExtractedFile, Origin, Role, installed},
    cache::{Cache, fingerprint},
    extract,
};

const MODULE_FOLDERS: [&str; 2] = ["usr/lib/modules", "lib/modules"];

struct RootFile {
    /// The path inside the root.
    member: String,
    /// The path on this machine, with links resolved.
    path: PathBuf,
    metadata: Metadata,
}

pub fn is_root(folder: &Path) -> bool {
    MODULE_FOLDERS
        .iter()
        .any(|modules| resolve_below(folder, modules).is_ok_and(|path| path.is_dir()))
}

/// Extracts the files of every kernel in `root`. Each release is one entry of the cache.
pub fn read(root: &Path, cache: &Cache) -> Vec<ExtractedFile> {
    let mut scan = Scan::new(root);
    let mut walked = Vec::new();
    for folder in ["boot"].into_iter().chain(MODULE_FOLDERS) {
        // `lib` is usually a link to `usr/lib`.
        if let Ok(path) = resolve_below(root, folder)
            && path.is_dir()
            && !walked.contains(&path)
        {
            scan.walk(folder, &path);
            walked.push(path);
        }
    }
    scan.add_top_level();
    scan.extract(cache)
}

/// Extracts only the folder of the modules that `root` has for `release`.
pub fn read_modules(root: &Path, release: &str, cache: &Cache) -> Vec<ExtractedFile> {
    let mut scan = Scan::new(root);
    for folder in MODULE_FOLDERS.map(|modules| format!("{modules}/{release}")) {
        if let Ok(path) = resolve_below(root, &folder)
            && path.is_dir()
        {
            scan.walk(&folder, &path);
            break;
        }
    }
    scan.extract(cache)
}

struct Scan<'a> {
    root: &'a Path,
    by_release: BTreeMap<String, Vec<RootFile>>,
    unreadable: Vec<ExtractedFile>,
}

impl<'a> Scan<'a> {
    fn new(root: &'a Path) -> Self {
        Self {
            root,
            by_release: BTreeMap::new(),
            unreadable: Vec::new(),
        }
    }

    fn extract(self, cache: &Cache) -> Vec<ExtractedFile> {
        let mut extracted = self.unreadable;
        for files in self.by_release.into_values() {
            let key: String = files
                .iter()
                .map(|file| format!("{} {}\n", file.member, fingerprint(&file.metadata)))
                .collect();
            let extract = move || {
                let members =
                    (files.iter()).map(|file| (&*file.member, &*file.path, file.metadata.len()));
                extract::from_members(members)
            };
            match cache.get_or_extract(key.as_bytes(), extract) {
                Ok(files) => extracted.extend(files),
                Err(error) => extracted.push(ExtractedFile::unreadable(&error)),
            }
        }
        installed::mark_all(extracted, &Origin::Root(String::new()))
    }

    /// Walks the root's `folder`, which is at `path`. Links to folders are not followed, since
    /// `build` and `source` lead to whole source trees.
    fn walk(&mut self, folder: &str, path: &Path) {
        let member_of = |found: &Path| {
            let relative = found.strip_prefix(path).unwrap_or(found).iter();
            relative.fold(folder.to_owned(), |member, name| {
                format!("{member}/{}", name.display())
            })
        };
        let entries = WalkDir::new(path)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter();
        let entries = entries.filter_entry(|entry| {
            !entry.file_type().is_dir() || (folder != "boot" && entry.file_name() != "build")
        });
        for entry in entries {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) => self.add(member_of(entry.path())),
                Err(error) => {
                    let member = member_of(error.path().unwrap_or(path));
                    if let Some(error) = error.into_io_error() {
                        self.add_unreadable(member, &error.into());
                    }
                }
            }
        }
    }

    fn add(&mut self, member: String) {
        let Some(release) = installed::parse(&member).map(|path| path.release.to_owned()) else {
            return;
        };
        let path = resolve_below(self.root, &member);
        // Only root may read Fedora's System.map, and the image has the same symbols.
        let is_readable = |path: &PathBuf| path.is_file() && File::open(path).is_ok();
        if Role::is_system_map(base_name(&member)) && !path.as_ref().is_ok_and(is_readable) {
            return;
        }
        match path.and_then(|path| Ok((fs::metadata(&path)?, path))) {
            Ok((metadata, path)) if metadata.is_file() => {
                self.by_release.entry(release).or_default().push(RootFile {
                    member,
                    path,
                    metadata,
                });
            }
            Ok(_) => {}
            Err(error) => self.add_unreadable(member, &error),
        }
    }

    /// Adds a kernel that was built in place. Links at the top are only aliases, and are skipped.
    fn add_top_level(&mut self) {
        for entry in fs::read_dir(self.root).into_iter().flatten().flatten() {
            let member = entry.file_name().to_string_lossy().into_owned();
            if let Ok(metadata) = entry.metadata()
                && metadata.is_file()
                && installed::is_wanted_at_top(&member)
            {
                // The release is not known, so each file gets a cache entry of its own.
                let key = format!("/{member}");
                self.by_release.insert(
                    key,
                    vec![RootFile {
                        member,
                        path: entry.path(),
                        metadata,
                    }],
                );
            }
        }
    }

    fn add_unreadable(&mut self, member: String, error: &anyhow::Error) {
        self.unreadable.push(ExtractedFile {
            member,
            ..ExtractedFile::unreadable(error)
        });
    }
}
