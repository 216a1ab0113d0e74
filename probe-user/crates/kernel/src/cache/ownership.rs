//! Keeps one user's cache apart from another's.

use std::{
    fs::{self, Metadata},
    path::Path,
};

const ROOT: u32 = 0;

#[cfg(unix)]
pub fn effective_uid() -> u32 {
    nix::unistd::geteuid().as_raw()
}

#[cfg(not(unix))]
pub fn effective_uid() -> u32 {
    ROOT
}

/// Whether `user` may keep a cache in `folder`, which need not exist yet.
///
/// Root can write anywhere. Below another user's folder, as with `sudo -E`, it would leave folders
/// that this user cannot write to, and this user could replace whatever root keeps there.
pub fn may_use(folder: &Path, user: u32) -> bool {
    let Ok(folder) = std::path::absolute(folder) else {
        return false;
    };
    let Some(existing) = folder.ancestors().find_map(|path| path.canonicalize().ok()) else {
        return false;
    };
    let is_trusted = |path: &Path| {
        fs::metadata(path).map_or(true, |metadata| {
            is_owned_by(&metadata, user) || is_owned_by(&metadata, ROOT)
        })
    };
    if user == ROOT {
        folder
            .ancestors()
            .chain(existing.ancestors())
            .all(is_trusted)
    } else {
        is_trusted(&existing)
    }
}

/// Whether `file` is a regular file that only `user` can have written.
pub fn is_private(file: &Metadata, user: u32) -> bool {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(file) & 0o022 != 0 {
        return false;
    }
    file.is_file() && is_owned_by(file, user)
}

#[cfg(unix)]
fn is_owned_by(file: &Metadata, user: u32) -> bool {
    std::os::unix::fs::MetadataExt::uid(file) == user
}

#[cfg(not(unix))]
fn is_owned_by(_: &Metadata, _: u32) -> bool {
    true
}

#[cfg(unix)]
#[cfg(test)]
mod tests {
    use std::os::unix::fs::{chown, symlink};

    use super::*;

    /// Gives `path` to an ordinary user: the current one, unless that is root.
    fn give_to_user(path: &Path) -> u32 {
        let user = Some(effective_uid())
            .filter(|&own| own != ROOT)
            .unwrap_or(4242);
        chown(path, Some(user), None).unwrap();
        user
    }

    #[test]
    fn nobody_caches_in_the_home_of_another_user() {
        let top = tempfile::tempdir().unwrap();
        let home = top.path().join("home");
        fs::create_dir_all(home.join("made_by_root")).unwrap();
        symlink(home.join("made_by_root"), top.path().join("link")).unwrap();
        let user = give_to_user(&home);
        let cache = home.join(".cache/kcompat");
        assert!(may_use(&cache, user) && !may_use(&cache, user + 1));
        for folder in [
            cache,
            home.join("made_by_root"),
            top.path().join("link/new"),
        ] {
            assert!(!may_use(&folder, ROOT), "{}", folder.display());
        }
        assert!(may_use(Path::new("/no/such/folder"), ROOT));
    }
}
