//! A hash table from names to positions in a file. Its form is flat bytes, so that the cache can
//! store and map it. A change to it needs a new cache generation.
//!
//! It is a list of little-endian 32-bit words: the number of buckets, the mask of a position, the
//! start of each bucket and the end of the last, and then the entries. An entry has a position in its
//! low bits, and a part of the name's hash in the others.

use crate::blob::Blob;

const HEADER_WORDS: usize = 2;

/// A table that [`TableBuilder`] made.
#[derive(Clone, Debug)]
pub struct Table(Blob);

/// Collects the entries of a [`Table`].
#[derive(Default)]
pub struct TableBuilder {
    /// The hash and the position of each name.
    entries: Vec<(u32, u32)>,
}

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

fn bucket(hash: u32, buckets: usize) -> usize {
    HEADER_WORDS + (hash as usize & buckets.wrapping_sub(1))
}

impl TableBuilder {
    pub fn with_capacity(names: usize) -> Self {
        Self {
            entries: Vec::with_capacity(names),
        }
    }

    /// Adds a name. Positions must not decrease.
    pub fn add(&mut self, name: &[u8], position: u32) {
        self.entries.push((hash(name), position));
    }

    pub fn append(&mut self, later: Self) {
        self.entries.extend(later.entries);
    }

    pub fn finish(self) -> Vec<u8> {
        let last = self.entries.last().map_or(0, |&(_, position)| position);
        let mask = u32::MAX >> (last | 1).leading_zeros();
        let buckets = (self.entries.len() / 16).next_power_of_two();
        let first = HEADER_WORDS + buckets + 1;
        let mut bounds = vec![0; first];
        for &(hash, _) in &self.entries {
            bounds[bucket(hash, buckets)] += 1;
        }
        let mut end = first as u32;
        for bound in &mut bounds[HEADER_WORDS..] {
            end += *bound;
            *bound = end;
        }
        let mut words = vec![[0; 4]; first + self.entries.len()];
        for &(hash, position) in self.entries.iter().rev() {
            let at = &mut bounds[bucket(hash, buckets)];
            *at -= 1;
            words[*at as usize] = (hash & !mask | position).to_le_bytes();
        }
        bounds[..HEADER_WORDS].copy_from_slice(&[buckets as u32, mask]);
        for (word, bound) in words.iter_mut().zip(bounds) {
            *word = bound.to_le_bytes();
        }
        words.into_flattened()
    }
}

impl Table {
    pub fn new(bytes: impl Into<Blob>) -> Self {
        Self(bytes.into())
    }

    /// Returns the positions that may hold `name`, each once and in order.
    pub fn candidates(&self, name: &[u8]) -> impl Iterator<Item = u32> + use<'_> {
        let word = |index| self.0.word(index).unwrap_or(0);
        let (wanted, mask) = (hash(name), word(1));
        let at = bucket(wanted, word(0) as usize);
        let (start, end) = (word(at) as usize, word(at + 1) as usize);
        let (entries, _) = self.0.part(4 * start..4 * end).as_chunks();
        let mut previous = None;
        (entries.iter())
            .map(|&entry| u32::from_le_bytes(entry))
            .filter(move |entry| (entry ^ wanted) & !mask == 0)
            .map(move |entry| entry & mask)
            .filter(move |&position| previous.replace(position) != Some(position))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_found_whatever_the_size_of_its_position() {
        for step in [0, 1, 1000, u32::MAX / 1000] {
            let mut builder = TableBuilder::default();
            for number in 0..1000 {
                builder.add(format!("name_{number}").as_bytes(), number * step);
            }
            let table = Table::new(builder.finish());
            for number in 0..1000 {
                let found = Vec::from_iter(table.candidates(format!("name_{number}").as_bytes()));
                assert!(found.contains(&(number * step)), "{number} of step {step}");
                assert!(found.is_sorted_by(|left, right| left < right));
            }
        }
        let empty = Table::new(TableBuilder::default().finish());
        assert_eq!(empty.candidates(b"name").count(), 0);
    }
}
