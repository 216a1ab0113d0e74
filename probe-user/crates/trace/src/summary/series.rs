//! One counter's values over time, and its rate.
//!
//! The rate is taken over only those intervals in which all that happened to the counter is known.

use schemars::JsonSchema;
use serde::Serialize;

use super::line::{Line, Value};

/// How many points a plot has at the most.
const MOST_POINTS: usize = 160;

/// What a counter belongs to.
#[derive(Clone, Debug, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
pub struct CounterGroup {
    pub host: String,
    pub probe: String,
    /// Such as `mlx5_0/1` or `LID 7 port 1 via mlx5_0/1`; empty for perf.
    pub owner: String,
    /// For perf and uverbs, whose counters are a process's own.
    pub pid: Option<u32>,
    /// `PortCounters` or `PortCountersExtended`, which count apart.
    pub attribute: Option<String>,
    #[serde(skip)]
    pub(super) device: Option<String>,
    #[serde(skip)]
    pub(super) port: Option<u32>,
}

impl CounterGroup {
    pub fn new(host: &str, line: &Line<'_>) -> Self {
        Self {
            host: host.to_owned(),
            probe: line.probe.to_owned(),
            owner: line.owner(),
            pid: line.pid.filter(|_| line.is_per_process()),
            device: line.device.as_deref().map(str::to_owned),
            port: line.counted_port(),
            attribute: line.attribute.as_deref().map(str::to_owned),
        }
    }
}

#[derive(Debug, Default)]
pub struct Series {
    pub name: String,
    /// A perf event's id, or the counter's place among its namesakes in one read.
    pub id: Option<u64>,
    pub samples: u64,
    /// The time and the value.
    pub first: (u64, u64),
    pub last: (u64, u64),
    pub min: u64,
    pub max: u64,
    pub is_saturated: bool,
    pub resets: u64,
    /// How often it fell with no reset in the recording.
    pub drops: u64,
    /// The growth over the intervals that count, and their length.
    pub increase: u128,
    pub observed_ns: u64,
    /// `None` unless it is plotted.
    pub plot: Option<Box<Plot>>,
    known: Option<Known>,
}

/// The start of the interval that is open.
#[derive(Clone, Copy, Debug)]
struct Known {
    time_ns: u64,
    end_ns: u64,
    value: u64,
    /// The interval does not count if this has changed at its end.
    epoch: u64,
}

#[derive(Debug, Default)]
pub struct Plot {
    pub points: Vec<(u64, u64)>,
    pub resets: Vec<u64>,
    /// One sample in two to the power of this is kept.
    thinning: u32,
}

impl Series {
    pub fn new(name: &str, id: Option<u64>, is_plotted: bool) -> Self {
        Self {
            name: name.to_owned(),
            id,
            min: u64::MAX,
            plot: is_plotted.then(Box::default),
            ..Self::default()
        }
    }

    pub fn add(&mut self, line: &Line<'_>, sample: &Value<'_>, epoch: u64) {
        let (time_ns, value) = (line.time_ns.unwrap_or(0), sample.value);
        if self.samples == 0 || time_ns < self.first.0 {
            self.first = (time_ns, value);
        }
        if time_ns >= self.last.0 {
            (self.last, self.is_saturated) = ((time_ns, value), sample.saturated);
        }
        (self.min, self.max) = (self.min.min(value), self.max.max(value));
        if let Some(plot) = &mut self.plot {
            plot.add(self.samples, (time_ns, value));
        }
        self.samples += 1;
        match self.known.filter(|known| known.epoch == epoch) {
            // Of two calls that overlap, either may have read first.
            Some(known) if time_ns < known.end_ns => return,
            Some(known) if value < known.value => self.drops += 1,
            Some(known) if !sample.saturated => {
                self.increase += u128::from(value - known.value);
                self.observed_ns = self.observed_ns.saturating_add(time_ns - known.time_ns);
            }
            _ => {}
        }
        self.known = line.end_ns().map(|end_ns| Known {
            time_ns,
            end_ns,
            value,
            epoch,
        });
    }

    /// What it gained between the last read and the reset was never seen.
    pub fn reset(&mut self, line: &Line<'_>, epoch: u64) {
        self.resets += 1;
        self.is_saturated = false;
        self.known = line
            .time_ns
            .zip(line.end_ns())
            .map(|(time_ns, end_ns)| Known {
                time_ns,
                end_ns,
                value: 0,
                epoch,
            });
        if let Some(plot) = self
            .plot
            .as_mut()
            .filter(|plot| plot.resets.len() < MOST_POINTS)
        {
            plot.resets.extend(line.time_ns);
        }
    }

    /// It may or may not have been reset.
    pub fn forget(&mut self) {
        self.known = None;
    }

    /// What one count stands for, in bytes, where it is a measure of data.
    pub fn bytes_per_count(&self, bank: &CounterGroup) -> Option<u32> {
        (bank.probe == "mad" && matches!(self.name.as_str(), "PortXmitData" | "PortRcvData"))
            .then_some(4)
    }

    /// In bytes for the data counters, and otherwise in counts.
    pub fn per_second(&self, bank: &CounterGroup) -> Option<f64> {
        // A process can have several counters that a recording cannot tell apart, and a fall gives that away.
        let is_mixed = bank.pid.is_some() && self.drops > 0;
        let unit = f64::from(self.bytes_per_count(bank).unwrap_or(1));
        (self.observed_ns > 0 && !is_mixed)
            .then(|| self.increase as f64 * unit * 1e9 / self.observed_ns as f64)
    }
}

impl Plot {
    fn add(&mut self, index: u64, point: (u64, u64)) {
        if index.trailing_zeros() < self.thinning {
            return;
        }
        self.points.push(point);
        if self.points.len() == MOST_POINTS {
            self.points = self.points.iter().copied().step_by(2).collect();
            self.thinning += 1;
        }
    }
}
