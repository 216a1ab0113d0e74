//! One line of a recording, as far as a summary needs it.
//!
//! Words stay strings, and nearly all is optional, so that later versions' recordings are read too.

use std::borrow::Cow;

use serde::Deserialize;

use crate::{plan::ReadPath, runtime as trace};

/// A string that is borrowed from the line unless it has escapes.
#[derive(Debug, Default, Deserialize)]
pub struct Word<'a>(#[serde(borrow)] Cow<'a, str>);

impl std::ops::Deref for Word<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// The types of record that a summary reads.
pub const KNOWN: [&str; 5] = ["start", "read", "reset", "lost", "end"];

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Line<'a> {
    #[serde(borrow, rename = "type")]
    pub kind: Word<'a>,
    pub schema: Option<u32>,
    pub host: Option<Word<'a>>,
    pub boot_id: Option<Word<'a>>,
    pub release: Option<Word<'a>>,
    pub probe: Word<'a>,
    pub via: Option<Word<'a>>,
    pub time_ns: Option<u64>,
    pub duration_ns: Option<u64>,
    pub pid: Option<u32>,
    pub comm: Option<Word<'a>>,
    pub device: Option<Word<'a>>,
    pub port: Option<u32>,
    pub error: Option<Word<'a>>,
    pub counters: Vec<Value<'a>>,
    pub counter_id: Option<u32>,
    pub attribute: Option<Word<'a>>,
    pub source_lid: Option<u32>,
    pub target_lid: Option<u32>,
    pub port_select: Option<u32>,
    pub selected: Option<Vec<Word<'a>>>,
    pub cleared: Option<Vec<Word<'a>>>,
    pub count: Option<u64>,
    pub cause: Option<Word<'a>>,
    pub lost: Option<u64>,
}

#[derive(Debug, Deserialize)]
pub struct Value<'a> {
    #[serde(borrow)]
    pub name: Word<'a>,
    pub value: u64,
    #[serde(default)]
    pub saturated: bool,
    pub slot: Option<u64>,
    pub id: Option<u64>,
    pub scaled: Option<u64>,
}

impl Line<'_> {
    pub fn is_call(&self) -> bool {
        matches!(&*self.kind, "read" | "reset")
    }

    /// When the call returned.
    pub fn end_ns(&self) -> Option<u64> {
        Some(self.time_ns?.saturating_add(self.duration_ns.unwrap_or(0)))
    }

    pub fn is_per_process(&self) -> bool {
        ReadPath::named(&self.probe).is_some_and(ReadPath::is_per_process)
    }

    pub fn counted_port(&self) -> Option<u32> {
        trace::counted_port(self.port, self.port_select, self.target_lid.is_some())
    }

    /// Whose counters the call is about, such as `mlx5_0/1`. A LID is unique only on one fabric, so
    /// it comes with the local port: `LID 7 port 1 via mlx5_0/1`.
    pub fn owner(&self) -> String {
        let local = |port: Option<u32>| {
            self.device.as_deref().map(|device| {
                port.map_or_else(|| device.to_owned(), |port| format!("{device}/{port}"))
            })
        };
        let mut owner = match self.target_lid {
            Some(lid) => {
                let way = local(self.port).map(|port| format!(" via {port}"));
                format!(
                    "LID {lid} port {}{}",
                    self.counted_port().unwrap_or(0),
                    way.unwrap_or_default()
                )
            }
            None => local(self.counted_port()).unwrap_or_default(),
        };
        if let Some(id) = self.counter_id {
            owner += &format!(" counter {id}");
        }
        owner
    }

    /// The thread's name, or the node that asked over the wire.
    pub fn caller(&self) -> Cow<'_, str> {
        match (self.comm.as_deref(), self.source_lid) {
            (None, Some(lid)) => format!("LID {lid}").into(),
            (comm, _) => comm.unwrap_or_default().into(),
        }
    }
}
