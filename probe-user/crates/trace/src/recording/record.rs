//! The types of record, and their conversion to and from a line of JSON.

use kcompat_report::{Attachment, Finding, Offset};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::Error as _};
use serde_json::from_slice;
use strum::{IntoStaticStr, VariantArray};

use super::{read::Read, text::Text};

/// The version of the format.
pub const SCHEMA: u32 = 1;

/// One line of a recording.
#[derive(Clone, Debug, IntoStaticStr, JsonSchema, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Record<'a> {
    Start(Start<'a>),
    Read(Read<'a>),
    Reset(Read<'a>),
    Lost(Lost<'a>),
    Attach(Attach),
    Detach(Detach),
    Skip(Skip),
    End(End),
}

impl<'a> Record<'a> {
    /// Parses one line. Returns `None` for a record of an unknown type, whatever its fields hold,
    /// and for `attach`, `detach` and `skip`, which are only written.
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
            "start" => Self::Start(from_slice(line)?),
            "read" => Self::Read(from_slice(line)?),
            "reset" => Self::Reset(from_slice(line)?),
            "lost" => Self::Lost(from_slice(line)?),
            "end" => Self::End(from_slice(line)?),
            "" => return Err(serde_json::Error::custom("the record has no type")),
            _ => return Ok(None),
        }))
    }

    /// Replaces the content of `line` with the record and a newline.
    pub fn write_line(&self, line: &mut Vec<u8>) -> serde_json::Result<()> {
        line.clear();
        serde_json::to_writer(&mut *line, self)?;
        line.push(b'\n');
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
    #[serde(skip_deserializing)]
    pub skipped: Vec<Skip>,
    /// The blind spots and costs of the read paths that are traced.
    #[serde(skip_deserializing)]
    pub warnings: Vec<Finding>,
    #[serde(skip_deserializing)]
    pub filter: Filter,
}

/// The reads to record. A read must pass all three lists, and an empty list passes every read.
#[derive(Clone, Debug, Default, JsonSchema, Serialize)]
pub struct Filter {
    pub pids: Vec<u32>,
    pub comms: Vec<String>,
    pub devices: Vec<String>,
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

/// Why a read path, or some of its hooks, are not attached.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Skip {
    /// The read path.
    pub probe: &'static str,
    pub time_ns: u64,
    pub findings: Vec<Finding>,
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
            if let Some(record) = Record::parse(line.as_bytes()).unwrap() {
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
