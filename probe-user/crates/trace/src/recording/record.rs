//! The types of record, and their conversion to and from a line of JSON.

use std::sync::Arc;

use kcompat_report::{Attachment, Finding, Offset};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer, de::Error as _};
use serde_json::from_slice;
use strum::{IntoStaticStr, VariantArray};

use super::{
    filter::Filter,
    process::{Process, ProcessEntry},
    read::Read,
    skip::Skip,
    text::Text,
};

/// The version of the format.
pub const SCHEMA: u32 = 1;

/// One line of a recording.
#[derive(Clone, Debug, IntoStaticStr, JsonSchema, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Record<'a> {
    Start(Start<'a>),
    Read(Read<'a>),
    #[serde(serialize_with = "with_process")]
    #[schemars(with = "Reset<'a>")]
    Reset(Read<'a>),
    Process(ProcessEntry),
    Lost(Lost<'a>),
    Attach(Attach),
    Detach(Detach),
    Skip(Skip),
    End(End),
}

/// A call that cleared counters, or tried to, with its process unless it came from the wire.
#[derive(JsonSchema, Serialize)]
struct Reset<'a> {
    #[serde(flatten)]
    call: &'a Read<'a>,
    #[serde(flatten)]
    process: Option<&'a Process>,
}

fn with_process<S: Serializer>(call: &Read<'_>, serializer: S) -> Result<S::Ok, S::Error> {
    let process = call.process.as_deref();
    Reset { call, process }.serialize(serializer)
}

impl<'a> Record<'a> {
    /// Parses one line. Returns `None` for a record of an unknown type, whatever its fields hold,
    /// and for `attach` and `detach`, which are only written.
    ///
    /// A derived `Deserialize` would copy each line into a buffer to find its `type`.
    pub(super) fn parse(line: &'a [u8]) -> serde_json::Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Tagged<'a> {
            #[serde(borrow, default)]
            r#type: Text<'a>,
        }

        // Nearly every line begins this way, and then takes one pass.
        let kind = if line.starts_with(br#"{"type":"read","#) {
            "read".into()
        } else {
            from_slice::<Tagged<'_>>(line)?.r#type
        };
        Ok(Some(match &*kind {
            "start" => {
                let mut start: Start<'_> = from_slice(line)?;
                start.skipped.extend(Skip::from_warnings(line));
                Self::Start(start)
            }
            "read" => Self::Read(from_slice(line)?),
            "reset" => {
                let process: Process = from_slice(line)?;
                Self::Reset(Read {
                    process: (process != Process::default()).then(|| Arc::new(process)),
                    ..from_slice(line)?
                })
            }
            "process" => Self::Process(from_slice(line)?),
            "skip" => Self::Skip(from_slice(line)?),
            "lost" => Self::Lost(from_slice(line)?),
            "end" => Self::End(from_slice(line)?),
            "" => return Err(serde_json::Error::custom("the record has no type")),
            _ => return Ok(None),
        }))
    }

    /// Appends the record and a newline to `output`.
    pub(super) fn write_line(&self, output: &mut Vec<u8>) -> serde_json::Result<()> {
        match self {
            Self::Read(read) => super::read_json::write(read, output)?,
            _ => serde_json::to_writer(&mut *output, self)?,
        }
        output.push(b'\n');
        Ok(())
    }

    /// Returns the value of the `type` field.
    pub fn kind(&self) -> &'static str {
        self.into()
    }

    /// Returns the call, if this is a `read` or a `reset`.
    pub fn call(&self) -> Option<&Read<'a>> {
        match self {
            Self::Read(call) | Self::Reset(call) => Some(call),
            _ => None,
        }
    }

    pub fn time_ns(&self) -> Option<u64> {
        match *self {
            Self::Start(Start { time_ns, .. })
            | Self::Read(Read { time_ns, .. })
            | Self::Reset(Read { time_ns, .. })
            | Self::Lost(Lost { time_ns, .. })
            | Self::End(End { time_ns, .. }) => time_ns,
            Self::Attach(Attach { time_ns, .. })
            | Self::Detach(Detach { time_ns, .. })
            | Self::Skip(Skip { time_ns, .. }) => Some(time_ns),
            Self::Process(_) => None,
        }
    }
}

/// The first line.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Start<'a> {
    /// The version of the format.
    #[serde(default)]
    pub schema: u32,
    /// The version of kcompat.
    #[serde(borrow, default)]
    pub version: Text<'a>,
    /// When tracing began, in Unix time.
    #[schemars(with = "u64")]
    pub time_ns: Option<u64>,
    pub host: Option<Text<'a>>,
    pub boot_id: Option<Text<'a>>,
    pub release: Option<Text<'a>>,
    #[serde(skip_deserializing)]
    pub hooks: Vec<Attachment>,
    #[serde(skip_deserializing)]
    pub offsets: Vec<Offset>,
    /// The read paths that are not traced at the start.
    #[serde(default)]
    pub skipped: Vec<Skip>,
    /// The blind spots and costs of the read paths that are traced.
    #[serde(skip_deserializing)]
    pub warnings: Vec<Finding>,
    #[serde(default)]
    pub filter: Filter,
    /// Why parts of the filter may match nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unmatched: Vec<String>,
}

