//! Bytes that are cheap to share, whether they are mapped or on the heap.

mod checksums;
mod watch;

use std::{
    fmt,
    fs::{File, Metadata},
    io::{self, Read as _},
    ops::{Deref, Range},
    path::Path,
    sync::Arc,
};

use memmap2::Mmap;

use self::{
    checksums::Verifier,
    watch::{Origin, Watched},
};
pub use self::{
    checksums::{Checksummer, Seal},
    watch::{check_mapped_files, guard_mapped_files},
};
use crate::sys;

/// Shared, immutable bytes.
///
/// Those of a cache entry are verified as they are read. Dereferencing a blob reads all of it, so
/// use [`Self::part`] where a part will do.
#[derive(Clone)]
pub struct Blob {
    store: Arc<Store>,
    range: Range<usize>,
}

struct Store {
    bytes: Bytes,
    verifier: Option<Verifier>,
}

enum Bytes {
    Mapped(Mmap, Arc<Watched>),
    Heap(Vec<u8>),
}

/// What a blob is a part of, in terms that another process can recognise.
pub enum Source<'a> {
    /// A file with this metadata.
    File(&'a Metadata),
    /// A cache entry with this hash.
    Sealed(&'a [u8; 32]),
}

impl Blob {
    /// Reads the file at `path`, or maps it if [`guard_mapped_files`] has made that safe for a file
    /// that may be truncated. Files in `/proc` and `/sys` cannot be mapped, and are always read.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        if watch::is_guarded() {
            Self::map(&file, file.metadata()?, path, Origin::Input)
        } else {
            Self::read(&file)
        }
    }

    /// Maps `file`, which is at `path` in the cache. The cache changes no file in place.
    pub fn of_cache_entry(file: &File, metadata: Metadata, path: &Path) -> io::Result<Self> {
        Self::map(file, metadata, path, Origin::Cache)
    }

    fn map(file: &File, metadata: Metadata, path: &Path, origin: Origin) -> io::Result<Self> {
        match sys::map_file(file, metadata.len()) {
            Ok(map) if !map.is_empty() => Ok(Self::new(Bytes::Mapped(
                map,
                Watched::new(path, metadata, origin),
            ))),
            _ => Self::read(file),
        }
    }

    fn read(mut file: &File) -> io::Result<Self> {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }

    fn new(bytes: Bytes) -> Self {
        Self {
            range: 0..bytes.len(),
            store: Arc::new(Store {
                bytes,
                verifier: None,
            }),
        }
    }

    /// Returns the bytes that `seal` covers, given a file that has those and then their checksums.
    /// Returns `None` if the file is too short, or the blob is shared.
    pub fn sealed(mut self, seal: Seal) -> Option<Self> {
        let store = Arc::get_mut(&mut self.store)?;
        self.range = 0..seal.len;
        store.verifier = Some(Verifier::new(seal, store.bytes.len())?);
        Some(self)
    }

    pub fn len(&self) -> usize {
        self.range.len()
    }

    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// Returns the bytes in `range`, or as many of them as the blob has.
    #[inline]
    pub fn part(&self, range: Range<usize>) -> &[u8] {
        let end = range.end.min(self.range.end - self.range.start);
        let range = self.range.start + range.start.min(end)..self.range.start + end;
        match &self.store.verifier {
            Some(verifier) => verifier.read(&self.store.bytes, range),
            None => &self.store.bytes[range],
        }
    }

    /// Returns the little-endian 32-bit word with this index.
    #[inline]
    pub fn word(&self, index: usize) -> Option<u32> {
        let bytes = self.part(4 * index..4 * index + 4).try_into();
        bytes.ok().map(u32::from_le_bytes)
    }

    /// Returns the bytes from `start` up to the first `delimiter`, or `None` if none follows.
    #[inline]
    pub fn until(&self, start: usize, delimiter: u8) -> Option<&[u8]> {
        const USUAL_LEN: usize = 256;
        let find = |end| {
            let rest = self.part(start..end);
            Some(&rest[..memchr::memchr(delimiter, rest)?])
        };
        find(start + USUAL_LEN).or_else(|| find(usize::MAX))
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

    /// Splits the blob at `offset`, if it is that long.
    pub fn divide(&self, offset: usize) -> Option<(Self, Self)> {
        let rest = self.len().checked_sub(offset)?;
        self.slice(0, offset).zip(self.slice(offset, rest))
    }

    /// Returns where the bytes are from, and their range there. Bytes on the heap have no source.
    pub fn source(&self) -> Option<(Source<'_>, Range<usize>)> {
        let source = match (&self.store.verifier, &self.store.bytes) {
            (Some(verifier), _) => Source::Sealed(verifier.hash()),
            (None, Bytes::Mapped(_, file)) => Source::File(file.metadata()),
            (None, Bytes::Heap(_)) => return None,
        };
        Some((source, self.range.clone()))
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self::new(Bytes::Heap(bytes))
    }
}

impl Default for Blob {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl Deref for Blob {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.part(0..usize::MAX)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map, _) => map,
            Self::Heap(bytes) => bytes,
        }
    }
}

/// Blobs of different lengths are not read.
impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && **self == **other
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}
