//! Bytes that are cheap to share, whether they are mapped or on the heap.

use std::{
    fmt,
    fs::File,
    io::{self, Read as _},
    ops::{Deref, Range},
    path::{Path, PathBuf},
    sync::Arc,
};

use memmap2::Mmap;

use crate::sys;

/// A shared, immutable run of bytes.
#[derive(Clone)]
pub struct Blob {
    store: Arc<Store>,
    range: Range<usize>,
}

enum Store {
    Mapped(Mmap, PathBuf),
    Heap(Vec<u8>),
}

impl Blob {
    /// Maps the file at `path`, or reads it where it cannot be mapped, as in `/proc` and `/sys`.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        match sys::map_file(&file) {
            Ok(map) if !map.is_empty() => Ok(Self {
                range: 0..map.len(),
                store: Arc::new(Store::Mapped(map, path.to_owned())),
            }),
            _ => {
                let mut bytes = Vec::new();
                file.read_to_end(&mut bytes)?;
                Ok(bytes.into())
            }
        }
    }

    /// The `len` bytes at `offset`, if the blob has them.
    pub fn slice(&self, offset: usize, len: usize) -> Option<Self> {
        let start = self.range.start.checked_add(offset)?;
        let end = start.checked_add(len)?;
        (end <= self.range.end).then(|| Self {
            store: Arc::clone(&self.store),
            range: start..end,
        })
    }

    /// The file that begins with these bytes, if they were mapped from one.
    pub fn file(&self) -> Option<&Path> {
        match &*self.store {
            Store::Mapped(_, path) if self.range.start == 0 => Some(path),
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
