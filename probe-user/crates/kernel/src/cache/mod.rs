//! The on-disk cache of extracted files, their indexes, boot files, downloads and saved guests.
//!
//! Each entry is one file, which appears by renaming and is read through a memory map, so any
//! process may delete any entry at any time.

mod entry;
mod key;
mod ownership;
mod trim;

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use anyhow::{Result, anyhow, ensure};
use etcetera::base_strategy::{BaseStrategy as _, Xdg};
use kcompat_btf::blob::Blob;

use self::entry::{Contents, Entry};
pub use self::{entry::PARTIAL_SUFFIX, key::fingerprint};
use crate::artifact::{ExtractedFile, FileKind};

/// Part of every key. Change it whenever the format of an entry or of an index changes, or the
/// result of extraction does. The format follows the order of the fields and variants of
/// [`ExtractedFile`].
const GENERATION: &str = concat!("11/", env!("CARGO_PKG_VERSION"));
const ENTRY_SUFFIX: &str = ".kcache";
/// The subfolder for saved guests, and the suffix of those.
const GUESTS_FOLDER: &str = "guests";
const GUEST_SUFFIX: &str = ".snapshot";
/// The subfolder for downloaded packages.
const PACKAGES_FOLDER: &str = "packages";
/// The suffix of a downloaded package.
pub const PACKAGE_SUFFIX: &str = ".package";
/// Less than this is read faster than an index of it is opened.
const MIN_INDEXED_BYTES: usize = 128 << 10;
/// How far a run goes past the limit that the user set, in case it is killed before it trims the cache.
const MAX_OVERSHOOT: u64 = 256 << 20;

/// A cache of extracted files. A failure to use it only costs time. The default cache is disabled,
/// and touches no file.
#[derive(Clone, Debug, Default)]
pub struct Cache {
    folder: Option<Arc<Path>>,
    /// The limit that the user set, in bytes.
    limit: Option<u64>,
}

