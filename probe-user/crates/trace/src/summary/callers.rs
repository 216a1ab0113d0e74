//! Statistics for each caller. Processes that agree in name, user, parent, command line and cgroup
//! count as one caller, because a shell loop around `cat` has a new pid for every read.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    hash::{Hash, Hasher},
    sync::Arc,
};

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::{
    budget::Budget,
    latency::{Histogram, Latency},
};
use crate::recording::{Process, Read};

/// Of callers that differ only in their parents and command lines, this many get their own rows.
const MAX_COMMANDS: usize = 8;
const MAX_PIDS: usize = 16;
const MAX_COUNTER_NAMES: usize = 256;
const MAX_ERRNOS: usize = 140;

/// The owner in a caller's overflow row.
const OTHER_OWNERS: &str = "(others)";

/// The table of readers, of resetters, or of callers that failed.
#[derive(Debug)]
pub struct Callers {
    rows: HashMap<CallerKey, CallStats>,
    /// The number of rows for each key without its command.
    commands: HashMap<CallerKey, usize>,
    budget: Budget,
    /// Pays for one more row for each caller, so that one that sweeps a fabric hides no other.
    overflow_budget: Budget,
    /// The number of calls that fit in neither budget.
    pub(super) omitted: u64,
}

impl Callers {
    /// Returns a table that takes about `mib` MiB at most.
    pub(super) fn with_room(mib: usize) -> Self {
        Self {
            rows: HashMap::default(),
            commands: HashMap::default(),
            budget: Budget(mib << 20),
            overflow_budget: Budget((mib << 20) / 3),
            omitted: 0,
        }
    }

    /// Counts `call`, which read, cleared or asked for the counters called `names`.
    pub(super) fn add<'a>(
        &mut self,
        host: &str,
        call: &Read<'_>,
        names: impl Iterator<Item = &'a str>,
    ) {
        let mut key = CallerKey::new(host, call);
        let mut budget = &mut self.budget;
        if !self.rows.contains_key(&key) {
            key.edit_process(|process| process.ppid = None);
            let general = key.without_command();
            if self
                .commands
                .get(&general)
                .is_some_and(|&rows| rows >= MAX_COMMANDS)
            {
                key = general.clone();
            }
            if !self.rows.contains_key(&key) {
                if budget.try_spend(key.row_bytes()) {
                    *self.commands.entry(general).or_default() += 1;
                } else {
                    key = CallerKey {
                        owner: OTHER_OWNERS.to_owned(),
                        ..general
                    };
                    budget = &mut self.overflow_budget;
                    if !self.rows.contains_key(&key) && !budget.try_spend(key.row_bytes()) {
                        self.omitted += 1;
                        return;
                    }
                }
            }
        }
        let stats = self.rows.entry(key).or_default();
        stats.add(call);
        if budget.0 > 0 {
            budget.0 = budget.0.saturating_sub(stats.add_names(names));
        }
    }

    /// Returns the rows, busiest first.
    pub fn sorted(&self) -> Vec<(&CallerKey, &CallStats)> {
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_by_key(|&(key, stats)| (Reverse(stats.calls), key));
        rows
    }
}

/// A caller, and whose counters it read or reset.
#[derive(Clone, Debug, Eq, JsonSchema, Ord, PartialOrd, Serialize)]
pub struct CallerKey {
    pub host: String,
    /// The thread's name, or `LID` and the LID of a requester on the wire.
    pub caller: String,
    /// The read path.
    pub probe: String,
    pub via: Option<String>,
    /// Whose counters they are, such as `mlx5_0/1` or `LID 7 port 1 via mlx5_0/1`; empty for perf,
    /// and `(others)` for owners beyond the memory limit.
    pub owner: String,
    /// It has no `ppid`, and in a row for several commands no parent and no command line either.
    #[serde(flatten, serialize_with = "as_process")]
    #[schemars(with = "Option<Process>")]
    pub process: Option<Arc<Process>>,
}

fn as_process<S: Serializer>(
    process: &Option<Arc<Process>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    process.as_deref().serialize(serializer)
}

impl PartialEq for CallerKey {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Hash for CallerKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl CallerKey {
    fn new(host: &str, call: &Read<'_>) -> Self {
        Self {
            host: host.to_owned(),
            caller: call.caller().unwrap_or_default().into_owned(),
            probe: str::to_owned(&call.probe),
            via: call.via.as_deref().map(str::to_owned),
            owner: call.owner(),
            process: call.process.clone(),
        }
    }