impl Start<'_> {
    /// Brings the record up to date with a later one, so that it could begin a recording again.
    pub fn apply(&mut self, record: &Record<'_>) {
        match record {
            Record::Attach(attach) => {
                self.skipped.retain(|skip| skip.probe != attach.probe);
                self.hooks.extend_from_slice(&attach.hooks);
                for offset in &attach.offsets {
                    match self
                        .offsets
                        .iter_mut()
                        .find(|known| known.path == offset.path)
                    {
                        Some(known) => known.offset = offset.offset,
                        None => self.offsets.push(offset.clone()),
                    }
                }
                for warning in &attach.warnings {
                    if !self.warnings.contains(warning) {
                        self.warnings.push(warning.clone());
                    }
                }
            }
            Record::Detach(detach) => self.hooks.retain(|hook| !detach.hooks.contains(hook)),
            Record::Skip(skip) => {
                self.skipped.retain(|known| known.probe != skip.probe);
                self.skipped
                    .extend((!skip.findings.is_empty()).then(|| skip.clone()));
            }
            Record::Read(_) | Record::Reset(_) => self.unmatched.clear(),
            _ => {}
        }
    }

    /// Returns the read paths that have hooks.
    pub fn traced(&self) -> Vec<&'static str> {
        let mut read_paths = Vec::new();
        for hook in &self.hooks {
            if !read_paths.contains(&hook.probe) {
                read_paths.push(hook.probe);
            }
        }
        read_paths
    }

    /// Returns the read paths whose calls go unseen although the host has RDMA modules.
    pub fn gaps(&self) -> impl Iterator<Item = &Skip> {
        self.skipped.iter().filter(|skip| skip.is_gap())
    }
}

/// Calls that happened but are missing from the recording.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Lost<'a> {
    /// The read path.
    #[serde(borrow, default)]
    pub probe: Text<'a>,
    /// When the loss was noticed.
    #[schemars(with = "u64")]
    pub time_ns: Option<u64>,
    #[serde(default)]
    pub count: u64,
    #[schemars(with = "Cause")]
    pub cause: Option<Text<'a>>,
}

/// Why calls were lost.
#[derive(Clone, Copy, Debug, IntoStaticStr, JsonSchema, VariantArray)]
#[schemars(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    /// The ring buffer was full.
    RingFull,
    /// A call's start was not seen.
    StartMissed,
    /// A call began, but its return was not seen.
    EndMissed,
    /// A call succeeded, but its values were not seen.
    ValuesMissed,
    /// A call had not returned when its read path was detached.
    Unfinished,
    /// The recording could not be written, as on a full disk.
    WriteFailed,
}

/// Hooks that were attached after the start. Reads through them before this time were not seen.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Attach {
    /// The read path.
    pub probe: &'static str,
    pub time_ns: u64,
    pub hooks: Vec<Attachment>,
    pub offsets: Vec<Offset>,
    pub warnings: Vec<Finding>,
}

/// Hooks that were detached because a module was unloaded.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Detach {
    /// The read path.
    pub probe: &'static str,
    pub time_ns: u64,
    pub hooks: Vec<Attachment>,
}

/// The last line. A recording without it was cut short.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct End {
    #[schemars(with = "u64")]
    pub time_ns: Option<u64>,
    /// The number of `read` and `reset` records.
    #[serde(default)]
    pub events: u64,
    /// The sum of the `lost` records' counts.
    #[serde(default)]
    pub lost: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_of_version_1_are_written_back_byte_for_byte() {
        let sample = include_str!("../../../../tests/samples/recording-1.jsonl");
        let (mut written, mut compared) = (Vec::new(), 0);
        for line in sample.split_inclusive('\n').skip(1) {
            let record = Record::parse(line.as_bytes()).unwrap();
            // Of a skip's findings, only the messages are read.
            if let Some(record) = record.filter(|record| record.kind() != "skip") {
                written.clear();
                record.write_line(&mut written).unwrap();
                assert_eq!(str::from_utf8(&written).unwrap(), line);
                compared += 1;
            }
        }
        assert_eq!(compared, 23, "19 reads, 2 resets, a loss and the end");
    }

    #[test]
    fn unknown_types_fields_and_names_are_tolerated() {
        let unknown_type = br#"{"type":"later","counters":7}"#;
        assert!(Record::parse(unknown_type).unwrap().is_none());

        let line = br#"{"probe":"later","via":"pigeon","new":[{}],"type":"read"}"#;
        let record = Record::parse(line).unwrap().unwrap();
        let read = record.call().unwrap();
        assert_eq!(
            (&*read.probe, read.via.as_deref()),
            ("later", Some("pigeon"))
        );

        assert!(Record::parse(br#"{"probe":"mad"}"#).is_err());
    }
}
