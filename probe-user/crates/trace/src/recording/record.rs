//! The recording format: one JSON object on each line. `docs/formats.md` describes it.

use kcompat_report::Finding;
use schemars::JsonSchema;
use serde::Serialize;

use crate::plan::{Hook, Offset, ReadPath};

/// The version of the format.
pub const SCHEMA: u32 = 1;

/// One line of a recording.
#[derive(Clone, Debug, JsonSchema, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Record {
    Start(Start),
    Read(Read),
    Reset(Read),
    Lost(Lost),
    Attach(Attach),
    Detach(Detach),
    Skip(Skip),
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
    /// The probes that do not run for now.
    pub skipped: Vec<Skip>,
    /// What the probes that do run cannot see, or do at a cost.
    pub warnings: Vec<Finding>,
    pub filter: Filter,
}

/// Which reads to record. An empty list allows all; a read must pass each of the three.
#[derive(Clone, Debug, Default, JsonSchema, Serialize)]
pub struct Filter {
    pub pids: Vec<u32>,
    pub comms: Vec<String>,
    pub devices: Vec<String>,
}

/// One call that read or reset counters, or tried to.
///
/// The fields up to `counters` are always there. The others are there where they apply.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Read {
    pub probe: ReadPath,
    /// When the call began: Unix time, advanced by the monotonic clock.
    pub time_ns: u64,
    /// Null for a request from the wire.
    pub duration_ns: Option<u64>,
    /// In the initial pid namespace.
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub cgroup_id: Option<u64>,
    /// The thread's name.
    pub comm: Option<String>,
    /// The RDMA device of this machine; null for perf, and if it has gone or never was.
    pub device: Option<String>,
    /// Null where the read is of no one port.
    pub port: Option<u32>,
    /// The errno's name, if the call failed.
    pub error: Option<String>,
    /// uverbs: the request's flags, unless they were malformed.
    pub flags: Option<u64>,
    /// What the reader got; empty if the call failed.
    pub counters: Vec<Counter>,

    /// hwstats and mad: how the reader asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<Via>,
    /// Through sysfs: the file's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Through sysfs: the counter, if the read gave no number for it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unavailable: Vec<String>,
    /// hwstats: whether the kernel answered without asking the hardware; null if that is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached: Option<Option<bool>>,
    /// hwstats: the bound counter that the values are of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counter_id: Option<u32>,

    /// mad: which set of counters was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attribute: Option<Attribute>,
    /// From the wire: who asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_lid: Option<u16>,
    /// Through umad: whose counters they are. `device` and `port` only carried the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_lid: Option<u16>,
    /// Through umad and from the wire: the port that the request named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port_select: Option<u8>,
    /// The status in the answer, if it was not zero.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mad_status: Option<u16>,
    /// In a reset: the counters that it asked to clear.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selected: Option<Vec<&'static str>>,
    /// In a reset: those of them that the answer confirmed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cleared: Option<Vec<&'static str>>,

    /// perf: the event's `read_format`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_format: Option<u64>,
    /// perf, in nanoseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_enabled: Option<u64>,
    /// perf, in nanoseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_running: Option<u64>,
}

/// The port whose counters a call is about. The local one may only have carried the request.
pub fn counted_port(local: Option<u32>, selected: Option<u32>, is_remote: bool) -> Option<u32> {
    if is_remote {
        selected
    } else {
        selected.filter(|&port| port != 0).or(local)
    }
}

impl Read {
    /// A read of which nothing more is known.
    pub fn new(probe: ReadPath, time_ns: u64) -> Self {
        Self {
            probe,
            time_ns,
            duration_ns: None,
            pid: None,
            tid: None,
            cgroup_id: None,
            comm: None,
            device: None,
            port: None,
            error: None,
            flags: None,
            counters: Vec::new(),
            via: None,
            file: None,
            unavailable: Vec::new(),
            cached: None,
            counter_id: None,
            attribute: None,
            source_lid: None,
            target_lid: None,
            port_select: None,
            mad_status: None,
            selected: None,
            cleared: None,
            read_format: None,
            time_enabled: None,
            time_running: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    Sysfs,
    Netlink,
    Umad,
    Wire,
}

#[derive(Clone, Copy, Debug, Eq, JsonSchema, PartialEq, Serialize)]
pub enum Attribute {
    PortCounters,
    PortCountersExtended,
}

#[derive(Clone, Debug, Default, Eq, JsonSchema, PartialEq, Serialize)]
pub struct Counter {
    /// For uverbs, the slot's number, unless the driver says what is in the slot.
    pub name: String,
    /// The integer that the reader got.
    pub value: u64,
    /// uverbs: the slot's number, where the name is something else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<usize>,
    /// mad: it is all ones, and has stopped counting.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub saturated: bool,
    /// perf: the event's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<u64>,
    /// perf: how many of the event's samples were lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost: Option<u64>,
    /// perf, with both times: the value had the event run all along; null if it never ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scaled: Option<Option<u64>>,
}

impl Counter {
    pub fn new(name: impl Into<String>, value: u64) -> Self {
        Self {
            name: name.into(),
            value,
            ..Self::default()
        }
    }
}

/// Reads that happened and are not in the recording.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Lost {
    pub probe: ReadPath,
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
    /// A call's start was not seen.
    StartMissed,
    /// A call began whose return was not seen.
    EndMissed,
    /// A call succeeded whose values were not seen.
    ValuesMissed,
    /// A call had not returned when its probe ended.
    Unfinished,
}

impl Cause {
    pub const ALL: [Self; 5] = [
        Self::RingFull,
        Self::StartMissed,
        Self::EndMissed,
        Self::ValuesMissed,
        Self::Unfinished,
    ];
}

/// Hooks that were attached after the start. Reads through them before this time were not seen.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Attach {
    pub probe: ReadPath,
    pub time_ns: u64,
    pub hooks: Vec<Hook>,
    pub offsets: Vec<Offset>,
    pub warnings: Vec<Finding>,
}

/// Hooks that were taken off, because a module has gone.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Detach {
    pub probe: ReadPath,
    pub time_ns: u64,
    pub hooks: Vec<Hook>,
}

/// Why a probe, or a part of it, does not run.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Skip {
    pub probe: ReadPath,
    pub time_ns: u64,
    pub findings: Vec<Finding>,
}

/// The last line. A recording without it was cut short.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct End {
    pub time_ns: u64,
    /// How many `read` and `reset` records there are.
    pub events: u64,
    /// The sum of the `lost` records' counts.
    pub lost: u64,
}
