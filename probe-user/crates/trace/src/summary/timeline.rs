//! How many calls there were in each stretch of time.

use std::collections::BTreeMap;

const MOST_STRETCHES: u64 = 160;

/// Doubled nine times it is a second, so a reader that polls each second gives an even line.
const SHORTEST_NS: u64 = 1_953_125;

/// The stretches grow so that there are never many.
#[derive(Debug, Default)]
pub struct Timeline {
    /// How often the shortest stretch has been doubled.
    scale: u32,
    counts: BTreeMap<u64, u64>,
}

impl Timeline {
    pub fn add(&mut self, time_ns: u64) {
        let stretch = time_ns / self.bucket_ns();
        *self.counts.entry(stretch).or_default() += 1;
        while self
            .span()
            .is_some_and(|(first, last)| last - first >= MOST_STRETCHES)
        {
            self.scale += 1;
            for (stretch, count) in std::mem::take(&mut self.counts) {
                *self.counts.entry(stretch >> 1).or_default() += count;
            }
        }
    }

    fn span(&self) -> Option<(u64, u64)> {
        Some((
            *self.counts.first_key_value()?.0,
            *self.counts.last_key_value()?.0,
        ))
    }

    pub fn bucket_ns(&self) -> u64 {
        SHORTEST_NS << self.scale
    }

    /// The start of each stretch, and its calls.
    pub fn points(&self) -> Vec<(u64, u64)> {
        let stretches = self
            .span()
            .into_iter()
            .flat_map(|(first, last)| first..=last);
        stretches
            .map(|at| {
                (
                    at * self.bucket_ns(),
                    self.counts.get(&at).copied().unwrap_or(0),
                )
            })
            .collect()
    }
}
