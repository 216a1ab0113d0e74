//! The body of `read` and `reset` records.

use std::{borrow::Cow, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use strum::IntoStaticStr;

use super::{process::Process, text::Text};

/// One call that read or reset counters, or tried to.
///
/// The fields up to `counters` are always written. The others are written where they apply.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Read<'a> {
    /// The read path.
    #[serde(borrow, default)]
    pub probe: Text<'a>,
    /// When the call began: Unix time, advanced by the monotonic clock.
    #[schemars(with = "u64")]
    pub time_ns: Option<u64>,
    /// Null for a request from the wire.
    pub duration_ns: Option<u64>,
    /// In the initial pid namespace.
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub cgroup_id: Option<u64>,
    /// The thread's name.
    pub comm: Option<Text<'a>>,
    /// The local RDMA device, or for ethtool the network interface; null for perf, and if the device
    /// does not exist or cannot be named.
    pub device: Option<Text<'a>>,
    /// Null unless the read is of a single port.
    pub port: Option<u32>,
    /// The errno's name, if the call failed.
    pub error: Option<Text<'a>>,
    /// uverbs: the request's flags, unless they were malformed.
    pub flags: Option<u64>,
    /// The values that the reader got; empty if the call failed.
    #[serde(default)]
    pub counters: Vec<Counter<'a>>,

    /// In a read: the earlier `process` record that describes the caller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process_id: Option<u64>,
    /// The caller, however the record carries it.
    #[serde(skip)]
    pub process: Option<Arc<Process>>,

    /// hwstats, mad and ethtool: the interface that the reader used.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Via>")]
    pub via: Option<Text<'a>>,
    /// Through sysfs: the file's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<Text<'a>>,
    /// Through sysfs and for perf: the counters that the read returned no number for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unavailable: Vec<Text<'a>>,
    /// hwstats: whether the kernel answered without asking the hardware; null if that is unknown.
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached: Option<Option<bool>>,
    /// hwstats: the bound counter that the values belong to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counter_id: Option<u32>,

    /// mad: the set of counters that was requested.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Attribute>")]
    pub attribute: Option<Text<'a>>,
    /// From the wire: the requester's LID, if the layout of `ib_wc` is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_lid: Option<u16>,
    /// Through umad: the LID whose counters were read. `device` and `port` only sent the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_lid: Option<u16>,
    /// Through umad: the device that has `target_lid`, if it is one of this host's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_device: Option<Text<'a>>,
    /// The port of `target_device` that has `target_lid`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_port: Option<u32>,
    /// Through umad and from the wire: the request's PortSelect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port_select: Option<u8>,
    /// The status in the response, if it was not zero.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mad_status: Option<u16>,
    /// In a reset: the counters that the request selected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selected: Option<Vec<Text<'a>>>,
    /// In a reset: the selected counters that the response confirmed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cleared: Option<Vec<Text<'a>>>,

    /// perf: the event's `read_format`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_format: Option<u64>,
    /// perf, in nanoseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_enabled: Option<u64>,
    /// perf, in nanoseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_running: Option<u64>,

    /// ethtool: the inode of the interface's network namespace, unless that is the tracer's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub netns: Option<u64>,
}

