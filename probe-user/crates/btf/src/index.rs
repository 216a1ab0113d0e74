//! Finding many names in one file. For a few, a scan is quicker than making an index.

use std::sync::{
    OnceLock,
    atomic::{AtomicUsize, Ordering},
};

use crate::blob::Blob;

/// Places by the hashes of their names, once enough names have been asked for.
#[derive(Debug)]
pub struct Index {
    /// How many more scans are cheaper than making the table.
    scans: AtomicUsize,
    table: OnceLock<Blob>,
}

/// The cache keeps tables, so a change to this is a change of its generation.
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

/// The words of a table: the number of buckets, where each begins and the last ends, and then a
/// hash and a place for each name.
pub fn table<'n>(all: impl Iterator<Item = (&'n [u8], u32)>) -> Vec<u8> {
    let entries: Vec<_> = all.map(|(name, place)| (hash(name), place)).collect();
    let buckets = (entries.len() / 8).next_power_of_two();
    let (bucket, first) = (|hash: u32| 1 + (hash as usize & (buckets - 1)), buckets + 2);
    let mut words = vec![0; first + 2 * entries.len()];
    entries
        .iter()
        .for_each(|&(hash, _)| words[bucket(hash)] += 2);
    let mut end = first as u32;
    for word in &mut words[1..first] {
        end += *word;
        *word = end;
    }
    for &(hash, place) in entries.iter().rev() {
        words[bucket(hash)] -= 2;
        let at = words[bucket(hash)] as usize;
        (words[at], words[at + 1]) = (hash, place);
    }
    words[0] = buckets as u32;
    words
        .into_iter()
        .map(u32::to_le_bytes)
        .collect::<Vec<_>>()
        .into_flattened()
}

impl Index {
    pub fn after(scans: usize) -> Self {
        Self {
            scans: scans.into(),
            table: OnceLock::new(),
        }
    }

    /// With a [`table`] that was made before.
    pub fn with(table: Blob) -> Self {
        Self {
            scans: 0.into(),
            table: table.into(),
        }
    }

    /// The places that may have `name`, in the order of `all`; `None` while a scan is cheaper.
    pub fn candidates<'a, 'n, I: Iterator<Item = (&'n [u8], u32)>, F: FnOnce() -> I>(
        &'a self,
        name: &[u8],
        all: F,
    ) -> Option<impl Iterator<Item = u32> + use<'a, I, F>> {
        if self
            .scans
            .try_update(Ordering::Relaxed, Ordering::Relaxed, |left| {
                left.checked_sub(1)
            })
            .is_ok()
        {
            return None;
        }
        let (words, wanted) = (
            self.table.get_or_init(|| table(all()).into()).as_chunks().0,
            hash(name),
        );
        let word = |at: usize| words.get(at).map(|&word| u32::from_le_bytes(word) as usize);
        let bucket = 1 + (wanted as usize & word(0)?.checked_sub(1)?);
        let entries = words
            .get(word(bucket)?..word(bucket + 1)?)?
            .as_chunks()
            .0
            .iter();
        Some(
            entries
                .filter(move |[hash, _]| *hash == wanted.to_le_bytes())
                .map(|[_, place]| u32::from_le_bytes(*place)),
        )
    }
}

/// Each line of `text`, and where it starts.
pub fn lines(text: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    let mut next = 0;
    memchr::memchr_iter(b'\n', text)
        .chain([text.len()])
        .map(move |end| {
            let start = std::mem::replace(&mut next, end + 1);
            (&text[start..end], start)
        })
}
