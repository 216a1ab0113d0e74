//! Narrows a name down to the few records that may have it, or a CO-RE flavour of it.
//!
//! The first lookups scan a 16-bit hash of each name's prefix. After many, a hash table is built.

use std::sync::OnceLock;

use crate::{
    index::Index,
    raw::{Section, Strings},
};

/// The number of lookups after which a hash table pays off.
const MAX_SCANS: usize = 1000;
/// The number of prefix hashes that are compared at once.
const BLOCK: usize = 64;

pub(crate) struct NameIndex {
    /// The [`prefix_hash`] of each record's name.
    prefix_hashes: OnceLock<Vec<u16>>,
    table: Index,
}

impl Default for NameIndex {
    fn default() -> Self {
        Self {
            prefix_hashes: OnceLock::new(),
            table: Index::after(MAX_SCANS),
        }
    }
}

impl NameIndex {
    pub fn with_prefix_hashes(hashes: Vec<u16>) -> Self {
        Self {
            prefix_hashes: hashes.into(),
            ..Self::default()
        }
    }

    /// Returns the indices of the records in `section` that may be called `name` or a flavour of it.
    pub fn candidates(&self, section: &Section, strings: Strings<'_>, name: &str) -> Vec<u32> {
        let entries = || {
            let records = section.records().zip(0..);
            let named = records.filter(|(record, _)| record.name_offset() != 0);
            named.filter_map(|(record, index)| {
                Some((stem(strings.get(record.name_offset())?), index))
            })
        };
        if let Some(found) = self.table.candidates(stem(name.as_bytes()), entries) {
            return found.collect();
        }
        let hashes = self.prefix_hashes.get_or_init(|| {
            let offsets = section.records().map(|record| record.name_offset());
            offsets
                .map(|offset| prefix_hash_at(strings, offset))
                .collect()
        });
        scan(hashes, name)
    }
}

fn scan(hashes: &[u16], name: &str) -> Vec<u32> {
    let [plain, flavoured] =
        [name, &format!("{name}___")].map(|name| prefix_hash(padded(name.as_bytes())));
    let is_match = |hash: u16| (hash == plain) | (hash == flavoured);
    let mut found = Vec::new();
    for (block, first) in hashes.chunks(BLOCK).zip((0..).step_by(BLOCK)) {
        // Unlike `any`, a fold does not short-circuit, and so is vectorised.
        if block.iter().fold(false, |any, &hash| any | is_match(hash)) {
            let indexed = block.iter().zip(first..);
            found.extend(indexed.filter_map(|(&hash, index)| is_match(hash).then_some(index)));
        }
    }
    found
}

/// Returns the [`prefix_hash`] of the string at `offset`.
#[inline]
pub(crate) fn prefix_hash_at(strings: Strings<'_>, offset: u32) -> u16 {
    prefix_hash(padded(strings.tail(offset).unwrap_or_default()))
}

/// Hashes a name's first eight bytes, up to a NUL or three underscores, without branching.
fn prefix_hash(prefix: [u8; 8]) -> u16 {
    const LOW: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    // Sets the top bit of each byte that is zero.
    let zero_bytes = |word: u64| !(((word & LOW) + LOW) | word | LOW);
    let word = u64::from_le_bytes(prefix);
    let underscores = zero_bytes(word ^ u64::from_le_bytes([b'_'; 8]));
    let ends = zero_bytes(word) | (underscores & underscores >> 8 & underscores >> 16);
    let before_first_end = ((ends & ends.wrapping_neg()) >> 7).wrapping_sub(1);
    ((word & before_first_end).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16
}

fn padded(name: &[u8]) -> [u8; 8] {
    name.first_chunk()
        .copied()
        .unwrap_or_else(|| std::array::from_fn(|at| name.get(at).copied().unwrap_or(0)))
}

/// Returns `name` up to its first `___`, which all its flavours share.
fn stem(name: &[u8]) -> &[u8] {
    let mut run = 0;
    let end = name.iter().position(|&byte| {
        run = (run + 1) * usize::from(byte == b'_');
        run == 3
    });
    &name[..end.map_or(name.len(), |last| last - 2)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefix_hash_ignores_the_flavour_at_any_name_length() {
        let of = |name: &str| prefix_hash(padded(name.as_bytes()));
        for len in 1..12 {
            let name = &"_a__cd_fghijk"[..len];
            assert_eq!(of(&format!("{name}\0next")), of(name));
            assert_eq!(of(&format!("{name}___v2\0next")), of(&format!("{name}___")));
        }
        assert_ne!(of("sock"), of("socket"));
    }
}
