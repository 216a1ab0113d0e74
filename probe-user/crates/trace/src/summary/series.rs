//! One counter's values over time, and its rate.
//!
//! The rate covers only the intervals between reads in which no reset can have been missed.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    paths::{Pool, ReadPath},
    recording::{Attribute, Counter, Read},
};

const MAX_PLOT_POINTS: usize = 160;

/// The counters that one call can read together: those of a port, or of a process.
#[derive(Clone, Debug, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
pub struct CounterGroup {
    pub host: String,
    /// The read path.
    pub probe: String,
    /// Such as `mlx5_0/1` or `LID 7 port 1 via mlx5_0/1`; empty for perf.
    pub owner: String,
    /// Set for read paths whose counters belong to a process: perf and uverbs.
    pub pid: Option<u32>,
    /// `PortCounters` or `PortCountersExtended`, which count separately.
    pub attribute: Option<String>,
    #[serde(skip)]
    pub(super) pool: Pool,
    #[serde(skip)]
    pub(super) port: Option<u32>,
}

impl CounterGroup {
    pub(super) fn new(host: &str, call: &Read<'_>) -> Self {
        Self {
            host: host.to_owned(),
            probe: str::to_owned(&call.probe),
            owner: call.owner(),
            pid: call.pid.filter(|_| is_per_process(call)),
            pool: Pool::of(call),
            port: call.counted_port(),
            attribute: call.attribute.as_deref().map(str::to_owned),
        }
    }

    /// Whether the counters are the 64-bit PortCountersExtended.
    pub fn is_extended(&self) -> bool {
        self.attribute.as_deref() == Some(Attribute::PortCountersExtended.into())
    }
}

/// Whether the counters of `call` belong to its process.
pub(super) fn is_per_process(call: &Read<'_>) -> bool {
    Pool::of(call) == Pool::Process
}

/// The samples of one counter.
#[derive(Debug, Default)]
pub struct Series {
    pub name: String,
    /// A perf event's id, a uverbs slot, or the index among counters of the same name in one read.
    pub id: Option<u64>,
    /// The CPU of a perf event that counts on only one.
    pub cpu: Option<u32>,
    pub samples: u64,
    /// The time and value of the earliest sample.
    pub first: (u64, u64),
    /// The time and value of the latest sample.
    pub last: (u64, u64),
    pub min: u64,
    pub max: u64,
    pub is_saturated: bool,
    pub resets: u64,
    /// How often the value fell without a recorded reset.
    pub drops: u64,
    /// The total length of the intervals that the rate covers.
    pub observed_ns: u64,
    /// `None` unless the series is plotted.
    pub plot: Option<Box<Plot>>,
    /// The increase in the latest such interval, and its length.
    latest_interval: Option<(u64, u64)>,
    /// The total increase in the intervals that the rate covers.
    increase: u128,
    baseline: Option<Baseline>,
}

/// When a reset of a counter may last have been missed, on a logical clock.
#[derive(Clone, Copy, Debug)]
pub(super) struct Epochs {
    /// A recorded reset may have been of this counter, under another address.
    pub reset_elsewhere: u64,
    /// That reset was of a local port with an unknown device, and so explains a fall.
    pub reset_unplaced: u64,
    /// Calls were lost, or not being recorded.
    pub interrupted: u64,
}

impl Epochs {
    pub fn latest(self) -> u64 {
        self.reset_elsewhere.max(self.interrupted)
    }
}

/// The read or reset that began the current interval.
#[derive(Clone, Copy, Debug)]
pub(super) struct Baseline {
    pub time_ns: u64,
    end_ns: u64,
    pub value: u64,
    /// The interval counts only if the epoch is the same at its end.
    pub epoch: u64,
}

impl Baseline {
    fn new(call: &Read<'_>, value: u64, epoch: u64) -> Option<Self> {
        Some(Self {
            time_ns: call.time_ns?,
            end_ns: call.end_ns()?,
            value,
            epoch,
        })
    }
}

/// A bounded selection of a series' samples and resets.
#[derive(Debug, Default)]
pub struct Plot {
    /// Times and values.
    pub points: Vec<(u64, u64)>,
    /// The times of the resets.
    pub resets: Vec<u64>,
    /// One sample in `2^stride_log2` is kept.
    stride_log2: u32,
}

