//! Records as Prometheus metrics. `docs/fleet.md` lists them, and their names never change.

use std::{borrow::Cow, hash::BuildHasher as _};

use anyhow::Result;
use foldhash::{HashSet, fast::RandomState};
use kcompat_report::{Attachment, escape_controls};
use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry, TextEncoder,
    core::Collector,
};
use strum::VariantArray as _;

use crate::{
    paths::ReadPath,
    recording::{Cause, Read, Record},
};

/// The HTTP content type of [`Exposition::render`].
pub const CONTENT_TYPE: &str = prometheus::TEXT_FORMAT;

const READ_LABELS: [&str; 4] = ["probe", "via", "device", "comm"];
const ERROR_LABELS: [&str; 3] = ["probe", "via", "error"];
const RESET_LABELS: [&str; 6] = [
    "device",
    "port",
    "target_lid",
    "counter",
    "comm",
    "source_lid",
];
const VALUE_LABELS: [&str; 8] = [
    "probe",
    "device",
    "port",
    "target_lid",
    "attribute",
    "counter_id",
    "comm",
    "counter",
];

/// The label value of the series that collects updates beyond a cardinality limit.
const OTHER: &str = "(other)";

/// The metrics of a running trace.
pub struct Metrics {
    registry: Registry,
    hooks: GaugeVec,
    reads: IntCounterVec,
    errors: IntCounterVec,
    durations: HistogramVec,
    resets: IntCounterVec,
    reset_times: GaugeVec,
    lost: IntCounterVec,
    values: GaugeVec,
    saturated: GaugeVec,
    read_limit: CardinalityLimit,
    error_limit: CardinalityLimit,
    reset_limit: CardinalityLimit,
    /// For resets beyond `reset_limit`, so that a caller that sweeps a fabric hides no other.
    resetter_limit: CardinalityLimit,
    port_value_limit: CardinalityLimit,
    /// Separate, so that an endless series of processes cannot crowd out the ports.
    process_value_limit: CardinalityLimit,
}

/// A handle with which another thread renders the current metrics.
#[derive(Clone)]
pub struct Exposition(Registry);

impl Exposition {
    /// Returns the metrics in Prometheus's text format.
    pub fn render(&self) -> Result<String> {
        Ok(TextEncoder::new().encode_to_string(&self.0.gather())?)
    }
}

/// Bounds the number of series of a metric.
struct CardinalityLimit {
    max_series: usize,
    hasher: RandomState,
    /// The hash of each series' label values.
    series: HashSet<u64>,
    overflows: IntCounter,
}

impl CardinalityLimit {
    /// Whether the series with `labels` exists or can be added. If not, counts an overflow.
    fn admits(&mut self, labels: &[&str]) -> bool {
        let hash = self.hasher.hash_one(labels);
        let fits = self.series.contains(&hash)
            || (self.series.len() < self.max_series && self.series.insert(hash));
        if !fits {
            self.overflows.inc();
        }
        fits
    }

    /// Returns `labels` if they are admitted, and otherwise those of the overflow series.
    fn or_other<'a, const N: usize>(&mut self, labels: [&'a str; N]) -> [&'a str; N] {
        if self.admits(&labels) {
            labels
        } else {
            [OTHER; N]
        }
    }
}

/// The label values of one call. A label that does not apply is empty.
struct CallLabels<'a> {
    read_path: ReadPath,
    via: &'a str,
    device: Cow<'a, str>,
    comm: Cow<'a, str>,
    port: String,
    target_lid: String,
    attribute: &'a str,
    counter_id: String,
}

impl<'a> CallLabels<'a> {
    fn new(call: &'a Read<'_>) -> Option<Self> {
        Some(Self {
            read_path: ReadPath::named(&call.probe)?,
            via: call.via.as_deref().unwrap_or_default(),
            device: escape_controls(call.device.as_deref().unwrap_or_default()),
            comm: escape_controls(call.comm.as_deref().unwrap_or_default()),
            port: number_label(call.counted_port()),
            target_lid: number_label(call.target_lid),
            attribute: call.attribute.as_deref().unwrap_or_default(),
            counter_id: number_label(call.counter_id),
        })
    }
}

