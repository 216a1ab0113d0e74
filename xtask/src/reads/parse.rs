//! The reader's lines and a recording's, as [`Read`]s.
//!
//! This shares no code with kcompat, so that a mistake there cannot hide itself here.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use super::Read;

#[derive(Deserialize)]
struct Line {
    pid: u32,
    tid: u32,
    comm: String,
    device: Option<String>,
    flags: Option<u64>,
    error: Option<String>,
    #[serde(flatten)]
    result: Slots,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Slots {
    Values(Vec<u64>),
    Counters(Vec<Counter>),
}

#[derive(Deserialize)]
struct Counter {
    value: u64,
}

/// The calls in `uverbs-reader`'s output. The summary of a `spin` step is not one.
pub fn parse_reader(output: &str) -> Result<Vec<Read>> {
    parse(output, |line| line["step"] != "spin").context("cannot read the reader's output")
}

/// The uverbs probe's `read` records in a recording.
pub fn parse_recording(recording: &str) -> Result<Vec<Read>> {
    parse(recording, |line| {
        line["type"] == "read" && line["probe"] == "uverbs"
    })
    .context("cannot read the recording")
}

fn parse(text: &str, is_read: impl Fn(&Value) -> bool) -> Result<Vec<Read>> {
    let mut reads = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let place = || format!("line {number}: {line:.200}");
        let record: Value = serde_json::from_str(line).with_context(place)?;
        if is_read(&record) {
            reads.push(Line::deserialize(record).with_context(place)?.into());
        }
    }
    Ok(reads)
}

impl From<Line> for Read {
    fn from(line: Line) -> Self {
        Self {
            pid: line.pid,
            tid: line.tid,
            comm: line.comm,
            device: line.device,
            flags: line.flags,
            error: line.error,
            values: match line.result {
                Slots::Values(values) => values,
                Slots::Counters(counters) => counters.iter().map(|c| c.value).collect(),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WHO: &str = r#""pid":1,"tid":2,"comm":"a","device":"d","flags":1,"error":null"#;

    #[test]
    fn both_forms_give_the_same_read_with_all_64_bits() {
        let value = u64::MAX - 1;
        let reader = format!(
            r#"{{"step":"read",{WHO},"before_ns":1,"values":[{value}]}}
               {{"step":"spin","count":5}}"#
        );
        let recording = format!(
            r#"{{"type":"start","schema":1}}
               {{"type":"read","probe":"uverbs",{WHO},"counters":[{{"name":"0","value":{value}}}]}}
               {{"type":"read","probe":"perf"}}
               {{"type":"end","events":2}}"#
        );
        let reads = parse_reader(&reader).unwrap();
        assert_eq!(reads, parse_recording(&recording).unwrap());
        assert_eq!(reads[0].values, [value]);
    }

    #[test]
    fn a_cut_or_incomplete_line_is_an_error() {
        assert!(parse_reader(r#"{"step":"read","pid""#).is_err());
        assert!(parse_recording(&format!(r#"{{"type":"read","probe":"uverbs",{WHO}}}"#)).is_err());
    }
}