impl Read<'_> {
    /// Returns when the call returned.
    pub fn end_ns(&self) -> Option<u64> {
        Some(self.time_ns?.saturating_add(self.duration_ns.unwrap_or(0)))
    }

    pub fn is_reset(&self) -> bool {
        self.selected.is_some()
    }

    /// Returns the LID whose counters were read, unless it is known to be of a local port.
    pub fn remote_lid(&self) -> Option<u16> {
        self.target_lid.filter(|_| self.target_device.is_none())
    }

    /// Returns the local device whose counters were read. `device` may only have sent the request.
    pub fn counted_device(&self) -> Option<&str> {
        match self.target_lid {
            Some(_) => self.target_device.as_deref(),
            None => self.device.as_deref(),
        }
    }

    /// Returns the port whose counters were read. `port` may only have sent the request.
    pub fn counted_port(&self) -> Option<u32> {
        let selected = self.port_select.map(u32::from);
        match self.remote_lid() {
            Some(_) => selected,
            None => (selected.filter(|&port| port != 0))
                .or(self.target_port)
                .or(self.port),
        }
    }

    /// Returns the local port that sent a request to a remote LID, which is unique only on that
    /// port's fabric.
    pub fn carrier(&self) -> Option<String> {
        self.remote_lid()?;
        Some(port_name(self.device.as_deref()?, self.port))
    }

    /// Whether the counters are those of a local port whose device is not known. They cannot be
    /// told from those of another device.
    pub fn is_of_unknown_device(&self) -> bool {
        self.device.is_none() && self.target_lid.is_none() && self.port.is_some()
    }

    /// Returns whose counters were read, such as `mlx5_0/1` or `LID 7 port 1 via mlx5_0/1`.
    pub fn owner(&self) -> String {
        let port = self.counted_port();
        let mut owner = match (self.remote_lid(), self.counted_device()) {
            (Some(lid), _) => format!("LID {lid} port {}", port.unwrap_or(0)),
            (None, Some(device)) => port_name(device, port),
            (None, None) => port.map_or_else(String::new, |_| port_name("?", port)),
        };
        owner.extend(self.carrier().map(|carrier| format!(" via {carrier}")));
        owner.extend(self.counter_id.map(|id| format!(" counter {id}")));
        owner.extend(self.netns.map(|inode| format!(" in net:[{inode}]")));
        owner
    }

    /// Returns what a failed call asked for: its counters or, without any, its attribute.
    pub fn requested(&self) -> impl Iterator<Item = &str> {
        let names = self.selected.as_ref().unwrap_or(&self.unavailable);
        let attribute = self.attribute.iter().filter(|_| names.is_empty());
        names.iter().chain(attribute).map(|name| &**name)
    }

    /// Returns the thread's name, or the LID of the requester on the wire.
    pub fn caller(&self) -> Option<Cow<'_, str>> {
        let requester = || match self.source_lid {
            Some(lid) => Some(format!("LID {lid}").into()),
            None => (self.via.as_deref() == Some(Via::Wire.into())).then(|| "another node".into()),
        };
        self.comm.as_deref().map(Cow::Borrowed).or_else(requester)
    }
}

fn port_name(device: &str, port: Option<u32>) -> String {
    match port {
        Some(port) => format!("{device}/{port}"),
        None => device.to_owned(),
    }
}

/// The interface through which counters were read.
#[derive(Clone, Copy, Debug, IntoStaticStr, JsonSchema)]
#[schemars(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Via {
    Sysfs,
    Netlink,
    Umad,
    Wire,
    Ioctl,
}

/// A set of counters of an InfiniBand performance management agent.
#[derive(Clone, Copy, Debug, Eq, IntoStaticStr, JsonSchema, PartialEq)]
pub enum Attribute {
    PortCounters,
    PortCountersExtended,
}

/// One value of a read.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Counter<'a> {
    /// For uverbs, the slot's number, unless the driver describes the slot.
    #[serde(borrow)]
    pub name: Text<'a>,
    /// The integer that the reader got.
    pub value: u64,
    /// uverbs: the slot's number, if `name` is a description.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<u64>,
    /// mad: the counter is all ones, and has stopped counting.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub saturated: bool,
    /// perf: the event's id, whether or not the reader asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_id: Option<u64>,
    /// perf: the CPU, if the event counts on only one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<u32>,
    /// perf: the id that the reader got.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<u64>,
    /// perf: the number of the event's samples that were lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost: Option<u64>,
    /// perf, with both times: the value scaled to `time_enabled`; null if the event never ran.
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scaled: Option<Option<u64>>,
}

impl<'a> Counter<'a> {
    pub fn new(name: impl Into<Text<'a>>, value: u64) -> Self {
        Self {
            name: name.into(),
            value,
            ..Self::default()
        }
    }
}

/// Deserializes a field as `Some` even if it is null, so that null differs from absent.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}
