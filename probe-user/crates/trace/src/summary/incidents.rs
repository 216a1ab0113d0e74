//! Single resets, and falls of a counter that no reset explains.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use crate::recording::{Process, Read};

/// The memory for the entries of one log.
const MAX_BYTES: usize = 4 << 20;

/// The latest entries that fit in a fixed amount of memory.
#[derive(Debug)]
pub struct Log<T> {
    /// Each with its size, by its time and then the order of arrival.
    entries: BTreeMap<(Option<u64>, u64), (T, usize)>,
    size: usize,
    /// The number of entries that were ever added.
    pub total: u64,
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self {
            entries: BTreeMap::new(),
            size: 0,
            total: 0,
        }
    }
}

impl<T> Log<T> {
    fn add(&mut self, time_ns: Option<u64>, entry: T, size: usize) {
        self.entries.insert((time_ns, self.total), (entry, size));
        self.total += 1;
        self.size += size;
        while self.size > MAX_BYTES
            && let Some((_, (_, size))) = self.entries.pop_first()
        {
            self.size -= size;
        }
    }

    /// Returns the entries, oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> + ExactSizeIterator {
        self.entries.values().map(|(entry, _)| entry)
    }

    /// Returns the number of earlier entries that no longer fit.
    pub(super) fn omitted(&self) -> u64 {
        self.total - self.entries.len() as u64
    }
}

/// One reset, or one attempt.
#[derive(Debug, JsonSchema, Serialize)]
pub struct ResetEvent {
    pub host: String,
    pub time_ns: Option<u64>,
    /// The port, such as `mlx5_0/1` or `LID 7 port 1 via mlx5_0/1`.
    pub owner: String,
    /// The thread's name, or `LID` and the LID of a requester on the wire.
    pub caller: String,
    pub pid: Option<u32>,
    #[serde(flatten)]
    pub process: Option<Process>,
    pub attribute: Option<String>,
    pub cleared: Vec<String>,
    /// If the reset failed, it may still have taken effect.
    pub error: Option<String>,
}

impl ResetEvent {
    pub fn new(host: &str, reset: &Read<'_>) -> Self {
        Self {
            host: host.to_owned(),
            time_ns: reset.time_ns,
            owner: reset.owner(),
            caller: reset.caller().unwrap_or_default().into_owned(),
            pid: reset.pid,
            process: reset.process.as_deref().cloned(),
            attribute: reset.attribute.as_deref().map(str::to_owned),
            cleared: reset
                .cleared
                .iter()
                .flatten()
                .map(ToString::to_string)
                .collect(),
            error: reset.error.as_deref().map(str::to_owned),
        }
    }
}

impl Log<ResetEvent> {
    pub(super) fn add_reset(&mut self, reset: ResetEvent) {
        let texts = [&reset.host, &reset.owner, &reset.caller]
            .into_iter()
            .chain(&reset.cleared);
        let size = size_of::<ResetEvent>()
            + texts.map(|text| 40 + text.len()).sum::<usize>()
            + reset.process.as_ref().map_or(0, Process::size);
        self.add(reset.time_ns, reset, size);
    }
}

/// Two reads of a counter, of which the later got less, with no reset of its port recorded between
/// them.
#[derive(Debug, JsonSchema, Serialize)]
pub struct Fall {
    pub host: String,
    pub owner: String,
    pub counter: String,
    /// The time of the earlier read.
    pub after_ns: u64,
    /// The time of the later read.
    pub before_ns: u64,
    pub from: u64,
    pub to: u64,
    /// The last port whose counter of this name was reset in between, if that may be the same port
    /// under another address.
    pub reset_elsewhere: Option<String>,
}

impl Log<Fall> {
    pub(super) fn add_fall(&mut self, fall: Fall) {
        let size = 1_000 + fall.host.len() + fall.owner.len() + fall.counter.len();
        self.add(Some(fall.before_ns), fall, size);
    }
}
