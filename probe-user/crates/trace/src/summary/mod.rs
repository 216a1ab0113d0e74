//! What recordings come to. They are read line by line, in bounded memory.

mod callers;
mod counters;
mod latency;
mod line;
mod series;
mod stream;
mod timeline;

use std::{collections::BTreeMap, io::Read};

use anyhow::Result;
use foldhash::HashMap;
use kcompat_report::words::count;
use schemars::JsonSchema;
use serde::Serialize;

pub use self::{
    callers::{CallStats, CallerKey},
    line::Line,
    series::{CounterGroup, Series},
    timeline::Timeline,
};
use crate::plan::ReadPath;

/// The owner in the one row that a caller gets for all that found no room.
const OTHERS: &str = "(others)";

#[derive(Debug, Default)]
pub struct Summary {
    pub recordings: Vec<Recording>,
    pub readers: Callers,
    pub resetters: Callers,
    /// By host, probe and cause.
    pub losses: BTreeMap<[String; 3], u64>,
    pub timeline: Timeline,
    counters: counters::Counters,
    /// The index of each recording that can be told from others, by host, boot and start.
    identified: HashMap<(String, String, u64), usize>,
    warnings: Vec<String>,
    /// What could not be read.
    pub errors: Vec<String>,
}

/// From one `start` line to the next.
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
    /// Whether it has its `end` line.
    pub complete: bool,
    /// How many of its records have been taken in.
    #[serde(skip)]
    taken: u64,
}

#[derive(Debug)]
pub struct Callers {
    all: HashMap<CallerKey, CallStats>,
    room: Budget,
    spare: Budget,
    left_out: u64,
}

/// How many more bytes a table may take, its share of the output included.
#[derive(Debug)]
struct Budget(usize);

impl Budget {
    fn take(&mut self, bytes: usize) -> bool {
        self.0
            .checked_sub(bytes)
            .map(|left| self.0 = left)
            .is_some()
    }
}

impl Default for Callers {
    fn default() -> Self {
        Self {
            all: HashMap::default(),
            room: Budget(9 << 20),
            spare: Budget(3 << 20),
            left_out: 0,
        }
    }
}

impl Callers {
    fn add<'a>(
        &mut self,
        mut who: CallerKey,
        line: &Line<'_>,
        names: impl Iterator<Item = &'a str>,
    ) {
        let cost = 3_000 + 2 * (who.host.len() + who.caller.len() + who.owner.len());
        if !self.all.contains_key(&who) && !self.room.take(cost) {
            // One caller that sweeps a fabric must not hide the others.
            who.owner = OTHERS.to_owned();
            if !self.all.contains_key(&who) && !self.spare.take(cost) {
                self.left_out += 1;
                return;
            }
        }
        let room = if who.owner == OTHERS {
            &mut self.spare
        } else {
            &mut self.room
        };
        let names = names.take(if room.0 == 0 { 0 } else { usize::MAX });
        room.0 = room
            .0
            .saturating_sub(self.all.entry(who).or_default().add(line, names));
    }

    /// The busiest first.
    pub fn sorted(&self) -> Vec<(&CallerKey, &CallStats)> {
        let mut all: Vec<_> = self.all.iter().collect();
        all.sort_by_key(|&(who, calls)| (std::cmp::Reverse(calls.calls), who));
        all
    }
}

