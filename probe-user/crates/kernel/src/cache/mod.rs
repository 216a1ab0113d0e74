//! The on-disk cache of extracted files, boot files, downloads and saved guests.
//!
//! Each entry is one file, which appears by renaming and is read through a memory map, so any
//! process may delete any entry at any time.

mod entry;
mod ownership;

use std::{
    env,
    fs::{self, Metadata},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use etcetera::base_strategy::{BaseStrategy as _, Xdg};
use kcompat_btf::blob::Blob;

pub use self::entry::PARTIAL_SUFFIX;
use crate::{
    artifact::{ExtractedFile, FileKind},
    evidence::SymbolFormat,
};

/// Part of every key. Change it whenever the entry format or the result of extraction changes.
const GENERATION: &str = concat!("10/", env!("CARGO_PKG_VERSION"));
const DEFAULT_LIMIT_MIB: u64 = 2048;
const ENTRY_SUFFIX: &str = ".kcache";
/// The subfolder for saved guests, and the suffix of those.
const GUESTS_FOLDER: &str = "guests";
const GUEST_SUFFIX: &str = ".snapshot";
/// The subfolder for downloaded packages.
const PACKAGES_FOLDER: &str = "packages";
/// The suffix of a downloaded package.
pub const PACKAGE_SUFFIX: &str = ".package";
/// A package counts as this much older than it is. What was extracted from it is kept for
/// longer, as that serves everything but a first boot.
const PACKAGE_HANDICAP: Duration = Duration::from_secs(24 * 3600);
/// A partial entry that is older than this was left by a process that died.
const MAX_PARTIAL_AGE: Duration = Duration::from_secs(3600);

/// A cache of extracted files. A failure to use it only costs time. The default cache is disabled,
/// and touches no file.
#[derive(Clone, Debug, Default)]
pub struct Cache {
    folder: Option<PathBuf>,
    max_bytes: u64,
}

impl Cache {
    /// Returns the cache in `$KCOMPAT_CACHE`, or else in `$XDG_CACHE_HOME/kcompat`.
    pub fn from_env() -> Self {
        let folder = env::var_os("KCOMPAT_CACHE")
            .filter(|folder| !folder.is_empty())
            .map(PathBuf::from)
            .or_else(|| Some(Xdg::new().ok()?.cache_dir().join("kcompat")))
            .filter(|folder| {
                let is_usable = ownership::may_use(folder, ownership::effective_uid());
                if !is_usable {
                    log::debug!("not caching in {}: it is another user's", folder.display());
                }
                is_usable
            });
        let max_mib = env::var("KCOMPAT_CACHE_MIB")
            .ok()
            .and_then(|mib| mib.parse().ok());
        Self {
            folder,
            max_bytes: max_mib.unwrap_or(DEFAULT_LIMIT_MIB).saturating_mul(1 << 20),
        }
    }

    /// Returns the files stored under `key`, or else runs `extract` and stores its result.
    pub(crate) fn get_or_extract(
        &self,
        key: &[u8],
        extract: impl FnOnce() -> Result<Vec<ExtractedFile>>,
    ) -> Result<Vec<ExtractedFile>> {
        let Some(folder) = &self.folder else {
            return extract();
        };
        let path = entry_path(folder, key);
        if let Some(files) = entry::read(&path) {
            return Ok(files);
        }
        let mut files = extract()?;
        if !is_worth_caching(&files) {
            return Ok(files);
        }
        files.iter_mut().for_each(index_symbols);
        if let Err(error) = entry::write(folder, &path, &files) {
            log::debug!("not caching in {}: {error}", folder.display());
        }
        let mapped = entry::read(&path);
        self.trim();
        Ok(mapped.unwrap_or(files))
    }

    /// Returns the bytes that were [put](Self::put) under `key`, if they are still there and whole.
    pub fn get(&self, key: &[u8]) -> Option<Blob> {
        entry::read_bytes(&entry_path(self.folder.as_ref()?, key))
    }

    /// Stores each of `entries`, a key and its bytes.
    pub fn put<'a>(&self, entries: impl IntoIterator<Item = (impl AsRef<[u8]>, &'a [u8])>) {
        let Some(folder) = &self.folder else { return };
        let mut has_grown = false;
        for (key, bytes) in entries {
            match entry::write_bytes(folder, &entry_path(folder, key.as_ref()), bytes) {
                Ok(()) => has_grown = true,
                Err(error) => log::debug!("not caching in {}: {error}", folder.display()),
            }
        }
        if has_grown {
            self.trim();
        }
    }

    /// Returns the folder for saved guests, which may not exist yet. Call [`Self::trim`] after
    /// saving one.
    pub fn guests_folder(&self) -> Option<PathBuf> {
        self.subfolder(GUESTS_FOLDER)
    }

    /// Returns the folder for downloaded packages, which may not exist yet. [`Self::trim`] counts
    /// the files in it whose names end in [`PACKAGE_SUFFIX`].
    pub fn packages_folder(&self) -> Option<PathBuf> {
        self.subfolder(PACKAGES_FOLDER)
    }

    fn subfolder(&self, name: &str) -> Option<PathBuf> {
        let folder = self.folder.as_ref()?.join(name);
        ownership::may_use(&folder, ownership::effective_uid()).then_some(folder)
    }

    /// Deletes the least recently used entries, packages and saved guests, down to the size limit.
    pub fn trim(&self) {
        if let Some(folder) = &self.folder {
            evict(folder, self.max_bytes);
        }
    }
}

