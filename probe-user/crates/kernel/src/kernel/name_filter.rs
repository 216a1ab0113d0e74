//! A compact set of the names that a fixture left out.

use std::sync::OnceLock;

use anyhow::{Context as _, Result};

/// A set of names, kept as the CRC-32 of each.
///
/// It has no false negatives. With the names of all of a distribution's modules, about one lookup
/// in ten thousand is a false positive, which turns an `absent` into an `unknown`.
#[derive(Clone, Debug, Default)]
pub struct NameFilter {
    /// The gaps between the sorted checksums, in LEB128.
    encoded: Vec<u8>,
    decoded: OnceLock<Vec<u32>>,
}

impl NameFilter {
    /// Parses the result of [`Self::as_bytes`].
    pub fn from_bytes(encoded: &[u8]) -> Result<Self> {
        let set = Self {
            encoded: encoded.to_vec(),
            decoded: OnceLock::new(),
        };
        let mut rest = encoded;
        let mut last = 0u32;
        while !rest.is_empty() {
            let next = take_gap(&mut rest).and_then(|gap| last.checked_add(gap));
            last = next.context("its list of the names that were left out is damaged")?;
        }
        Ok(set)
    }

    pub fn is_empty(&self) -> bool {
        self.encoded.is_empty()
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.encoded
    }

    /// Returns the union of this set and `names`.
    pub fn with<'a>(&self, names: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut checksums: Vec<_> = self
            .checksums()
            .chain(names.into_iter().map(crc32fast::hash))
            .collect();
        checksums.sort_unstable();
        checksums.dedup();
        let (mut encoded, mut last) = (Vec::new(), 0);
        for checksum in checksums {
            let mut gap = checksum - last;
            while gap >= 0x80 {
                encoded.push(gap as u8 | 0x80);
                gap >>= 7;
            }
            encoded.push(gap as u8);
            last = checksum;
        }
        Self {
            encoded,
            decoded: OnceLock::new(),
        }
    }

    pub fn may_contain(&self, name: &str) -> bool {
        let wanted = crc32fast::hash(name.as_bytes());
        let checksums = self.decoded.get_or_init(|| self.checksums().collect());
        checksums.binary_search(&wanted).is_ok()
    }

    fn checksums(&self) -> impl Iterator<Item = u32> {
        let (mut rest, mut last) = (self.encoded.as_slice(), 0);
        std::iter::from_fn(move || {
            last += take_gap(&mut rest)?;
            Some(last)
        })
    }
}

fn take_gap(rest: &mut &[u8]) -> Option<u32> {
    let mut gap = 0u64;
    for shift in [0, 7, 14, 21, 28] {
        let byte = *rest.split_off_first()?;
        gap |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return gap.try_into().ok();
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_survive_saving_and_growing() {
        let names: Vec<_> = (0..500).map(|index| format!("name_{index}")).collect();
        let first = NameFilter::default().with(names[..250].iter().map(String::as_bytes));
        let saved = NameFilter::from_bytes(first.as_bytes()).unwrap();
        assert!(!saved.may_contain(&names[250]));
        let grown = saved.with(names[250..].iter().map(String::as_bytes));
        assert!(names.iter().all(|name| grown.may_contain(name)));
        assert!(!grown.may_contain("name_500"));
    }

    #[test]
    fn refuses_a_cut_or_overflowing_list() {
        assert!(NameFilter::from_bytes(&[0x80]).is_err());
        assert!(NameFilter::from_bytes(&[0xff, 0xff, 0xff, 0xff, 0x0f, 1]).is_err());
    }
}
