//! Keeps the cache to its size, without evicting the kernels of a large fleet in turn.
//!
//! Under a fixed limit, a fleet that is a little too large would lose each kernel just before it is
//! needed again. So the entries that this process uses go last, and the default limit grows by the
//! size of the largest recent run.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use super::{
    ENTRY_SUFFIX, GUEST_SUFFIX, GUESTS_FOLDER, PACKAGE_SUFFIX, PACKAGES_FOLDER,
    entry::{self, PARTIAL_SUFFIX},
};

const GIB: u64 = 1 << 30;
const DEFAULT_LIMIT: u64 = 2 * GIB;
/// The suffix of an empty file that is named after the GiB that a run used, as in `13.run`.
const RUN_SUFFIX: &str = ".run";
/// How long a run raises the default limit.
const RUN_LIFETIME: Duration = Duration::from_secs(14 * 24 * 3600);
/// A package counts as this much older than it is. What was extracted from it is kept for
/// longer, as that serves everything but a first boot.
const PACKAGE_HANDICAP: Duration = Duration::from_secs(24 * 3600);
/// A partial entry that is older than this was left by a process that died.
const MAX_PARTIAL_AGE: Duration = Duration::from_secs(3600);

/// What this process has done with the cache.
pub struct Usage {
    /// The size of each entry that it has opened.
    pub in_use: BTreeMap<PathBuf, u64>,
    /// The bytes that it has written since the last eviction.
    pub written: u64,
    /// The limit, if it was too low for the entries in use.
    pub exceeded: Option<u64>,
}

pub fn usage() -> MutexGuard<'static, Usage> {
    static USAGE: Mutex<Usage> = Mutex::new(Usage {
        in_use: BTreeMap::new(),
        written: 0,
        exceeded: None,
    });
    USAGE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Usage {
    pub fn bytes(&self) -> u64 {
        self.in_use.values().sum()
    }

    /// Leaves a note of a large run, for the evictions of later ones.
    pub fn record(&self, folder: &Path) {
        if self.bytes() >= GIB {
            let path = folder.join(format!("{}{RUN_SUFFIX}", self.bytes() / GIB));
            let _ = File::create_new(&path);
            let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        }
    }

    /// Deletes the least recently used entries, packages and saved guests, down to `limit` or else
    /// the default. Other files are left alone.
    pub fn evict(&mut self, folder: &Path, limit: Option<u64>) {
        let (mut entries, mut largest_run) = (Vec::new(), self.bytes() / GIB);
        for (subfolder, suffix, handicap) in [
            ("", ENTRY_SUFFIX, Duration::ZERO),
            (GUESTS_FOLDER, GUEST_SUFFIX, Duration::ZERO),
            (PACKAGES_FOLDER, PACKAGE_SUFFIX, PACKAGE_HANDICAP),
        ] {
            let files = fs::read_dir(folder.join(subfolder)).into_iter().flatten();
            for file in files.flatten() {
                let (name, Ok(metadata)) = (file.file_name(), file.metadata()) else {
                    continue;
                };
                let (name, age, path) =
                    (name.to_string_lossy(), entry::age(&metadata), file.path());
                let run = name
                    .strip_suffix(RUN_SUFFIX)
                    .and_then(|gib| gib.parse().ok());
                let is_stale = match run.filter(|_| metadata.len() == 0) {
                    Some(gib) if age <= RUN_LIFETIME => {
                        largest_run = largest_run.max(gib);
                        false
                    }
                    Some(_) => true,
                    None => name.ends_with(PARTIAL_SUFFIX) && age > MAX_PARTIAL_AGE,
                };
                if is_stale {
                    let _ = fs::remove_file(path);
                } else if name.ends_with(suffix) {
                    let is_idle = !self.in_use.contains_key(&path);
                    entries.push((is_idle, age + handicap, metadata.len(), path));
                }
            }
        }
        let size = entries.iter().map(|&(_, _, len, _)| len).sum();
        let limit = limit.unwrap_or_else(|| default_limit(largest_run, size, free_space(folder)));
        entries.sort();
        let mut total = 0;
        for (is_idle, _, len, path) in entries {
            if total + len <= limit {
                total += len;
            } else if fs::remove_file(path).is_ok() && !is_idle {
                self.exceeded = Some(limit);
            }
        }
        self.written = 0;
    }
}

/// A large run may take up to three quarters of the space that the cache has or could have.
fn default_limit(largest_run_gib: u64, size: u64, free: u64) -> u64 {
    let wanted = DEFAULT_LIMIT.saturating_add(largest_run_gib.saturating_mul(GIB));
    wanted
        .min(size.saturating_add(free) / 4 * 3)
        .max(DEFAULT_LIMIT)
}

#[cfg(unix)]
fn free_space(folder: &Path) -> u64 {
    let volume = nix::sys::statvfs::statvfs(folder);
    volume.map_or(0, |volume| {
        let [blocks, size]: [u64; 2] =
            [volume.blocks_available() as _, volume.fragment_size() as _];
        blocks.saturating_mul(size)
    })
}

#[cfg(not(unix))]
fn free_space(_: &Path) -> u64 {
    u64::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes a sparse file of `gib` GiB that was last used `days` ago.
    fn add(path: PathBuf, gib: u64, days: u64) -> PathBuf {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let file = File::create(&path).unwrap();
        file.set_len(gib * GIB).unwrap();
        let age = Duration::from_secs(days * 24 * 3600);
        file.set_modified(SystemTime::now() - age).unwrap();
        path
    }

    fn run_with(entries: &[PathBuf]) -> Usage {
        Usage {
            in_use: entries.iter().map(|path| (path.clone(), GIB)).collect(),
            written: 0,
            exceeded: None,
        }
    }

    #[test]
    fn newer_guests_and_packages_go_before_the_entries_in_use() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        let fleet = ["a.kcache", "b.kcache"].map(|name| add(at(name), 1, 30));
        let others = ["guests/a.snapshot", "packages/a.package"].map(|name| add(at(name), 1, 0));
        let mut usage = run_with(&fleet);
        usage.evict(folder.path(), Some(2 * GIB));
        assert!(fleet.iter().all(|path| path.exists()) && usage.exceeded.is_none());
        assert!(others.iter().all(|path| !path.exists()));

        usage.evict(folder.path(), Some(GIB));
        assert_eq!(fleet.iter().filter(|path| path.exists()).count(), 1);
        assert_eq!(usage.exceeded, Some(GIB));
    }

    #[test]
    fn a_large_fleet_outlasts_other_runs_for_two_weeks() {
        let folder = tempfile::tempdir().unwrap();
        let entry = |number| add(folder.path().join(format!("{number}.kcache")), 1, 1);
        let fleet = Vec::from_iter((0..3).map(entry));
        let kept = || fleet.iter().filter(|path| path.exists()).count();
        run_with(&fleet).record(folder.path());
        run_with(&[]).evict(folder.path(), None);
        assert_eq!(kept(), 3);

        let note = add(folder.path().join("3.run"), 0, 15);
        run_with(&[]).evict(folder.path(), None);
        assert_eq!((kept(), note.exists()), (2, false));
    }

    #[test]
    fn a_large_run_leaves_a_quarter_of_the_space() {
        assert_eq!(default_limit(13, 13 * GIB, 100 * GIB), 15 * GIB);
        assert_eq!(default_limit(13, 13 * GIB, 3 * GIB), 12 * GIB);
        assert_eq!(default_limit(0, 0, 0), DEFAULT_LIMIT);
    }
}
