//! Unpacking the files of an archive or a tree, several at a time.

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::unpack_stream;
use crate::source::{names, part::Part};

/// Members are read in order and unpacked in parallel, this many bytes of them at a time.
const BATCH_BYTES: usize = 32 << 20;
/// The most entries in one archive. A root file system with a desktop has a third as many.
const MAX_ENTRIES: usize = 1 << 20;
/// The most that is kept of one archive. A distribution's kernel comes to under 200 MiB.
const MAX_KEPT_BYTES: usize = 2 << 30;

pub struct Members {
    depth: usize,
    parts: Vec<Part>,
    batch: Vec<(String, Vec<u8>)>,
    batch_bytes: usize,
    kept_bytes: usize,
    entries: usize,
}

impl Members {
    /// For an archive that lies `depth` deep.
    pub fn new(depth: usize) -> Self {
        Self {
            depth,
            parts: Vec::new(),
            batch: Vec::new(),
            batch_bytes: 0,
            kept_bytes: 0,
            entries: 0,
        }
    }

    /// Counts an entry, wanted or not.
    pub fn count(&mut self) -> Result<()> {
        self.entries += 1;
        ensure!(
            self.entries <= MAX_ENTRIES,
            "it has more than {MAX_ENTRIES} entries"
        );
        Ok(())
    }

    pub fn add(&mut self, path: String, bytes: Vec<u8>) -> Result<()> {
        self.batch_bytes += path.len() + bytes.len();
        self.batch.push((path, bytes));
        if self.batch_bytes >= BATCH_BYTES {
            self.unpack_batch();
        }
        let limit = MAX_KEPT_BYTES >> 20;
        ensure!(
            self.kept_bytes <= MAX_KEPT_BYTES,
            "its kernels come to more than {limit} MiB"
        );
        Ok(())
    }

    pub fn finish(mut self) -> Vec<Part> {
        self.unpack_batch();
        self.parts
    }

    /// A bad member becomes a part that says so, and does not hide the others.
    fn unpack_batch(&mut self) {
        let unpack = |(path, bytes): (String, Vec<u8>)| {
            let parts = unpack_stream(&mut bytes.as_slice(), names::base(&path), self.depth + 1);
            let parts = parts.unwrap_or_else(|error| vec![Part::unreadable(&error)]);
            parts.into_iter().map(move |part| Part {
                member: match part.member.as_str() {
                    "" => path.clone(),
                    inner => format!("{path}/{inner}"),
                },
                ..part
            })
        };
        let batch = std::mem::take(&mut self.batch);
        let parts: Vec<_> = batch.into_par_iter().flat_map_iter(unpack).collect();
        self.kept_bytes += parts
            .iter()
            .map(|part| part.member.len() + part.bytes.len())
            .sum::<usize>();
        self.parts.extend(parts);
        self.batch_bytes = 0;
    }
}
