//! A root file system in a folder, of which only the kernels are looked at.

use std::{
    collections::BTreeMap,
    fs::{self, Metadata},
    path::{Component, Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};

use super::{
    Cache, file,
    form::{Limit, Members},
    installed::{self, MAX_LINKS, Origin},
    names,
    part::{Content, Part},
    role::Role,
};

const MODULES: [&str; 2] = ["usr/lib/modules", "lib/modules"];

/// A file's path from the root, where it really is, and what is known of it.
type Found = (String, PathBuf, Metadata);

pub fn is_root(folder: &Path) -> bool {
    let has = |inner: &str| resolve(folder, Path::new(inner)).is_ok_and(|path| path.is_dir());
    MODULES.into_iter().any(has)
}

/// The parts of every kernel in `root`. Each release is one entry of the cache.
pub fn unpack(root: &Path, cache: &Cache) -> Vec<Part> {
    let (mut by_release, mut parts) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    let mut folders = Vec::new();
    for folder in ["boot"].into_iter().chain(MODULES) {
        // `lib` is usually a link to `usr/lib`.
        let real = resolve(root, Path::new(folder)).ok();
        if let Some(real) = real.filter(|real| real.is_dir() && !folders.contains(real)) {
            walk(root, folder, &real, &mut by_release, &mut parts);
            folders.push(real);
        }
    }
    // A kernel that was built in place lies at the top, where links are only second names.
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if let Some(found) = entry
            .metadata()
            .ok()
            .filter(|one| one.is_file() && installed::is_wanted_at_top(&name))
        {
            by_release.insert(format!("/{name}"), vec![(name, entry.path(), found)]);
        }
    }
    for files in by_release.values() {
        let stamp = |(name, _, found): &Found| format!("{name} {}\n", file::stamp(found));
        let key: String = files.iter().map(stamp).collect();
        let unpacked = cache.get_or_unpack(key.as_bytes(), || unpack_files(files));
        parts.extend(unpacked.unwrap_or_else(|error| vec![Part::unreadable(&error)]));
    }
    installed::place_all(parts, &Origin::Root(String::new()))
}

fn unpack_files(files: &[Found]) -> Result<Vec<Part>> {
    let mut members = Members::new(0);
    for (name, path, found) in files {
        let limit = Limit::for_name(names::base(name));
        let read = || limit.read(&mut fs::File::open(path)?, Some(found.len()));
        members.add(name.clone(), read().with_context(|| name.clone())?)?;
    }
    members.finish()
}

/// Links to folders are not followed: `build` and `source` lead to whole source trees.
fn walk(
    root: &Path,
    name: &str,
    folder: &Path,
    found: &mut BTreeMap<String, Vec<Found>>,
    problems: &mut Vec<Part>,
) {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let problem = |member: &str, error| Part {
        member: member.to_owned(),
        ..Part::unreadable(&error)
    };
    let mut entries = match entries {
        Ok(entries) => entries,
        Err(error) => return problems.push(problem(name, error.into())),
    };
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let inner = format!("{name}/{}", entry.file_name().to_string_lossy());
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if name != "boot" && !inner.ends_with("/build") {
                walk(root, &inner, &entry.path(), found, problems);
            }
        } else if let Some((_, release)) = installed::split(&inner) {
            let path = resolve(root, Path::new(&inner));
            // Only root may read Fedora's System.map, and the image has the same symbols.
            let is_map = Role::of(names::base(&inner))
                .is_some_and(|role| role.content == Content::SystemMap);
            let is_readable = |path: &PathBuf| path.is_file() && fs::File::open(path).is_ok();
            if is_map && !path.as_ref().is_ok_and(is_readable) {
                continue;
            }
            match path.and_then(|path| Ok((fs::metadata(&path)?, path))) {
                Ok((metadata, path)) if metadata.is_file() => {
                    let files = found.entry(release.to_owned()).or_default();
                    files.push((inner, path, metadata));
                }
                Ok(_) => {}
                Err(error) => problems.push(problem(&inner, error)),
            }
        }
    }
}

/// Follows `inner` as if `root` were `/`, so that an absolute link never leads to this machine's files.
fn resolve(root: &Path, inner: &Path) -> Result<PathBuf> {
    let (mut done, mut rest, mut links) = (PathBuf::new(), inner.to_owned(), 0);
    loop {
        let mut components = rest.components();
        let Some(component) = components.next() else {
            return Ok(root.join(done));
        };
        let mut next = components.as_path().to_owned();
        match component {
            Component::Normal(name) => match fs::read_link(root.join(&done).join(name)) {
                Ok(target) => {
                    links += 1;
                    ensure!(links <= MAX_LINKS, "its links lead in a circle");
                    next = target.join(next);
                }
                Err(_) => done.push(name),
            },
            Component::ParentDir => drop(done.pop()),
            Component::CurDir => {}
            Component::RootDir | Component::Prefix(_) => done.clear(),
        }
        rest = next;
    }
}
