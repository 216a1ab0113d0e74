//! A summary as JSON.

use schemars::JsonSchema;
use serde::Serialize;

use crate::summary::{
    CallStats, CallerKey, Callers, CounterGroup, Fall, Recording, ResetEvent, Summary,
};

#[derive(JsonSchema, Serialize)]
pub struct Body<'a> {
    recordings: &'a [Recording],
    /// The busiest first.
    readers: Vec<Caller<'a>>,
    resets: Vec<Caller<'a>>,
    /// Each reset, oldest first.
    reset_events: Vec<&'a ResetEvent>,
    /// Each fall of a port's counter with no reset seen, oldest first.
    falls: Vec<&'a Fall>,
    /// The calls that failed, with the counters that they asked for.
    failures: Vec<Caller<'a>>,
    /// The read paths whose calls went unseen on a host with RDMA modules.
    untraced: Vec<Gap<'a>>,
    lost: Vec<Loss<'a>>,
    counters: Vec<Counter<'a>>,
    warnings: Vec<String>,
}

#[derive(JsonSchema, Serialize)]
struct Caller<'a> {
    #[serde(flatten)]
    key: &'a CallerKey,
    #[serde(flatten)]
    stats: &'a CallStats,
    /// From the first call to the last; null for a single one.
    per_second: Option<f64>,
}

#[derive(JsonSchema, Serialize)]
struct Gap<'a> {
    host: &'a str,
    probe: &'a str,
    reason: &'a str,
    since_ns: u64,
}

#[derive(JsonSchema, Serialize)]
struct Loss<'a> {
    host: &'a str,
    probe: &'a str,
    cause: &'a str,
    count: u64,
}

#[derive(JsonSchema, Serialize)]
struct Counter<'a> {
    #[serde(flatten)]
    group: &'a CounterGroup,
    name: &'a str,
    /// A perf event's id, or the counter's index among those of the same name in one read.
    id: Option<u64>,
    /// The CPU of a perf event that counts on only one.
    cpu: Option<u32>,
    reads: u64,
    /// `first`, `last`, `min` and `max` are raw values, as the readers got them.
    first: u64,
    last: u64,
    min: u64,
    max: u64,
    /// Whether it had stopped counting at the end.
    saturated: bool,
    resets: u64,
    /// How often it fell with no reset in the recording.
    drops: u64,
    /// The total length of the intervals that the rate is computed from.
    observed_ns: u64,
    /// In `unit`; null if there is no such interval.
    per_second: Option<f64>,
    /// `bytes` for the data counters, which count in units of four bytes; otherwise `counts`.
    unit: &'static str,
}

impl<'a> Body<'a> {
    pub(super) fn new(summary: &'a Summary) -> Self {
        let callers = |all: &'a Callers| {
            all.sorted()
                .into_iter()
                .map(|(key, stats)| Caller {
                    key,
                    stats,
                    per_second: stats.per_second(),
                })
                .collect()
        };
        let counters = summary
            .counters()
            .into_iter()
            .map(|(group, series)| Counter {
                group,
                name: &series.name,
                id: series.id,
                cpu: series.cpu,
                reads: series.samples,
                first: series.first.1,
                last: series.last.1,
                min: series.min,
                max: series.max,
                saturated: series.is_saturated,
                resets: series.resets,
                drops: series.drops,
                observed_ns: series.observed_ns,
                per_second: series.per_second(group),
                unit: series.bytes_per_count(group).map_or("counts", |_| "bytes"),
            });
        Self {
            recordings: &summary.recordings,
            readers: callers(&summary.readers),
            resets: callers(&summary.resetters),
            reset_events: summary.resets.iter().collect(),
            falls: summary.falls().iter().collect(),
            failures: callers(&summary.failures),
            untraced: (summary.gaps.iter())
                .map(|([host, probe, reason], &since_ns)| Gap {
                    host,
                    probe,
                    reason,
                    since_ns,
                })
                .collect(),
            lost: summary
                .losses
                .iter()
                .map(|([host, probe, cause], &count)| Loss {
                    host,
                    probe,
                    cause,
                    count,
                })
                .collect(),
            counters: counters.collect(),
            warnings: summary.warnings(),
        }
    }
}
