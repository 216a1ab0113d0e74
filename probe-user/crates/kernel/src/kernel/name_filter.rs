//! A compact set of the names that a fixture left out.

use std::slice;

use anyhow::{Context as _, Result};
use kcompat_btf::blob::Blob;

use crate::cache::Cache;

/// The number of checksums from one sample to the next.
const SAMPLE_INTERVAL: usize = 128;

/// A set of names, kept as the CRC-32 of each.
///
/// It has no false negatives. With the names of all of a distribution's modules, about one lookup
/// in ten thousand is a false positive, which turns an `absent` into an `unknown`.
#[derive(Clone, Debug, Default)]
pub struct NameFilter {
    /// The gaps between the sorted checksums, in LEB128.
    encoded: Blob,
    /// The offsets from which `encoded` can be decoded, each after the checksum that precedes it,
    /// as little-endian 32-bit words.
    samples: Blob,
}

impl NameFilter {
    /// Parses the result of [`Self::as_bytes`].
    pub fn open(encoded: Blob, cache: &Cache) -> Result<Self> {
        let source = encoded.clone();
        let stored = cache.derive("left out", slice::from_ref(&encoded), move || {
            sample(&source)
        });
        let samples = stored.unwrap_or_else(|| sample(&encoded).map(Blob::from))?;
        Ok(Self { encoded, samples })
    }

    pub fn is_empty(&self) -> bool {
        self.encoded.is_empty()
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.encoded
    }

    /// Returns the union of this set and `names`.
    pub fn with<'a>(&self, names: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut checksums: Vec<_> = checksums(&self.encoded, 0)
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
            samples: sample(&encoded).unwrap_or_default().into(),
            encoded: encoded.into(),
        }
    }

    pub fn may_contain(&self, name: &str) -> bool {
        let wanted = crc32fast::hash(name.as_bytes());
        let (words, _) = self.samples.as_chunks();
        let (samples, _) = words.as_chunks();
        let read = |sample: &[[u8; 4]; 2]| sample.map(u32::from_le_bytes);
        let next = samples
            .partition_point(|sample| read(sample)[0] < wanted)
            .max(1);
        let [before, start] = samples.get(next - 1).map_or([0, 0], read);
        let end = samples
            .get(next)
            .map_or(usize::MAX, |sample| read(sample)[1] as usize);
        checksums(self.encoded.part(start as usize..end), before).any(|found| found == wanted)
    }
}

/// Checks `encoded`, and returns its samples.
fn sample(encoded: &[u8]) -> Result<Vec<u8>> {
    let (mut samples, mut rest, mut last) = (Vec::new(), encoded, 0u32);
    for count in 0..encoded.len() {
        if rest.is_empty() {
            break;
        }
        if count % SAMPLE_INTERVAL == 0 {
            let offset = u32::try_from(encoded.len() - rest.len())?;
            samples.extend([last, offset].map(u32::to_le_bytes).as_flattened());
        }
        let next = take_gap(&mut rest).and_then(|gap| last.checked_add(gap));
        last = next.context("its list of the names that were left out is damaged")?;
    }
    Ok(samples)
}

/// Decodes the checksums that follow `last`.
fn checksums(mut encoded: &[u8], mut last: u32) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        last += take_gap(&mut encoded)?;
        Some(last)
    })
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

    fn open(encoded: &[u8]) -> Result<NameFilter> {
        NameFilter::open(encoded.to_vec().into(), &Cache::default())
    }

    #[test]
    fn names_survive_saving_and_growing() {
        let names: Vec<_> = (0..500).map(|index| format!("name_{index}")).collect();
        let first = NameFilter::default().with(names[..250].iter().map(String::as_bytes));
        let saved = open(first.as_bytes()).unwrap();
        assert!(!saved.may_contain(&names[250]));
        let grown = saved.with(names[250..].iter().map(String::as_bytes));
        assert!(names.iter().all(|name| grown.may_contain(name)));
        assert!(!grown.may_contain("name_500"));
    }

    #[test]
    fn refuses_a_cut_or_overflowing_list() {
        assert!(open(&[0x80]).is_err());
        assert!(open(&[0xff, 0xff, 0xff, 0xff, 0x0f, 1]).is_err());
    }
}
