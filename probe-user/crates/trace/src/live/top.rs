//! The content of `top`: a running trace as a status line and four tables.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use foldhash::HashMap;

use super::table;
use crate::{
    recording::{Record, Start},
    summary::{CallerKey, Summary},
    view::summary::{
        tables::{self, process_cells},
        totals,
        units::{duration, scaled, time},
    },
};

/// The time over which a reader's calls are averaged. It spans two of the usual scrapes.
const RATE_WINDOW: Duration = Duration::from_secs(30);
const MAX_ROWS: usize = 500;
const MAX_COMMAND_LEN: usize = 200;

/// One table. Its cells may hold control characters.
pub struct Pane {
    pub title: &'static str,
    pub header: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
}

pub struct Top {
    summary: Summary,
    /// The current hooks, gaps and unmatched filters.
    state: Start<'static>,
    /// When the panes were made, back to the start of the window.
    refreshes: VecDeque<Instant>,
    /// Each reader's number of calls at those times, as far back as the reader is known.
    calls: HashMap<CallerKey, VecDeque<u64>>,
}

impl Top {
    pub fn new(start: Start<'static>, now: Instant) -> Self {
        let mut summary = Summary::default();
        summary.add_live(&Record::Start(start.clone()));
        Self {
            summary,
            state: start,
            refreshes: [now].into(),
            calls: HashMap::default(),
        }
    }

    pub fn add(&mut self, record: &Record<'_>) {
        self.state.apply(record);
        self.summary.add_live(record);
    }

    /// Returns what is traced, and the totals.
    pub fn status(&self) -> String {
        let host = self.state.host.as_deref().unwrap_or_default();
        let (traced, totals) = (
            self.state.traced().join(", "),
            totals(&self.summary.recordings),
        );
        format!("{host}: {totals}; tracing {traced}")
    }

    /// Returns the messages about calls that go unseen, or that the tables have no room for.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = table::warnings(&Record::Start(self.state.clone()));
        warnings.extend(self.summary.overflows());
        warnings
    }

    pub fn panes(&mut self, now: Instant) -> [Pane; 4] {
        [
            self.readers(now),
            self.rates(),
            self.errors(),
            self.resets(),
        ]
    }

    fn readers(&mut self, now: Instant) -> Pane {
        self.refreshes.push_back(now);
        while self.refreshes.len() > 2 && now - self.refreshes[1] >= RATE_WINDOW {
            self.refreshes.pop_front();
        }
        let seconds = (now - self.refreshes[0]).as_secs_f64().max(1.0);
        let mut readers = Vec::new();
        for (key, stats) in self.summary.readers.sorted() {
            let history = self.calls.entry(key.clone()).or_insert_with(|| [0].into());
            history.push_back(stats.calls);
            history.drain(..history.len().saturating_sub(self.refreshes.len()));
            readers.push(((stats.calls - history[0]) as f64 / seconds, key, stats));
        }
        readers.sort_by(|left, right| right.0.total_cmp(&left.0));
        let rows = readers.into_iter().map(|(rate, key, stats)| {
            let [uid, workload, _, command] =
                process_cells(key.process.as_deref(), MAX_COMMAND_LEN);
            let median = stats
                .durations
                .latency()
                .map(|latency| duration(latency.p50));
            let (calls, median) = (stats.calls.to_string(), median.unwrap_or_default());
            vec![
                key.caller.clone(),
                scaled(rate),
                calls,
                median,
                key.path(),
                key.owner.clone(),
                uid,
                workload,
                command,
            ]
        });
        let header = &[
            "CALLER", "CALLS/S", "CALLS", "MEDIAN", "PATH", "OF", "UID", "IN", "COMMAND",
        ];
        Pane::new("Readers", header, rows)
    }

    fn rates(&self) -> Pane {
        let counters = self.summary.counters().into_iter();
        let counters =
            counters.map(|(group, series)| (series.latest_per_second(group), group, series));
        let mut counters: Vec<_> = counters
            .filter(|(rate, _, series)| series.is_saturated || *rate > Some(0.0))
            .collect();
        // Saturated counters have no rate, and come first.
        let rank = |rate: Option<f64>| rate.unwrap_or(f64::INFINITY);
        counters.sort_by(|left, right| rank(right.0).total_cmp(&rank(left.0)));
        let rows = counters.into_iter().map(|(rate, group, series)| {
            let rate = match rate {
                Some(_) => tables::with_unit(rate, group, series),
                None => "saturated".to_owned(),
            };
            let (read_ns, value) = series.last;
            vec![
                tables::owner(group),
                tables::counter_name(group, series),
                rate,
                value.to_string(),
                time(Some(read_ns)),
            ]
        });
        Pane::new(
            "Rates",
            &["OF", "COUNTER", "RATE", "VALUE", "LAST READ (UTC)"],
            rows,
        )
    }

    fn errors(&self) -> Pane {
        let mut failures = self.summary.failures.sorted();
        failures.sort_by_key(|(_, stats)| std::cmp::Reverse(stats.last_ns));
        let rows = failures.into_iter().map(|(key, stats)| {
            let (errors, names) = (tables::errors(stats), tables::counter_names(stats, 4));
            vec![
                time(stats.last_ns),
                key.caller.clone(),
                key.path(),
                key.owner.clone(),
                errors,
                names,
            ]
        });
        Pane::new(
            "Errors",
            &["LAST (UTC)", "CALLER", "PATH", "OF", "ERRORS", "ASKED FOR"],
            rows,
        )
    }

    fn resets(&self) -> Pane {
        let rows = self.summary.resets.iter().rev().map(|reset| {
            let [uid, workload, _, command] =
                process_cells(reset.process.as_ref(), MAX_COMMAND_LEN);
            let result = tables::reset_result(reset, 1);
            vec![
                time(reset.time_ns),
                reset.owner.clone(),
                reset.caller.clone(),
                uid,
                workload,
                result,
                command,
            ]
        });
        Pane::new(
            "Resets",
            &[
                "TIME (UTC)",
                "OF",
                "CALLER",
                "UID",
                "IN",
                "CLEARED",
                "COMMAND",
            ],
            rows,
        )
    }
}

impl Pane {
    fn new(
        title: &'static str,
        header: &'static [&'static str],
        rows: impl Iterator<Item = Vec<String>>,
    ) -> Self {
        let rows = rows.take(MAX_ROWS).collect();
        Self {
            title,
            header,
            rows,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::Read;

    #[test]
    fn a_reader_has_its_recent_rate_and_keeps_its_total() {
        let begun = Instant::now();
        let mut top = Top::new(Start::default(), begun);
        let mut shown = Vec::new();
        for second in 1..=100 {
            for _ in 0..if second <= 60 { 3 } else { 0 } {
                top.add(&Record::Read(Read::default()));
            }
            let [readers, ..] = top.panes(begun + Duration::from_secs(second));
            shown.push(readers.rows[0][1..3].join(" "));
        }
        let at = [1, 60, 75, 100].map(|second| &shown[second - 1]);
        assert_eq!(at, ["3 3", "3 180", "1.5 180", "0 180"]);
    }
}
