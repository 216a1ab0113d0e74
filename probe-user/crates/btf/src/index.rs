//! A hash table from names to positions in a file. It is built only after many lookups, because a
//! few scans are quicker. Its form is flat bytes, so that the cache can store and map it.

use std::sync::{
    OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::blob::Blob;

/// A lazily built [`table`].
#[derive(Debug)]
pub struct Index {
    /// The number of lookups left before the table is built.
    scans_left: AtomicUsize,
    table: OnceLock<Blob>,
}

/// The cache stores tables, so changing this function needs a new cache generation.
fn hash(name: &[u8]) -> u32 {
    let step =
        |sum: u64, word: u64| (sum.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let (words, rest) = name.as_chunks();
    let last = name.last_chunk().map_or_else(
        || {
            rest.iter()
                .fold(0, |word, &byte| word << 8 | u64::from(byte))
        },
        |last| u64::from_le_bytes(*last),
    );
    let sum = words
        .iter()
        .map(|&word| u64::from_le_bytes(word))
        .fold(name.len() as u64, step);
    (step(sum, last) >> 32) as u32
}

/// Builds a table. It is a list of little-endian 32-bit words: the number of buckets, the start of
/// each bucket and the end of the last, and then a hash and a position for each name.
pub fn table<'n>(all: impl Iterator<Item = (&'n [u8], u32)>) -> Vec<u8> {
    let entries: Vec<_> = all.map(|(name, position)| (hash(name), position)).collect();
    let buckets = (entries.len() / 8).next_power_of_two();
    let (bucket, first) = (|hash: u32| 1 + (hash as usize & (buckets - 1)), buckets + 2);
    let mut words = vec![0; first + 2 * entries.len()];
    for &(hash, _) in &entries {
        words[bucket(hash)] += 2;
    }
    let mut end = first as u32;
    for word in &mut words[1..first] {
        end += *word;
        *word = end;
    }
    for &(hash, position) in entries.iter().rev() {
        words[bucket(hash)] -= 2;
        let at = words[bucket(hash)] as usize;
        (words[at], words[at + 1]) = (hash, position);
    }
    words[0] = buckets as u32;
    words
        .into_iter()
        .map(u32::to_le_bytes)
        .collect::<Vec<_>>()
        .into_flattened()
}

impl Index {
    /// Returns an index that builds its table after `scans` lookups.
    pub fn after(scans: usize) -> Self {
        Self {
            scans_left: scans.into(),
            table: OnceLock::new(),
        }
    }

    /// Returns an index over an existing [`table`].
    pub fn with(table: Blob) -> Self {
        Self {
            scans_left: 0.into(),
            table: table.into(),
        }
    }

    /// Returns the positions that may hold `name`, in the order of `all`, which lists every name.
    /// Returns `None` if the caller should scan instead.
    pub fn candidates<'a, 'n, I: Iterator<Item = (&'n [u8], u32)>, F: FnOnce() -> I>(
        &'a self,
        name: &[u8],
        all: F,
    ) -> Option<impl Iterator<Item = u32> + use<'a, I, F>> {
        let count_down = |left: usize| left.checked_sub(1);
        if (self.scans_left.try_update(Relaxed, Relaxed, count_down)).is_ok() {
            return None;
        }
        let (words, _) = self.table.get_or_init(|| table(all()).into()).as_chunks();
        let wanted = hash(name);
        let word = |at: usize| words.get(at).map(|&word| u32::from_le_bytes(word) as usize);
        let bucket = 1 + (wanted as usize & word(0)?.checked_sub(1)?);
        let (entries, _) = words.get(word(bucket)?..word(bucket + 1)?)?.as_chunks();
        Some(
            entries
                .iter()
                .filter(move |[hash, _]| *hash == wanted.to_le_bytes())
                .map(|[_, position]| u32::from_le_bytes(*position)),
        )
    }
}

/// Returns each line of `text` with its offset.
pub fn lines(text: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    let mut next = 0;
    memchr::memchr_iter(b'\n', text)
        .chain([text.len()])
        .map(move |end| {
            let start = std::mem::replace(&mut next, end + 1);
            (&text[start..end], start)
        })
}
