//! Summarizes recordings for `report`, line by line and in bounded memory.

mod budget;
mod callers;
mod counters;
mod incidents;
mod latency;
mod series;
mod timeline;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use anyhow::Result;
use foldhash::HashMap;
use kcompat_report::words::count;
use schemars::JsonSchema;
use serde::Serialize;

use self::counters::Counters;
pub use self::{
    callers::{CallStats, CallerKey, Callers},
    incidents::{Fall, Log, ResetEvent},
    series::{CounterGroup, Series},
    timeline::Timeline,
};
use crate::{
    paths::ReadPath,
    recording::{
        Filter, Record, Skip,
        reader::{Flaws, Line, Reader},
    },
};

/// The cause of a loss whose recording gives none.
const UNKNOWN_CAUSE: &str = "unknown";

/// The totals, callers and counters of any number of recordings.
#[derive(Debug)]
pub struct Summary {
    pub recordings: Vec<Recording>,
    pub readers: Callers,
    pub resetters: Callers,
    /// The reads and resets that failed.
    pub failures: Callers,
    pub resets: Log<ResetEvent>,
    /// When calls first went unseen, by host, read path and reason.
    pub gaps: BTreeMap<[String; 3], u64>,
    /// The number of lost calls, by host, read path and cause.
    pub losses: BTreeMap<[String; 3], u64>,
    pub timeline: Timeline,
    /// The files and lines that could not be read.
    pub errors: Vec<String>,
    counters: Counters,
    /// Indices into `recordings`, by host, boot id and start time. They detect repeated copies.
    by_identity: HashMap<(String, String, u64), usize>,
    warnings: Vec<String>,
}

impl Default for Summary {
    fn default() -> Self {
        Self {
            recordings: Vec::new(),
            readers: Callers::with_room(9),
            resetters: Callers::with_room(6),
            failures: Callers::with_room(3),
            resets: Log::default(),
            gaps: BTreeMap::new(),
            losses: BTreeMap::new(),
            timeline: Timeline::default(),
            errors: Vec::new(),
            counters: Counters::default(),
            by_identity: HashMap::default(),
            warnings: Vec::new(),
        }
    }
}

/// The totals of one recording, which runs from a `start` line to the next.
#[derive(Debug, Default, JsonSchema, Serialize)]
pub struct Recording {
    pub file: String,
    /// The file's name, if the recording names no host.
    pub host: String,
    pub boot_id: Option<String>,
    pub release: Option<String>,
    pub start_ns: Option<u64>,
    pub end_ns: Option<u64>,
    /// Failed calls count too.
    pub reads: u64,
    pub resets: u64,
    pub failed: u64,
    pub lost: u64,
    /// Whether the recording has its `end` line.
    pub complete: bool,
    /// Calls outside the filter are not in the recording.
    pub filter: Filter,
    /// Why the filter may have matched nothing; empty if the recording has a call.
    pub unmatched: Vec<String>,
    /// The number of records that have been counted.
    #[serde(skip)]
    records: u64,
}

