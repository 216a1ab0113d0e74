//! Paths inside an archive, which are separated by `/` on every platform.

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
