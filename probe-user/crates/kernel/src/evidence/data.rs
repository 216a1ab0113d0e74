//! The contents of a kernel's file, which may not have been read yet.

use std::{fmt::Debug, path::PathBuf, sync::Arc};

use anyhow::{Context as _, Result};
use kcompat_btf::blob::Blob;

use super::tracefs;
use crate::cache::Cache;

/// The contents of a module's BTF or of an evidence file.
#[derive(Clone, Debug)]
pub enum FileData {
    /// Bytes in memory, which have not been checked.
    Ready(Blob),
    /// A list that kcompat or the kernel wrote, and so needs no check. It is in chunks, such as one
    /// from the image and one from each module.
    Generated(Vec<Blob>),
    /// A file of the running kernel, which is slow to read and often not needed.
    Path(PathBuf),
    /// The `events` folder of the running kernel's tracefs, which has a `format` file for each event.
    Tracefs(PathBuf),
    Deferred(Arc<dyn Deferred>),
}

/// Contents that a provider fetches only when they are needed.
pub trait Deferred: Debug + Send + Sync {
    fn resolve(&self) -> Result<FileData>;
}

impl FileData {
    pub fn load(&self) -> Result<Blob> {
        match self {
            Self::Ready(bytes) => Ok(bytes.clone()),
            Self::Generated(chunks) => Ok(match &chunks[..] {
                [only] => only.clone(),
                _ => join(chunks).into(),
            }),
            Self::Path(path) => Blob::open(path).with_context(|| path.display().to_string()),
            Self::Tracefs(events) => Ok(tracefs::read_all(events)?.into_bytes().into()),
            Self::Deferred(deferred) => deferred.resolve()?.load(),
        }
    }

    /// Like [`Self::load`], but keeps a list that is joined from many chunks in the cache.
    pub(crate) fn load_cached(&self, cache: &Cache) -> Result<Blob> {
        let stored = match self {
            Self::Generated(chunks) if chunks.len() > 1 => {
                let owned = chunks.clone();
                cache.derive("joined", chunks, move || Ok(join(&owned)))
            }
            _ => None,
        };
        stored.unwrap_or_else(|| self.load())
    }
}

fn join(chunks: &[Blob]) -> Vec<u8> {
    Vec::from_iter(chunks.iter().map(|chunk| &**chunk)).concat()
}

impl From<String> for FileData {
    fn from(text: String) -> Self {
        Self::Ready(text.into_bytes().into())
    }
}
