//! A summary as JSON.

use schemars::JsonSchema;
use serde::Serialize;

use crate::summary::{CallStats, CallerKey, Callers, CounterGroup, Recording, Summary};

#[derive(JsonSchema, Serialize)]
pub struct Body<'a> {
    recordings: &'a [Recording],
    /// The busiest first.
    readers: Vec<Caller<'a>>,
    resets: Vec<Caller<'a>>,
    lost: Vec<Loss<'a>>,
    counters: Vec<Counter<'a>>,
    warnings: Vec<String>,
}

#[derive(JsonSchema, Serialize)]
struct Caller<'a> {
    #[serde(flatten)]
    who: &'a CallerKey,
    #[serde(flatten)]
    calls: &'a CallStats,
    /// From the first call to the last; null for a single one.
    per_second: Option<f64>,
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
    bank: &'a CounterGroup,
    name: &'a str,
    /// A perf event's id, or the counter's place among its namesakes in one read.
    id: Option<u64>,
    reads: u64,
    /// These four are as the readers got them.
    first: u64,
    last: u64,
    min: u64,
    max: u64,
    /// Whether it had stopped counting at the end.
    saturated: bool,
    resets: u64,
    /// How often it fell with no reset in the recording.
    drops: u64,
    /// How long the intervals are that the rate is taken over.
    observed_ns: u64,
    /// In `unit`; null if no interval counts.
    per_second: Option<f64>,
    /// `bytes` for the data counters, which count four at a time; otherwise `counts`.
    unit: &'static str,
}

impl<'a> Body<'a> {
    pub fn new(summary: &'a Summary) -> Self {
        let callers = |all: &'a Callers| {
            all.sorted()
                .into_iter()
                .map(|(who, calls)| Caller {
                    who,
                    calls,
                    per_second: calls.per_second(),
                })
                .collect()
        };
        let counters = summary
            .counters()
            .into_iter()
            .map(|(bank, series)| Counter {
                bank,
                name: &series.name,
                id: series.id,
                reads: series.samples,
                first: series.first.1,
                last: series.last.1,
                min: series.min,
                max: series.max,
                saturated: series.is_saturated,
                resets: series.resets,
                drops: series.drops,
                observed_ns: series.observed_ns,
                per_second: series.per_second(bank),
                unit: series.bytes_per_count(bank).map_or("counts", |_| "bytes"),
            });
        Self {
            recordings: &summary.recordings,
            readers: callers(&summary.readers),
            resets: callers(&summary.resetters),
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