fn number_label(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn register<T: Clone + Collector + 'static>(registry: &Registry, metric: T) -> Result<T> {
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::new_custom(Some("kcompat".to_owned()), None)?;
        let counter = |name, help, labels| {
            register(
                &registry,
                IntCounterVec::new(Opts::new(name, help), labels)?,
            )
        };
        let gauge =
            |name, help, labels| register(&registry, GaugeVec::new(Opts::new(name, help), labels)?);
        let durations = HistogramOpts::new("read_duration_seconds", "How long reads took.")
            .buckets(prometheus::exponential_buckets(1e-6, 4.0, 12)?);
        let overflows = IntCounter::new(
            "series_overflows_total",
            "Updates that exceeded a limit on the number of series.",
        )?;
        let overflows = register(&registry, overflows)?;
        let limit = |max_series| CardinalityLimit {
            max_series,
            hasher: RandomState::default(),
            series: HashSet::default(),
            overflows: overflows.clone(),
        };
        let metrics = Self {
            hooks: gauge("hooks", "How many hooks are attached.", &["probe"])?,
            reads: counter(
                "reads_total",
                "Calls that read counters, or tried to.",
                &READ_LABELS,
            )?,
            errors: counter(
                "errors_total",
                "Reads and resets that failed.",
                &ERROR_LABELS,
            )?,
            durations: register(&registry, HistogramVec::new(durations, &["probe", "via"])?)?,
            resets: counter(
                "resets_total",
                "How often a counter was cleared.",
                &RESET_LABELS,
            )?,
            reset_times: gauge(
                "last_reset_timestamp_seconds",
                "When a counter was last cleared.",
                &RESET_LABELS,
            )?,
            lost: counter(
                "lost_total",
                "Calls that were not recorded.",
                &["probe", "cause"],
            )?,
            values: gauge(
                "last_value",
                "The value that the last reader got.",
                &VALUE_LABELS,
            )?,
            saturated: gauge(
                "saturated",
                "Whether a port counter has stopped at all ones.",
                &VALUE_LABELS,
            )?,
            read_limit: limit(1_000),
            error_limit: limit(200),
            reset_limit: limit(1_000),
            resetter_limit: limit(500),
            port_value_limit: limit(4_000),
            process_value_limit: limit(500),
            registry,
        };
        // These start at zero, because an alert on an increase misses a series' first value.
        for path in ReadPath::ALL {
            metrics.hooks.with_label_values(&[path.name()]);
            for &cause in Cause::VARIANTS {
                metrics.lost.with_label_values(&[path.name(), cause.into()]);
            }
        }
        Ok(metrics)
    }

    pub fn exposition(&self) -> Exposition {
        Exposition(self.registry.clone())
    }

    pub fn add(&mut self, record: &Record<'_>) {
        match record {
            Record::Start(start) => self.count_hooks(&start.hooks, 1.0),
            Record::Attach(attach) => self.count_hooks(&attach.hooks, 1.0),
            Record::Detach(detach) => self.count_hooks(&detach.hooks, -1.0),
            Record::Lost(lost) => {
                let labels = [&*lost.probe, lost.cause.as_deref().unwrap_or_default()];
                self.lost.with_label_values(&labels).inc_by(lost.count);
            }
            Record::Read(call) | Record::Reset(call) => {
                let Some(labels) = CallLabels::new(call) else {
                    return;
                };
                if let Some(error) = &call.error {
                    let labels = self.error_limit.or_other([&call.probe, labels.via, error]);
                    self.errors.with_label_values(&labels).inc();
                }
                match record {
                    Record::Reset(_) => self.add_reset(call, &labels),
                    _ => self.add_read(call, &labels),
                }
            }
            Record::Skip(_) | Record::End(_) => {}
        }
    }

    fn count_hooks(&self, hooks: &[Attachment], change: f64) {
        for hook in hooks {
            self.hooks.with_label_values(&[hook.probe]).add(change);
        }
    }

    fn add_read(&mut self, read: &Read<'_>, call: &CallLabels<'_>) {
        for counter in &read.counters {
            self.set_value(call, &counter.name, counter.value, counter.saturated);
        }
        let labels = [&*read.probe, call.via, &call.device, &call.comm];
        let labels = self.read_limit.or_other(labels);
        self.reads.with_label_values(&labels).inc();
        if let Some(duration_ns) = read.duration_ns {
            let durations = self.durations.with_label_values(&[&*read.probe, call.via]);
            durations.observe(duration_ns as f64 / 1e9);
        }
    }

    fn add_reset(&mut self, reset: &Read<'_>, call: &CallLabels<'_>) {
        let source = number_label(reset.source_lid);
        let seconds = reset.time_ns.unwrap_or(0) as f64 / 1e9;
        for name in reset.cleared.iter().flatten() {
            let mut labels = [
                &*call.device,
                &call.port,
                &call.target_lid,
                name,
                &call.comm,
                &source,
            ];
            if !self.reset_limit.admits(&labels) {
                labels[..3].fill(OTHER);
                labels = self.resetter_limit.or_other(labels);
            }
            self.resets.with_label_values(&labels).inc();
            self.reset_times.with_label_values(&labels).set(seconds);
            self.set_value(call, name, 0, false);
        }
    }

    fn set_value(&mut self, call: &CallLabels<'_>, name: &str, value: u64, is_saturated: bool) {
        let (limit, comm) = if call.read_path.is_per_process {
            (&mut self.process_value_limit, &*call.comm)
        } else {
            (&mut self.port_value_limit, "")
        };
        let labels = [
            call.read_path.name(),
            &call.device,
            &call.port,
            &call.target_lid,
            call.attribute,
            &call.counter_id,
            comm,
            &escape_controls(name),
        ];
        if limit.admits(&labels) {
            self.values.with_label_values(&labels).set(value as f64);
            if call.read_path.has_resets {
                let saturated = self.saturated.with_label_values(&labels);
                saturated.set(u8::from(is_saturated).into());
            }
        }
    }
}