impl Series {
    pub(super) fn new(name: &str, id: Option<u64>, is_plotted: bool) -> Self {
        Self {
            name: name.to_owned(),
            id,
            min: u64::MAX,
            plot: is_plotted.then(Box::default),
            ..Self::default()
        }
    }

    /// Returns the start of the interval if the counter fell in it, and no reset explains that.
    pub(super) fn add_sample(
        &mut self,
        read: &Read<'_>,
        sample: &Counter<'_>,
        epochs: Epochs,
    ) -> Option<Baseline> {
        self.cpu = sample.cpu;
        let (time_ns, value) = (read.time_ns.unwrap_or(0), sample.value);
        if self.samples == 0 || time_ns < self.first.0 {
            self.first = (time_ns, value);
        }
        if time_ns >= self.last.0 {
            self.last = (time_ns, value);
            self.is_saturated = sample.saturated;
        }
        self.min = self.min.min(value);
        self.max = self.max.max(value);
        if let Some(plot) = &mut self.plot {
            plot.add(self.samples, (time_ns, value));
        }
        self.samples += 1;
        let (epoch, mut fall) = (epochs.latest(), None);
        match self.baseline {
            // Of two calls that overlap, either may have read first.
            Some(baseline) if time_ns < baseline.end_ns && baseline.epoch == epoch => return None,
            Some(baseline)
                if time_ns < baseline.end_ns || baseline.epoch < epochs.reset_unplaced => {}
            Some(baseline) if value < baseline.value => {
                self.drops += 1;
                fall = Some(baseline);
            }
            Some(baseline) if baseline.epoch == epoch && !sample.saturated => {
                let (increase, length_ns) = (value - baseline.value, time_ns - baseline.time_ns);
                self.increase += u128::from(increase);
                self.observed_ns = self.observed_ns.saturating_add(length_ns);
                self.latest_interval = Some((increase, length_ns));
            }
            _ => {}
        }
        self.baseline = Baseline::new(read, value, epoch);
        fall
    }

    /// Starts an interval at zero. The increase between the last read and the reset is unknown.
    pub(super) fn add_reset(&mut self, reset: &Read<'_>, epoch: u64) {
        self.resets += 1;
        self.is_saturated = false;
        self.baseline = Baseline::new(reset, 0, epoch);
        if let Some(plot) = &mut self.plot
            && plot.resets.len() < MAX_PLOT_POINTS
        {
            plot.resets.extend(reset.time_ns);
        }
    }

    /// Discards the current interval, because the counter may have been reset.
    pub(super) fn end_interval(&mut self) {
        self.baseline = None;
    }

    /// Returns the bytes that one count stands for, if the counter measures data.
    pub fn bytes_per_count(&self, group: &CounterGroup) -> Option<u32> {
        let mut counters = ReadPath::named(&group.probe)?.data_counters.iter();
        counters.find_map(|&(name, bytes)| (name == self.name).then_some(bytes))
    }

    /// Returns the rate: in bytes for a counter that measures data, and otherwise in counts.
    pub fn per_second(&self, group: &CounterGroup) -> Option<f64> {
        self.rate(group, self.increase as f64, self.observed_ns)
    }

    /// Like [`Self::per_second`], for the latest interval alone.
    pub fn latest_per_second(&self, group: &CounterGroup) -> Option<f64> {
        let (increase, length_ns) = self.latest_interval.filter(|_| !self.is_saturated)?;
        self.rate(group, increase as f64, length_ns)
    }

    fn rate(&self, group: &CounterGroup, increase: f64, length_ns: u64) -> Option<f64> {
        // A process can have several counters that a recording cannot tell apart. A drop shows that.
        let is_mixed = group.pid.is_some() && self.drops > 0;
        let unit = f64::from(self.bytes_per_count(group).unwrap_or(1));
        (length_ns > 0 && !is_mixed).then(|| increase * unit * 1e9 / length_ns as f64)
    }
}

impl Plot {
    fn add(&mut self, index: u64, point: (u64, u64)) {
        if index.trailing_zeros() < self.stride_log2 {
            return;
        }
        self.points.push(point);
        if self.points.len() == MAX_PLOT_POINTS {
            self.points = self.points.iter().copied().step_by(2).collect();
            self.stride_log2 += 1;
        }
    }
}
