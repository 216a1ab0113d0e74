//! How long calls took, in bounded memory.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

/// How many leading bits of a time are kept, which bounds the error at 1 in 32.
const PRECISION: u32 = 5;

#[derive(Debug, Default)]
pub struct Histogram {
    /// By the middle of each bucket.
    counts: BTreeMap<u64, u64>,
    least: Option<u64>,
    most: u64,
}

/// In nanoseconds. The percentiles are within 4%, and the others exact.
#[derive(Clone, Copy, Debug, JsonSchema, Serialize)]
pub struct Latency {
    pub min: u64,
    pub p50: u64,
    pub p99: u64,
    pub max: u64,
}

impl Histogram {
    pub fn add(&mut self, nanoseconds: u64) {
        let shift = (u64::BITS - nanoseconds.leading_zeros()).saturating_sub(PRECISION);
        *self
            .counts
            .entry((nanoseconds >> shift << shift) | (1 << shift >> 1))
            .or_default() += 1;
        self.least = Some(
            self.least
                .map_or(nanoseconds, |least| least.min(nanoseconds)),
        );
        self.most = self.most.max(nanoseconds);
    }

    pub fn latency(&self) -> Option<Latency> {
        let (min, max, all) = (self.least?, self.most, self.counts.values().sum::<u64>());
        let percentile = |share: u64| {
            let mut seen = 0;
            let reached = self.counts.iter().find(|(_, count)| {
                seen += *count;
                seen * 100 >= all * share
            });
            reached.map_or(max, |(&middle, _)| middle.clamp(min, max))
        };
        Some(Latency {
            min,
            p50: percentile(50),
            p99: percentile(99),
            max,
        })
    }
}
