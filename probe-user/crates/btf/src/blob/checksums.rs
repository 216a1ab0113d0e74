//! Verifies a file block by block as it is read, so that a small question reads little of it.

use std::{
    ops::Range,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use anyhow::{Result, ensure};

use super::{Blob, watch};

/// The number of bytes that one CRC-32 covers.
const BLOCK: usize = 8192;

/// Computes the checksums of a file while it is written.
#[derive(Default)]
pub struct Checksummer {
    block: crc32fast::Hasher,
    len: usize,
    checksums: Vec<u8>,
}

impl Checksummer {
    /// Adds `bytes`, and returns their range in the file.
    pub fn add(&mut self, mut bytes: &[u8]) -> Range<usize> {
        let start = self.len;
        while !bytes.is_empty() {
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min(BLOCK - self.len % BLOCK));
            self.block.update(part);
            self.len += part.len();
            if self.len.is_multiple_of(BLOCK) {
                self.end_block();
            }
        }
        start..self.len
    }

    fn end_block(&mut self) {
        let checksum = std::mem::take(&mut self.block).finalize();
        self.checksums.extend(checksum.to_le_bytes());
    }

    /// Returns the number of bytes, and the checksums that must follow them in the file.
    pub fn finish(mut self) -> (usize, Vec<u8>) {
        if !self.len.is_multiple_of(BLOCK) {
            self.end_block();
        }
        (self.len, self.checksums)
    }
}

/// Describes the bytes of a file that has checksums.
pub struct Seal {
    pub len: usize,
    /// Identifies the bytes.
    pub hash: [u8; 32],
    /// Makes the same bytes anew. It is called at most once, when a block turns out to be damaged.
    pub repair: Box<dyn Fn() -> Result<Blob> + Send + Sync>,
}

pub(super) struct Verifier {
    seal: Seal,
    /// A bit for each block that is known to be intact.
    verified: Box<[AtomicU64]>,
    repaired: OnceLock<Blob>,
}

impl Verifier {
    pub fn new(seal: Seal, file_len: usize) -> Option<Self> {
        let blocks = seal.len.div_ceil(BLOCK);
        (seal.len.checked_add(4 * blocks)? <= file_len).then(|| Self {
            verified: (0..=blocks / 64).map(|_| AtomicU64::new(0)).collect(),
            seal,
            repaired: OnceLock::new(),
        })
    }

    pub fn hash(&self) -> &[u8; 32] {
        &self.seal.hash
    }

    /// Returns the bytes in `range` of `file`, or those of its replacement if they are damaged.
    #[inline]
    pub fn read<'a>(&'a self, file: &'a [u8], range: Range<usize>) -> &'a [u8] {
        let block = range.start / BLOCK;
        if range.end <= (block + 1) * BLOCK
            && self.verified[block / 64].load(Relaxed) >> (block % 64) & 1 == 1
        {
            return &file[range];
        }
        self.verify_and_read(file, range)
    }

    fn verify_and_read<'a>(&'a self, file: &'a [u8], range: Range<usize>) -> &'a [u8] {
        let (mut block, end) = (range.start / BLOCK, range.end.div_ceil(BLOCK));
        while block < end && !range.is_empty() {
            let bits = &self.verified[block / 64];
            match (bits.load(Relaxed) >> (block % 64)).trailing_ones() {
                0 if self.repaired.get().is_none() && self.is_intact(file, block) => {
                    bits.fetch_or(1 << (block % 64), Relaxed);
                }
                0 => return self.repaired().part(range),
                intact => block += intact as usize,
            }
        }
        &file[range]
    }

    fn is_intact(&self, file: &[u8], block: usize) -> bool {
        let (bytes, checksums) = file.split_at(self.seal.len);
        let bytes = &bytes[block * BLOCK..bytes.len().min((block + 1) * BLOCK)];
        crc32fast::hash(bytes).to_le_bytes() == checksums[4 * block..][..4]
    }

    fn repaired(&self) -> &Blob {
        let repair = || {
            let bytes = (self.seal.repair)()?;
            ensure!(bytes.len() == self.seal.len, "its source has changed");
            Ok(bytes)
        };
        self.repaired.get_or_init(|| {
            repair().unwrap_or_else(|error| {
                watch::exit(&format!(
                    "a cache entry is damaged, and cannot be made again ({error:#}); run the command again"
                ))
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, atomic::AtomicUsize};

    use super::*;

    #[test]
    fn only_a_read_of_a_damaged_block_needs_the_repair() {
        let bytes: Vec<_> = (0..130 * BLOCK + 5).map(|at| (at % 251) as u8).collect();
        for damaged in [0, 64 * BLOCK - 1, 64 * BLOCK, bytes.len() - 1] {
            let mut checksummer = Checksummer::default();
            for part in bytes.chunks(3000) {
                checksummer.add(part);
            }
            let (len, checksums) = checksummer.finish();
            let mut file = [&bytes[..], &checksums].concat();
            file[damaged] ^= 1;
            let repairs = Arc::new(AtomicUsize::new(0));
            let (count, original) = (Arc::clone(&repairs), bytes.clone());
            let repair = Box::new(move || {
                count.fetch_add(1, Relaxed);
                Ok(original.clone().into())
            });
            let hash = [0; 32];
            let blob = Blob::from(file).sealed(Seal { len, hash, repair }).unwrap();

            let intact = 65 * BLOCK..130 * BLOCK;
            assert!(blob.part(intact.clone()) == &bytes[intact]);
            assert_eq!(repairs.load(Relaxed), 0);
            assert_eq!(blob.part(damaged..damaged + 1), [bytes[damaged]]);
            assert!(*blob == bytes);
            assert_eq!(repairs.load(Relaxed), 1);
        }
    }
}