    /// Returns all but the `ppid`, so that a call finds its row without a copy of its process.
    fn identity(&self) -> impl Eq + Hash {
        let process = self.process.as_deref().map(|process| {
            let Process {
                ppid: _,
                process_comm,
                uid,
                parent_comm,
                cmdline,
                cmdline_truncated,
                cgroup,
                unit,
                container_id,
                pod_uid,
                job_id,
            } = process;
            let names = [
                process_comm,
                parent_comm,
                cgroup,
                unit,
                container_id,
                pod_uid,
                job_id,
            ];
            (names, uid, cmdline, cmdline_truncated)
        });
        (
            [&self.host, &self.caller, &self.probe, &self.owner],
            &self.via,
            process,
        )
    }

    fn edit_process(&mut self, edit: impl FnOnce(&mut Process)) {
        if let Some(process) = &mut self.process {
            edit(Arc::make_mut(process));
        }
    }

    fn without_command(&self) -> Self {
        let mut key = self.clone();
        key.edit_process(|process| {
            (process.parent_comm, process.cmdline) = (None, None);
            process.cmdline_truncated = false;
        });
        key
    }

    /// Returns roughly the bytes that the row takes, in memory and in the output.
    fn row_bytes(&self) -> usize {
        let process = self.process.as_deref().map_or(0, Process::size);
        3_500 + 3 * (self.host.len() + self.caller.len() + self.owner.len() + process)
    }

    /// Returns the read path and the interface, such as `mad/umad`.
    pub fn path(&self) -> String {
        match &self.via {
            Some(via) => format!("{}/{via}", self.probe),
            None => self.probe.clone(),
        }
    }
}

/// The calls of one caller.
#[derive(Debug, Default, JsonSchema, Serialize)]
pub struct CallStats {
    pub calls: u64,
    /// The first sixteen pids.
    pub pids: BTreeSet<u32>,
    pub has_more_pids: bool,
    pub first_ns: Option<u64>,
    pub last_ns: Option<u64>,
    /// The first 256 counters that were read, cleared or, if the call failed, asked for.
    pub counters: BTreeSet<String>,
    /// The number of failed calls, by errno.
    pub errors: BTreeMap<String, u64>,
    #[serde(rename = "latency_ns", serialize_with = "as_latency")]
    #[schemars(with = "Option<Latency>")]
    pub durations: Histogram,
}

fn as_latency<S: Serializer>(durations: &Histogram, serializer: S) -> Result<S::Ok, S::Error> {
    durations.latency().serialize(serializer)
}

impl CallStats {
    fn add(&mut self, call: &Read<'_>) {
        self.calls += 1;
        match call.pid.filter(|pid| !self.pids.contains(pid)) {
            Some(pid) if self.pids.len() < MAX_PIDS => _ = self.pids.insert(pid),
            Some(_) => self.has_more_pids = true,
            None => {}
        }
        self.first_ns = self.first_ns.into_iter().chain(call.time_ns).min();
        self.last_ns = self.last_ns.max(call.time_ns);
        if let Some(errno) = call.error.as_deref() {
            let fits = self.errors.len() < MAX_ERRNOS || self.errors.contains_key(errno);
            let errno = if fits { errno } else { "other" };
            *self.errors.entry(errno.to_owned()).or_default() += 1;
        }
        if let Some(duration_ns) = call.duration_ns {
            self.durations.add(duration_ns);
        }
    }

    /// Adds counter names. Returns roughly how many bytes that took.
    fn add_names<'a>(&mut self, names: impl Iterator<Item = &'a str>) -> usize {
        let mut bytes = 0;
        for name in names {
            if self.counters.len() < MAX_COUNTER_NAMES && !self.counters.contains(name) {
                self.counters.insert(name.to_owned());
                bytes += 96 + 2 * name.len();
            }
        }
        bytes
    }

    /// Returns the rate of calls between the first and the last; `None` for a single call.
    pub fn per_second(&self) -> Option<f64> {
        let span_ns = self.last_ns?.checked_sub(self.first_ns?)?;
        (span_ns > 0).then(|| (self.calls - 1) as f64 * 1e9 / span_ns as f64)
    }
}