impl Summary {
    /// Adds one file, and calls `observe` with the host and the record of each read and reset.
    ///
    /// Problems of the file go to the warnings and errors. Only an error of `observe` is returned.
    pub fn add(
        &mut self,
        file: &str,
        input: impl io::Read,
        mut observe: impl FnMut(&str, &Record<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut reader = match Reader::new(input) {
            Ok(reader) => reader,
            Err(error) => {
                self.errors.push(format!("{file}: {error:#}"));
                return Ok(());
            }
        };
        let first_recording = self.recordings.len();
        // The current recording's index, and the number of its records in this file so far.
        let mut cursor = None;
        loop {
            let record = match reader.next_line() {
                Ok(Some(Line::Record(record))) => record,
                Ok(Some(Line::Ignored)) => continue,
                Ok(Some(Line::Damaged { is_start })) => {
                    cursor = cursor.filter(|_| !is_start);
                    self.counters.end_intervals();
                    continue;
                }
                Ok(None) => break,
                Err(error) => {
                    self.errors.push(format!("{file}: {error:#}"));
                    return Ok(());
                }
            };
            let (index, position) = match cursor {
                Some(cursor) if !matches!(record, Record::Start(_)) => cursor,
                _ => (self.begin_recording(file, &record), 0),
            };
            cursor = Some((index, position + 1));
            // A repeated copy adds only the records past the end of the earlier copy.
            if position == self.recordings[index].records {
                self.add_record(index, &record);
                if record.call().is_some() {
                    observe(&self.recordings[index].host, &record)?;
                }
            }
        }
        self.report_flaws(file, reader.flaws, first_recording);
        Ok(())
    }

    /// Adds the next record of a trace that is running.
    pub fn add_live(&mut self, record: &Record<'_>) {
        if self.recordings.is_empty() {
            self.begin_recording("", record);
        }
        self.add_record(self.recordings.len() - 1, record);
    }

    fn report_flaws(&mut self, file: &str, flaws: Flaws, first_recording: usize) {
        if let Some(damage) = flaws.first_damage {
            let lines = count(flaws.damaged_lines, "damaged line");
            (self.errors).push(format!("{file}: {damage}; left out {lines}"));
        }
        let recordings = &self.recordings[first_recording..];
        if let Some(line) = flaws.truncated_at {
            self.warnings.push(format!(
                "{file} is cut in line {line}, and that recording is reported up to there"
            ));
        } else if recordings.iter().any(|recording| !recording.complete) {
            self.warnings.push(format!(
                "{file} has no end line: its recorder was killed, or is still running"
            ));
        }
    }

    /// Returns the index of the recording that begins with `first`: a new one, or an earlier copy.
    fn begin_recording(&mut self, file: &str, first: &Record<'_>) -> usize {
        let mut recording = Recording {
            file: file.to_owned(),
            host: file.to_owned(),
            start_ns: first.time_ns(),
            ..Recording::default()
        };
        if let Record::Start(start) = first {
            recording.host = start.host.as_deref().unwrap_or(file).to_owned();
            recording.boot_id = start.boot_id.as_deref().map(str::to_owned);
            recording.release = start.release.as_deref().map(str::to_owned);
            recording.filter = start.filter.clone();
            recording.unmatched = start.unmatched.clone();
        }
        self.counters.end_intervals();

        let new_index = self.recordings.len();
        if let Some((boot_id, start_ns)) = recording.boot_id.clone().zip(recording.start_ns) {
            let identity = (recording.host.clone(), boot_id, start_ns);
            let index = *self.by_identity.entry(identity).or_insert(new_index);
            if index != new_index {
                self.warnings.push(format!(
                    "{file} repeats the recording in {}, which counts once",
                    self.recordings[index].file
                ));
                return index;
            }
        }
        self.recordings.push(recording);
        new_index
    }

    fn add_record(&mut self, index: usize, record: &Record<'_>) {
        let recording = &mut self.recordings[index];
        recording.records += 1;
        recording.start_ns = recording.start_ns.or(record.time_ns());
        recording.end_ns = recording.end_ns.max(record.time_ns());
        if let Some(call) = record.call() {
            recording.unmatched.clear();
            if call.error.is_some() {
                recording.failed += 1;
                self.failures.add(&recording.host, call, call.requested());
            }
            if let Some(time_ns) = call.time_ns {
                self.timeline.add(time_ns);
            }
        }
        match record {
            Record::Read(read) => {
                recording.reads += 1;
                let names = read.counters.iter().map(|counter| &counter.name);
                let names = names.chain(&read.unavailable).map(|name| &**name);
                self.readers.add(&recording.host, read, names);
                self.counters.add_read(&recording.host, read);
            }
            Record::Reset(reset) => {
                recording.resets += 1;
                let names = reset.cleared.iter().flatten().map(|name| &**name);
                self.resets
                    .add_reset(ResetEvent::new(&recording.host, reset));
                self.resetters.add(&recording.host, reset, names);
                self.counters.add_reset(&recording.host, reset);
            }
            Record::Lost(lost) => {
                let cause = lost.cause.as_deref().unwrap_or(UNKNOWN_CAUSE);
                self.add_loss(index, &lost.probe, cause, lost.count);
                self.interrupt(&lost.probe);
            }
            Record::End(end) => {
                recording.complete = true;
                let unexplained = end.lost.saturating_sub(recording.lost);
                if unexplained > 0 {
                    self.add_loss(index, "", UNKNOWN_CAUSE, unexplained);
                }
            }
            Record::Start(start) => start
                .skipped
                .iter()
                .for_each(|skip| self.add_skip(index, skip)),
            Record::Skip(skip) => self.add_skip(index, skip),
            Record::Process(_) | Record::Attach(_) | Record::Detach(_) => {}
        }
    }

    /// Notes that calls of a read path were missed, one of which may have been a reset.
    fn interrupt(&mut self, read_path: &str) {
        if ReadPath::named(read_path).is_none_or(|path| path.has_resets) {
            self.counters.end_intervals();
        }
    }

    fn add_skip(&mut self, index: usize, skip: &Skip) {
        self.interrupt(&skip.probe);
        if skip.is_gap() {
            let key = [&self.recordings[index].host, &skip.probe, &skip.reason].map(String::clone);
            let since_ns = self.gaps.entry(key).or_insert(skip.time_ns);
            *since_ns = skip.time_ns.min(*since_ns);
        }
    }

    fn add_loss(&mut self, index: usize, read_path: &str, cause: &str, calls: u64) {
        let recording = &mut self.recordings[index];
        recording.lost = recording.lost.saturating_add(calls);
        let key = [&recording.host, read_path, cause].map(str::to_owned);
        let total = self.losses.entry(key).or_default();
        *total = total.saturating_add(calls);
    }

    /// Returns every counter, sorted by host and owner, and then in the order of its first read.
    pub fn counters(&self) -> Vec<(&CounterGroup, &Series)> {
        self.counters.sorted()
    }

    /// Returns the falls of ports' counters that no recorded reset explains.
    pub fn falls(&self) -> &Log<Fall> {
        &self.counters.falls
    }

    /// Whether a read path was not traced, or a filter matched nothing. The absence of a call then
    /// proves nothing.
    pub fn has_blind_spot(&self) -> bool {
        !self.gaps.is_empty()
            || self
                .recordings
                .iter()
                .any(|recording| !recording.unmatched.is_empty())
    }

    /// Returns the warnings about the files, blind spots, and tables at their memory limit.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.warnings.clone();
        for [host, read_path, reason] in self.gaps.keys() {
            warnings.push(format!(
                "{host}: calls of {read_path} were not traced: {reason}"
            ));
        }
        let reasons = self.recordings.iter().flat_map(|recording| {
            let host = &recording.host;
            (recording.unmatched.iter())
                .map(move |reason| format!("{host}: no call was recorded; {reason}"))
        });
        warnings.extend(reasons.collect::<BTreeSet<_>>());
        warnings.extend(self.overflows());
        warnings
    }

    /// Returns a warning for each table that has reached its memory limit.
    pub(crate) fn overflows(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (omitted, unit) in [
            (self.resets.omitted(), "earlier reset"),
            (self.falls().omitted(), "earlier fall"),
        ] {
            if omitted > 0 {
                warnings.push(format!(
                    "the list leaves out {}; the totals count all",
                    count(omitted, unit)
                ));
            }
        }
        for (omitted, unit, table) in [
            (self.readers.omitted, "read", "readers"),
            (self.resetters.omitted, "reset", "callers"),
            (self.failures.omitted, "failure", "callers"),
            (self.counters.omitted, "value", "counters"),
        ] {
            if omitted > 0 {
                warnings.push(format!(
                    "there are too many {table} to list, which leaves out {}; the totals and CSV \
                     have all",
                    count(omitted, unit)
                ));
            }
        }
        warnings
    }
}
