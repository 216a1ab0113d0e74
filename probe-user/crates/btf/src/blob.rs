//! Bytes that are cheap to share, whether they are mapped or on the heap.

mod watch;

use std::{
    fmt,
    fs::File,
    io::{self, Read as _},
    ops::{Deref, Range},
    path::Path,
    sync::Arc,
};

use memmap2::Mmap;

use self::watch::{Origin, Watched};
pub use self::watch::{check_mapped_files, guard_mapped_files};
use crate::sys;

/// Shared, immutable bytes.
#[derive(Clone)]
pub struct Blob {
    store: Arc<Store>,
    range: Range<usize>,
}

enum Store {
    Mapped(Mmap, Arc<Watched>),
    Heap(Vec<u8>),
}

impl Blob {
    /// Reads the file at `path`, or maps it if [`guard_mapped_files`] has made that safe for a file
    /// that may be truncated. Files in `/proc` and `/sys` cannot be mapped, and are always read.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        match watch::is_guarded().then(|| Self::map(&file, path, Origin::Input)) {
            Some(Some(mapped)) => Ok(mapped),
            _ => Self::read(&file),
        }
    }

    /// Maps `file`, which is at `path` in the cache. The cache changes no file in place.
    pub fn of_cache_entry(file: &File, path: &Path) -> io::Result<Self> {
        Self::map(file, path, Origin::Cache).map_or_else(|| Self::read(file), Ok)
    }

    fn map(file: &File, path: &Path, origin: Origin) -> Option<Self> {
        let metadata = file.metadata().ok()?;
        let map = sys::map_file(file).ok().filter(|map| !map.is_empty())?;
        Some(Self {
            range: 0..map.len(),
            store: Arc::new(Store::Mapped(map, Watched::new(path, metadata, origin))),
        })
    }

    fn read(mut file: &File) -> io::Result<Self> {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }

    /// Returns the `len` bytes at `offset`, if the blob has them.
    pub fn slice(&self, offset: usize, len: usize) -> Option<Self> {
        let start = self.range.start.checked_add(offset)?;
        let end = start.checked_add(len)?;
        (end <= self.range.end).then(|| Self {
            store: Arc::clone(&self.store),
            range: start..end,
        })
    }

    /// Returns the path of the unchanged file whose start these bytes were mapped from, if any.
    pub(crate) fn file(&self) -> Option<&Path> {
        match &*self.store {
            Store::Mapped(_, file) if self.range.start == 0 => file.path_if_unchanged(),
            _ => None,
        }
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self {
            range: 0..bytes.len(),
            store: Arc::new(Store::Heap(bytes)),
        }
    }
}

impl Deref for Blob {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.store {
            Store::Mapped(map, _) => &map[self.range.clone()],
            Store::Heap(bytes) => &bytes[self.range.clone()],
        }
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}