impl Summary {
    /// Takes in one file, and shows `observe` each read and reset with its host. What is wrong with
    /// the file goes to the warnings and errors; only an error of `observe` is returned.
    pub fn add(
        &mut self,
        file: &str,
        input: impl Read,
        mut observe: impl FnMut(&str, &Line<'_>) -> Result<()>,
    ) -> Result<()> {
        // The recording at hand, and how many of its records this file has had.
        let (first, mut place, mut failure) = (self.recordings.len(), None, Ok(()));
        let flaws = stream::for_each_line(input, |line| {
            let Some(line) = line else {
                self.counters.interrupt();
                return Ok(());
            };
            let (index, seen) = place
                .filter(|_| &*line.kind != "start")
                .unwrap_or_else(|| (self.begin(file, line), 0));
            place = Some((index, seen + 1));
            if let Some(host) = (seen == self.recordings[index].taken)
                .then(|| self.take_in(index, line))
                .flatten()
            {
                failure = observe(host, line);
            }
            anyhow::ensure!(failure.is_ok(), "stopped");
            Ok(())
        });
        failure?;
        match flaws {
            Err(error) => self.errors.push(format!("{file}: {error:#}")),
            Ok(flaws) => {
                let damage = flaws.damage.map(|(error, lines)| {
                    format!("{file}: {error}; left out {}", count(lines, "damaged line"))
                });
                self.errors.extend(damage);
                if let Some(line) = flaws.cut {
                    self.warnings.push(format!(
                        "{file} is cut in line {line}, and that recording is reported up to there"
                    ));
                } else if self.recordings[first..].iter().any(|one| !one.complete) {
                    self.warnings.push(format!(
                        "{file} has no end line: its recorder was killed, or is still running"
                    ));
                }
            }
        }
        Ok(())
    }

    /// Gives the index of the recording, of which an earlier copy may have been taken in.
    fn begin(&mut self, file: &str, line: &Line<'_>) -> usize {
        let owned = |word: Option<&str>| word.map(str::to_owned);
        let new = Recording {
            file: file.to_owned(),
            host: line.host.as_deref().unwrap_or(file).to_owned(),
            boot_id: owned(line.boot_id.as_deref()),
            release: owned(line.release.as_deref()),
            start_ns: line.time_ns,
            ..Recording::default()
        };
        let identity = (new.boot_id.clone().zip(new.start_ns))
            .map(|(boot, start)| (new.host.clone(), boot, start));
        self.counters.interrupt();
        if let Some(&index) = identity.as_ref().and_then(|key| self.identified.get(key)) {
            let old = &self.recordings[index];
            self.warnings.push(format!(
                "{file} repeats the recording in {}, which counts once",
                old.file
            ));
            return index;
        }
        self.identified
            .extend(identity.map(|key| (key, self.recordings.len())));
        self.recordings.push(new);
        self.recordings.len() - 1
    }

    /// Gives the host, if the line is a read or a reset.
    fn take_in(&mut self, index: usize, line: &Line<'_>) -> Option<&str> {
        let recording = &mut self.recordings[index];
        recording.taken += 1;
        let host = &recording.host;
        recording.end_ns = recording.end_ns.max(line.time_ns);
        recording.start_ns = recording.start_ns.or(line.time_ns);
        let mut lose = |probe: &str, cause: &str, count: u64| {
            let known = self
                .losses
                .entry([host, probe, cause].map(str::to_owned))
                .or_default();
            *known = known.saturating_add(count);
        };
        match &*line.kind {
            "read" => {
                recording.reads += 1;
                self.readers.add(
                    CallerKey::new(host, line),
                    line,
                    line.counters.iter().map(|value| &*value.name),
                );
                self.counters.read(host, line);
            }
            "reset" => {
                recording.resets += 1;
                self.resetters.add(
                    CallerKey::new(host, line),
                    line,
                    line.cleared.iter().flatten().map(|name| &**name),
                );
                self.counters.reset(host, line);
            }
            "lost" => {
                lose(
                    &line.probe,
                    line.cause.as_deref().unwrap_or("unknown"),
                    line.count?,
                );
                recording.lost = recording.lost.saturating_add(line.count?);
                if ReadPath::named(&line.probe).is_none_or(ReadPath::has_resets) {
                    self.counters.interrupt();
                }
            }
            "end" => {
                recording.complete = true;
                if let Some(more) = line
                    .lost?
                    .checked_sub(recording.lost)
                    .filter(|&more| more > 0)
                {
                    lose("", "unknown", more);
                    recording.lost += more;
                }
            }
            _ => {}
        }
        line.is_call().then(|| {
            recording.failed += u64::from(line.error.is_some());
            line.time_ns
                .into_iter()
                .for_each(|time| self.timeline.add(time));
            host.as_str()
        })
    }

    /// By host and owner, and those of one owner in the order in which they were first read.
    pub fn counters(&self) -> Vec<(&CounterGroup, &Series)> {
        self.counters.sorted()
    }

    pub fn warnings(&self) -> Vec<String> {
        let full = [
            (self.readers.left_out, "read", "readers"),
            (self.resetters.left_out, "reset", "callers"),
            (self.counters.left_out, "value", "counters"),
        ];
        let full = full.into_iter().filter(|&(left_out, ..)| left_out > 0).map(|(left_out, what, table)| {
            format!("there are too many {table} to list, which leaves out {}; the totals and CSV have all", count(left_out, what))
        });
        self.warnings.iter().cloned().chain(full).collect()
    }
}
