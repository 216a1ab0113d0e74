//! A log-linear histogram of call durations.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

/// The number of leading bits of a duration that are kept, which bounds the error at 1 in 32.
const SIGNIFICANT_BITS: u32 = 5;

#[derive(Debug, Default)]
pub struct Histogram {
    /// By the middle of each bucket.
    counts: BTreeMap<u64, u64>,
    min: Option<u64>,
    max: u64,
}

/// Durations in nanoseconds. The percentiles are within 4%, and the extremes are exact.
#[derive(Clone, Copy, Debug, JsonSchema, Serialize)]
pub struct Latency {
    pub min: u64,
    pub p50: u64,
    pub p99: u64,
    pub max: u64,
}

impl Histogram {
    pub(super) fn add(&mut self, nanoseconds: u64) {
        let shift = (u64::BITS - nanoseconds.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
        let middle = (nanoseconds >> shift << shift) | (1 << shift >> 1);
        *self.counts.entry(middle).or_default() += 1;
        self.min = Some(self.min.unwrap_or(u64::MAX).min(nanoseconds));
        self.max = self.max.max(nanoseconds);
    }

    /// Returns the extremes and percentiles; `None` if the histogram is empty.
    pub fn latency(&self) -> Option<Latency> {
        let (min, max) = (self.min?, self.max);
        let total: u64 = self.counts.values().sum();
        let percentile = |percent: u64| {
            let mut seen = 0;
            let bucket = self.counts.iter().find(|(_, count)| {
                seen += *count;
                seen * 100 >= total * percent
            });
            bucket.map_or(max, |(&middle, _)| middle.clamp(min, max))
        };
        Some(Latency {
            min,
            p50: percentile(50),
            p99: percentile(99),
            max,
        })
    }
}
