//! A trace as Prometheus metrics. `docs/fleet.md` lists them, and their names never change.

use std::hash::BuildHasher as _;

use anyhow::Result;
use foldhash::{HashSet, fast::RandomState};
use kcompat_report::escape_controls;
use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry, TextEncoder,
    core::Collector,
};

use super::table::word;
use crate::{
    plan::{Hook, ReadPath},
    runtime::{self as trace, Cause, Read, Record},
};

pub const CONTENT_TYPE: &str = prometheus::TEXT_FORMAT;

const CALL: [&str; 4] = ["probe", "via", "device", "comm"];
const ERROR: [&str; 3] = ["probe", "via", "error"];
const RESET: [&str; 6] = [
    "device",
    "port",
    "target_lid",
    "counter",
    "comm",
    "source_lid",
];
const VALUE: [&str; 8] = [
    "probe",
    "device",
    "port",
    "target_lid",
    "attribute",
    "counter_id",
    "comm",
    "counter",
];

/// What stands for each label once a metric has all the series that it may have.
const OTHER: &str = "(other)";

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
    calls_seen: Limit,
    errors_seen: Limit,
    resets_seen: Limit,
    /// One caller that sweeps a fabric must not hide the others.
    resetters_seen: Limit,
    /// Processes come and go without end, and must not take the room of the ports.
    port_values_seen: Limit,
    process_values_seen: Limit,
}

/// A handle for another thread, which gives the metrics as they are at the time.
#[derive(Clone)]
pub struct Exposition(Registry);

impl Exposition {
    pub fn render(&self) -> Result<String> {
        Ok(TextEncoder::new().encode_to_string(&self.0.gather())?)
    }
}

/// The sets of labels that a metric has, up to a number.
struct Limit {
    most: usize,
    hasher: RandomState,
    seen: HashSet<u64>,
    overflows: IntCounter,
}

impl Limit {
    fn admits(&mut self, labels: &[&str]) -> bool {
        let hash = self.hasher.hash_one(labels);
        let fits =
            self.seen.contains(&hash) || (self.seen.len() < self.most && self.seen.insert(hash));
        if !fits {
            self.overflows.inc();
        }
        fits
    }

    fn or_other<'a, const N: usize>(&mut self, labels: [&'a str; N]) -> [&'a str; N] {
        if self.admits(&labels) {
            labels
        } else {
            [OTHER; N]
        }
    }
}

fn added<T: Clone + Collector + 'static>(
    registry: &Registry,
    metric: prometheus::Result<T>,
) -> Result<T> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}

