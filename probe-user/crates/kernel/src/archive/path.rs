//! Paths inside an archive or a root file system, which are separated by `/` on every platform.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use anyhow::{Result, ensure};

/// The most symbolic links that Linux follows in one path.
pub const MAX_LINKS: usize = 40;

/// Returns the last component of `path`.
pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Returns `path` without a leading `./` or `/`.
pub fn relative(path: &str) -> &str {
    path.trim_start_matches("./").trim_start_matches('/')
}

/// Returns where the symbolic link at `path` leads, taking the top of the archive as `/`.
pub fn resolve_link(path: &str, target: &str) -> String {
    let folder = match path.rsplit_once('/') {
        Some((folder, _)) if !target.starts_with('/') => folder,
        _ => "",
    };
    let mut components = Vec::new();
    for component in folder.split('/').chain(target.split('/')) {
        match component {
            "" | "." => {}
            ".." => drop(components.pop()),
            name => components.push(name),
        }
    }
    components.join("/")
}

/// Resolves `member` as if `root` were `/`, so that an absolute link never leads to this machine's files.
pub fn resolve_below(root: &Path, member: &str) -> Result<PathBuf> {
    let (mut resolved, mut rest, mut links) = (PathBuf::new(), PathBuf::from(member), 0);
    loop {
        let mut components = rest.components();
        let Some(component) = components.next() else {
            return Ok(root.join(resolved));
        };
        let mut next = components.as_path().to_owned();
        match component {
            Component::Normal(name) => match fs::read_link(root.join(&resolved).join(name)) {
                Ok(target) => {
                    links += 1;
                    ensure!(links <= MAX_LINKS, "its links lead in a circle");
                    next = target.join(next);
                }
                Err(_) => resolved.push(name),
            },
            Component::ParentDir => drop(resolved.pop()),
            Component::CurDir => {}
            Component::RootDir | Component::Prefix(_) => resolved.clear(),
        }
        rest = next;
    }
}