fn entry_path(folder: &Path, key: &[u8]) -> PathBuf {
    let hash = blake3::Hasher::new_derive_key(GENERATION)
        .update(key)
        .finalize();
    folder.join(format!("{}{ENTRY_SUFFIX}", &hash.to_hex()[..32]))
}

/// A failure is not cached, since its cause may pass, as a lack of memory does.
fn is_worth_caching(files: &[ExtractedFile]) -> bool {
    let kinds = || files.iter().map(|file| &file.kind);
    (files.is_empty() || !kinds().all(|kind| matches!(kind, FileKind::Unrelated { .. })))
        && !kinds().any(|kind| matches!(kind, FileKind::Unreadable { .. }))
}

/// Checks and indexes a symbol list once, so that later runs need not.
fn index_symbols(file: &mut ExtractedFile) {
    if let FileKind::Evidence(evidence) = file.kind
        && let Some(format) = SymbolFormat::of(evidence)
    {
        file.index = format.index(&file.bytes).map(Into::into);
    }
}

/// Deletes the least recently used entries, down to `max_bytes`. Other files are left alone.
fn evict(folder: &Path, max_bytes: u64) {
    let mut entries = Vec::new();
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
            let (name, age) = (name.to_string_lossy(), entry::age(&metadata));
            if name.ends_with(suffix) {
                entries.push((age + handicap, metadata.len(), file.path()));
            } else if name.ends_with(PARTIAL_SUFFIX) && age > MAX_PARTIAL_AGE {
                let _ = fs::remove_file(file.path());
            }
        }
    }
    entries.sort();
    let mut total = 0;
    for (_, len, path) in entries {
        total += len;
        if total > max_bytes {
            let _ = fs::remove_file(path);
        }
    }
}

/// Returns a part of a key that changes whenever the file does. It includes the change time,
/// which cannot be set back as `cp -p` sets back the modification time.
#[cfg(unix)]
pub fn fingerprint(file: &Metadata) -> String {
    use std::os::unix::fs::MetadataExt as _;
    let times = (
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec(),
    );
    format!("{} {} {} {times:?}", file.dev(), file.ino(), file.len())
}

#[cfg(not(unix))]
pub fn fingerprint(file: &Metadata) -> String {
    format!(
        "{} {:?} {:?}",
        file.len(),
        file.modified().ok(),
        file.created().ok()
    )
}