/// The cache cannot keep all that a run used.
#[derive(Clone, Copy, Debug)]
pub struct Overflow {
    pub used_bytes: u64,
    pub limit_bytes: u64,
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
        let mib = env::var("KCOMPAT_CACHE_MIB").ok();
        let mib = mib.and_then(|mib| mib.parse::<u64>().ok());
        Self {
            folder: folder.map(Into::into),
            limit: mib.map(|mib| mib.saturating_mul(1 << 20)),
        }
    }

    /// Returns the files stored under `key`, or else runs `extract` and stores its result.
    /// `extract` runs again if a part of the entry turns out to be damaged.
    pub(crate) fn get_or_extract(
        &self,
        key: &[u8],
        extract: impl Fn() -> Result<Vec<ExtractedFile>> + Send + Sync + 'static,
    ) -> Result<Vec<ExtractedFile>> {
        let Some(path) = self.entry_path(key) else {
            return extract();
        };
        let files = get_or_make(&path, Arc::new(extract), |files| is_worth_caching(files));
        if self.limit.is_some() && trim::usage().written > MAX_OVERSHOOT {
            self.trim();
        }
        files
    }

    /// Returns what `make` derives from `sources` alone, such as an index, and stores it for later
    /// runs. `what` tells it from other things that are derived from them.
    ///
    /// Returns `None`, without calling `make`, if that cannot be stored or is not worth it.
    pub(crate) fn derive(
        &self,
        what: &str,
        sources: &[Blob],
        make: impl Fn() -> Result<Vec<u8>> + Send + Sync + 'static,
    ) -> Option<Result<Blob>> {
        if sources.iter().map(Blob::len).sum::<usize>() < MIN_INDEXED_BYTES {
            return None;
        }
        let path = self.entry_path(&key::of_blobs(what, sources)?)?;
        let make = Arc::new(move || make().map(Blob::from));
        Some(get_or_make(&path, make, |_| true))
    }

    /// Keeps the entry under `key` from being evicted before this run opens it.
    pub(crate) fn reserve(&self, key: &[u8]) {
        if let Some(path) = self.entry_path(key) {
            trim::usage().in_use.entry(path).or_default();
        }
    }

    /// Returns the bytes that were [put](Self::put) under `key`, if they are still there and whole.
    pub fn get(&self, key: &[u8]) -> Option<Blob> {
        open(&self.entry_path(key)?)?.verified()
    }

    /// Stores `bytes` under `key`.
    pub fn put(&self, key: &[u8], bytes: impl Into<Blob>) {
        if let Some(path) = self.entry_path(key) {
            write(&path, &bytes.into());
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
    /// The entries that this process uses go last.
    pub fn trim(&self) {
        if let Some(folder) = &self.folder {
            trim::usage().evict(folder, self.limit);
        }
    }

    /// Trims the cache if it has grown, or is known to be too large. Call it once the kernels are open, and when the run ends.
    pub fn tidy(&self) -> Option<Overflow> {
        let (folder, mut usage) = (self.folder.as_ref()?, trim::usage());
        usage.record(folder);
        if usage.written > 0 || self.limit.is_some_and(|limit| usage.bytes() > limit) {
            usage.evict(folder, self.limit);
        }
        Some(Overflow {
            limit_bytes: usage.exceeded?,
            used_bytes: usage.bytes(),
        })
    }

    fn entry_path(&self, key: &[u8]) -> Option<PathBuf> {
        let folder = self.folder.as_ref()?;
        let hash = blake3::Hasher::new_derive_key(GENERATION)
            .update(key)
            .finalize();
        Some(folder.join(format!("{}{ENTRY_SUFFIX}", &hash.to_hex()[..32])))
    }
}

type Make<T> = Arc<dyn Fn() -> Result<T> + Send + Sync>;

fn get_or_make<T: Contents + Send + 'static>(
    path: &Path,
    make: Make<T>,
    is_worth_storing: fn(&T) -> bool,
) -> Result<T> {
    let read = || {
        let (entry, path, make) = (open::<T>(path)?, path.to_owned(), Arc::clone(&make));
        entry.verified_on_use(move |hash| repair(&path, &make, hash))
    };
    if let Some(contents) = read() {
        return Ok(contents);
    }
    let contents = make()?;
    let is_stored = is_worth_storing(&contents) && write(path, &contents);
    // The mapped entry frees the heap.
    Ok(is_stored.then(read).flatten().unwrap_or(contents))
}

fn open<T: Contents>(path: &Path) -> Option<Entry<T>> {
    let entry = Entry::open(path)?;
    (trim::usage().in_use).insert(path.to_owned(), entry.file_len());
    Some(entry)
}

/// Returns whether the entry was written.
fn write(path: &Path, contents: &impl Contents) -> bool {
    match entry::write(path, contents) {
        Ok(len) => trim::usage().written += len,
        Err(error) => {
            log::debug!("not caching {}: {error}", path.display());
            return false;
        }
    }
    true
}

/// Replaces the damaged entry at `path`, and returns its body, which has this `hash`.
fn repair<T: Contents + Send>(path: &Path, make: &Make<T>, hash: [u8; 32]) -> Result<Blob> {
    log::debug!("{} is damaged, and is made anew", path.display());
    let _ = std::fs::remove_file(path);
    // Rayon's threads may be waiting for this entry, so it is made by others.
    let pool = rayon::ThreadPoolBuilder::new().build()?;
    let made = thread::scope(|scope| scope.spawn(|| pool.install(|| make())).join());
    let contents = made.map_err(|_| anyhow!("its thread failed"))??;
    let body = entry::body_of(&contents)?;
    ensure!(blake3::hash(&body) == hash, "its source has changed");
    write(path, &contents);
    Ok(body.into())
}

/// A failure is not cached, since its cause may pass, as a lack of memory does.
fn is_worth_caching(files: &[ExtractedFile]) -> bool {
    let kinds = || files.iter().map(|file| &file.kind);
    (files.is_empty() || !kinds().all(|kind| matches!(kind, FileKind::Unrelated { .. })))
        && !kinds().any(|kind| matches!(kind, FileKind::Unreadable { .. }))
}
