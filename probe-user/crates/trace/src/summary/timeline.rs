//! The number of calls over time.

use std::collections::BTreeMap;

const MAX_BUCKETS: u64 = 160;

/// Doubled nine times this is a second, so a reader that polls each second plots as an even line.
const MIN_BUCKET_NS: u64 = 1_953_125;

/// A histogram of call times, whose buckets double in width to keep their number bounded.
#[derive(Debug, Default)]
pub struct Timeline {
    doublings: u32,
    /// By the bucket's start, in units of the bucket width.
    counts: BTreeMap<u64, u64>,
}

impl Timeline {
    pub(super) fn add(&mut self, time_ns: u64) {
        *self.counts.entry(time_ns / self.bucket_ns()).or_default() += 1;
        while (self.span()).is_some_and(|(first, last)| last - first >= MAX_BUCKETS) {
            self.doublings += 1;
            for (bucket, count) in std::mem::take(&mut self.counts) {
                *self.counts.entry(bucket >> 1).or_default() += count;
            }
        }
    }

    /// Returns the first and the last bucket.
    fn span(&self) -> Option<(u64, u64)> {
        let (first, _) = self.counts.first_key_value()?;
        let (last, _) = self.counts.last_key_value()?;
        Some((*first, *last))
    }

    /// Returns the width of a bucket.
    pub fn bucket_ns(&self) -> u64 {
        MIN_BUCKET_NS << self.doublings
    }

    /// Returns the start time and the number of calls of each bucket, including empty ones.
    pub fn points(&self) -> Vec<(u64, u64)> {
        let count = |bucket| self.counts.get(&bucket).copied().unwrap_or(0);
        (self.span().into_iter())
            .flat_map(|(first, last)| first..=last)
            .map(|bucket| (bucket * self.bucket_ns(), count(bucket)))
            .collect()
    }
}