fn number(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::new_custom(Some("kcompat".to_owned()), None)?;
        let counter = |name, help, labels| {
            added(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let gauge =
            |name, help, labels| added(&registry, GaugeVec::new(Opts::new(name, help), labels));
        let buckets = prometheus::exponential_buckets(1e-6, 4.0, 12)?;
        let durations =
            HistogramOpts::new("read_duration_seconds", "How long reads took.").buckets(buckets);
        let overflows = added(
            &registry,
            IntCounter::new(
                "series_overflows_total",
                "Updates that found no room for their own series.",
            ),
        )?;
        let limit = |most| Limit {
            most,
            hasher: RandomState::default(),
            seen: HashSet::default(),
            overflows: overflows.clone(),
        };
        let metrics = Self {
            hooks: gauge("hooks", "How many hooks are attached.", &["probe"])?,
            reads: counter(
                "reads_total",
                "Calls that read counters, or tried to.",
                &CALL,
            )?,
            errors: counter("errors_total", "Reads and resets that failed.", &ERROR)?,
            durations: added(&registry, HistogramVec::new(durations, &["probe", "via"]))?,
            resets: counter("resets_total", "How often a counter was cleared.", &RESET)?,
            reset_times: gauge(
                "last_reset_timestamp_seconds",
                "When a counter was last cleared.",
                &RESET,
            )?,
            lost: counter(
                "lost_total",
                "Calls that were not recorded.",
                &["probe", "cause"],
            )?,
            values: gauge("last_value", "The value that the last reader got.", &VALUE)?,
            saturated: gauge(
                "saturated",
                "Whether a port counter has stopped at all ones.",
                &VALUE,
            )?,
            calls_seen: limit(1_000),
            errors_seen: limit(200),
            resets_seen: limit(1_000),
            resetters_seen: limit(500),
            port_values_seen: limit(4_000),
            process_values_seen: limit(500),
            registry,
        };
        // An alert on an increase misses a series that begins above zero.
        for probe in ReadPath::ALL {
            metrics.hooks.with_label_values(&[probe.name()]);
            for cause in Cause::ALL {
                metrics
                    .lost
                    .with_label_values(&[probe.name(), &word(cause)]);
            }
        }
        Ok(metrics)
    }

    pub fn exposition(&self) -> Exposition {
        Exposition(self.registry.clone())
    }

    pub fn add(&mut self, record: &Record) {
        let hooks = |hooks: &[Hook], step| {
            hooks
                .iter()
                .for_each(|hook| self.hooks.with_label_values(&[hook.probe.name()]).add(step))
        };
        match record {
            Record::Start(start) => hooks(&start.hooks, 1.0),
            Record::Attach(new) => hooks(&new.hooks, 1.0),
            Record::Detach(old) => hooks(&old.hooks, -1.0),
            Record::Lost(lost) => self
                .lost
                .with_label_values(&[lost.probe.name(), &word(lost.cause)])
                .inc_by(lost.count),
            Record::Read(read) | Record::Reset(read) => {
                self.call(read, matches!(record, Record::Reset(_)))
            }
            Record::Skip(_) | Record::End(_) => {}
        }
    }

    fn call(&mut self, call: &Read, is_reset: bool) {
        let (probe, via) = (call.probe.name(), call.via.map(word).unwrap_or_default());
        let [device, comm] = [&call.device, &call.comm]
            .map(|name| escape_controls(name.as_deref().unwrap_or_default()));
        if let Some(error) = &call.error {
            self.errors
                .with_label_values(&self.errors_seen.or_other([probe, &via, error]))
                .inc();
        }
        let port = trace::counted_port(
            call.port,
            call.port_select.map(u32::from),
            call.target_lid.is_some(),
        );
        let (port, lid, id) = (
            number(port),
            number(call.target_lid),
            number(call.counter_id),
        );
        let attribute = call.attribute.map(word).unwrap_or_default();
        let is_of_process = call.probe.is_per_process();
        let owner = if is_of_process { &*comm } else { "" };
        let mut set = |name: &str, value: u64, is_saturated: bool| {
            let labels = [
                probe,
                &device,
                &port,
                &lid,
                &attribute,
                &id,
                owner,
                &escape_controls(name),
            ];
            let limit = if is_of_process {
                &mut self.process_values_seen
            } else {
                &mut self.port_values_seen
            };
            if limit.admits(&labels) {
                self.values.with_label_values(&labels).set(value as f64);
                if call.probe.has_resets() {
                    self.saturated
                        .with_label_values(&labels)
                        .set(u8::from(is_saturated).into());
                }
            }
        };
        if is_reset {
            let source = number(call.source_lid);
            for name in call.cleared.iter().flatten() {
                let mut labels = [&*device, &port, &lid, name, &comm, &source];
                if !self.resets_seen.admits(&labels) {
                    labels = self
                        .resetters_seen
                        .or_other([OTHER, OTHER, OTHER, name, &comm, &source]);
                }
                self.resets.with_label_values(&labels).inc();
                self.reset_times
                    .with_label_values(&labels)
                    .set(call.time_ns as f64 / 1e9);
                set(name, 0, false);
            }
            return;
        }
        call.counters
            .iter()
            .for_each(|counter| set(&counter.name, counter.value, counter.saturated));
        self.reads
            .with_label_values(&self.calls_seen.or_other([probe, &via, &device, &comm]))
            .inc();
        if let Some(time) = call.duration_ns {
            self.durations
                .with_label_values(&[probe, &via])
                .observe(time as f64 / 1e9);
        }
    }
}
