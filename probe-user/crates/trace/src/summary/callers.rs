//! Who made the calls. Processes of one name count as one, as a loop around `cat` has no end of pids.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::{
    latency::{Histogram, Latency},
    line::Line,
};

const MOST_PIDS: usize = 16;
const MOST_NAMES: usize = 256;
const MOST_ERRORS: usize = 140;

#[derive(Clone, Debug, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
pub struct CallerKey {
    pub host: String,
    /// The thread's name, or `LID` and the node that asked over the wire.
    pub caller: String,
    pub probe: String,
    pub via: Option<String>,
    /// Whose counters they are, such as `mlx5_0/1` or `LID 7 port 1 via mlx5_0/1`; empty for perf, and
    /// `(others)` for those that found no room.
    pub owner: String,
}

impl CallerKey {
    pub fn new(host: &str, line: &Line<'_>) -> Self {
        Self {
            host: host.to_owned(),
            caller: line.caller().into_owned(),
            probe: line.probe.to_owned(),
            via: line.via.as_deref().map(str::to_owned),
            owner: line.owner(),
        }
    }
}

#[derive(Debug, Default, JsonSchema, Serialize)]
pub struct CallStats {
    pub calls: u64,
    /// The first sixteen.
    pub pids: BTreeSet<u32>,
    pub has_more_pids: bool,
    pub first_ns: Option<u64>,
    pub last_ns: Option<u64>,
    /// What was read or, for a reset, cleared; the first 256.
    pub counters: BTreeSet<String>,
    /// How many calls failed, by errno.
    pub errors: BTreeMap<String, u64>,
    #[serde(rename = "latency_ns", serialize_with = "as_latency")]
    #[schemars(with = "Option<Latency>")]
    pub durations: Histogram,
}

fn as_latency<S: Serializer>(durations: &Histogram, serializer: S) -> Result<S::Ok, S::Error> {
    durations.latency().serialize(serializer)
}

impl CallStats {
    /// Gives how many bytes it grew by, roughly.
    pub fn add<'a>(&mut self, line: &Line<'_>, names: impl Iterator<Item = &'a str>) -> usize {
        let mut grown = 0;
        self.calls += 1;
        match line.pid.filter(|pid| !self.pids.contains(pid)) {
            Some(pid) if self.pids.len() < MOST_PIDS => _ = self.pids.insert(pid),
            Some(_) => self.has_more_pids = true,
            None => {}
        }
        self.first_ns = self.first_ns.into_iter().chain(line.time_ns).min();
        self.last_ns = self.last_ns.max(line.time_ns);
        for name in names {
            if self.counters.len() < MOST_NAMES && !self.counters.contains(name) {
                self.counters.insert(name.to_owned());
                grown += 96 + 2 * name.len();
            }
        }
        if let Some(error) = line.error.as_deref() {
            let error = if self.errors.len() < MOST_ERRORS || self.errors.contains_key(error) {
                error
            } else {
                "other"
            };
            *self.errors.entry(error.to_owned()).or_default() += 1;
        }
        line.duration_ns
            .into_iter()
            .for_each(|time| self.durations.add(time));
        grown
    }

    /// From the first call to the last; `None` for a single one.
    pub fn per_second(&self) -> Option<f64> {
        let span = self
            .last_ns?
            .checked_sub(self.first_ns?)
            .filter(|&span| span > 0)?;
        Some((self.calls - 1) as f64 * 1e9 / span as f64)
    }
}
