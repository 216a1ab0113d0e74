//! The recording format: one JSON object on each line. `docs/formats.md` describes it.

use schemars::JsonSchema;
use serde::Serialize;

use crate::plan::{Hook, Offset, Probe};

/// The version of the format.
pub const SCHEMA: u32 = 1;

/// One line of a recording.
#[derive(Clone, Debug, JsonSchema, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Record {
    Start(Start),
    Read(Read),
    Lost(Lost),
    End(End),
}

/// The first line.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Start {
    /// The version of the format.
    pub schema: u32,
    /// The version of kcompat.
    pub version: &'static str,
    /// When tracing began, in Unix time.
    pub time_ns: u64,
    pub host: Option<String>,
    pub boot_id: Option<String>,
    pub release: Option<String>,
    pub hooks: Vec<Hook>,
    pub offsets: Vec<Offset>,
    pub filter: Filter,
}

/// Which reads to record. An empty list allows all; a read must pass each of the three.
#[derive(Clone, Debug, Default, JsonSchema, Serialize)]
pub struct Filter {
    pub pids: Vec<u32>,
    pub comms: Vec<String>,
    pub devices: Vec<String>,
}

/// One call that read counters, or tried to.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Read {
    pub probe: Probe,
    /// When the call began: Unix time, advanced by the monotonic clock.
    pub time_ns: u64,
    pub duration_ns: u64,
    /// In the initial pid namespace.
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub cgroup_id: Option<u64>,
    /// The thread's name.
    pub comm: Option<String>,
    /// Null if the device had gone.
    pub device: Option<String>,
    /// Null where the read is of no one port, as for uverbs.
    pub port: Option<u32>,
    /// The errno's name, if the call failed.
    pub error: Option<String>,
    /// Null if the request's flags were malformed.
    pub flags: Option<u64>,
    /// What the reader got; empty if the call failed.
    pub counters: Vec<Counter>,
}

#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Counter {
    /// For uverbs, the slot's number.
    pub name: String,
    pub value: u64,
}

/// Reads that happened and are not in the recording.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Lost {
    /// When the loss was noticed.
    pub time_ns: u64,
    pub count: u64,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// The ring buffer had no room.
    RingFull,
    /// A call returned whose start was not seen.
    StartMissed,
    /// A call began whose return was not seen.
    EndMissed,
    /// A call succeeded whose values were not seen.
    ValuesMissed,
    /// A call had not returned when tracing ended.
    Unfinished,
}

/// The last line. A recording without it was cut short.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct End {
    pub time_ns: u64,
    /// How many `read` records there are.
    pub events: u64,
    /// The sum of the `lost` records' counts.
    pub lost: u64,
}
