//! Bounds the number of series of a metric, and their age.

use std::{
    hash::BuildHasher as _,
    time::{Duration, Instant},
};

use foldhash::{HashMap, fast::RandomState};
use prometheus::IntCounter;

/// The label value of the series that collects updates beyond a limit.
pub const OTHER: &str = "(other)";

/// The series that share one limit.
pub struct Limit {
    max_series: usize,
    lifetime: Duration,
    hasher: RandomState,
    /// The label values of each series and its last update, by the hash of the values.
    series: HashMap<u64, (Vec<String>, Instant)>,
    overflows: IntCounter,
}

impl Limit {
    pub fn new(max_series: usize, lifetime: Duration, overflows: &IntCounter) -> Self {
        Self {
            max_series,
            lifetime,
            hasher: RandomState::default(),
            series: HashMap::default(),
            overflows: overflows.clone(),
        }
    }

    /// Whether the series with `labels` exists or can be added. If not, counts an overflow.
    pub fn admits(&mut self, labels: &[&str], now: Instant) -> bool {
        let hash = self.hasher.hash_one(labels);
        if let Some((_, updated)) = self.series.get_mut(&hash) {
            *updated = now;
        } else if self.series.len() < self.max_series {
            let labels = labels.iter().map(|&label| label.to_owned()).collect();
            self.series.insert(hash, (labels, now));
        } else {
            self.overflows.inc();
            return false;
        }
        true
    }

    /// Replaces `labels` with those of the overflow series, unless they are admitted.
    pub fn or_other(&mut self, labels: &mut [&str], now: Instant) {
        if !self.admits(labels, now) {
            labels.fill(OTHER);
        }
    }

    /// Removes the series that are too old or that `is_void` selects, and returns their labels.
    pub fn expire(
        &mut self,
        now: Instant,
        mut is_void: impl FnMut(&[String]) -> bool,
    ) -> Vec<Vec<String>> {
        let expired = self.series.extract_if(|_, (labels, updated)| {
            now.duration_since(*updated) > self.lifetime || is_void(labels)
        });
        expired.map(|(_, (labels, _))| labels).collect()
    }
}
