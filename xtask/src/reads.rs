//! Compares a recording with the reader programs' own output.
//!
//! Each line of a reader has the fields that the matching record must have. This module shares no
//! code with kcompat, so that a bug there cannot cancel out here.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The number of values, and of differing calls, that a message shows.
const SHOWN_VALUES: usize = 2;
const SHOWN_DIFFERENCES: usize = 10;
/// Each list in a reader's line, with the field of a recorded counter that it corresponds to.
const LISTS: [(&str, &str); 4] = [
    ("values", "value"),
    ("names", "name"),
    ("ids", "id"),
    ("losts", "lost"),
];
/// The tolerance for recorded times. The tracer reads the wall clock only once.
const CLOCK_SLACK_NS: u64 = 2_000_000;

/// Parses `text` as JSON Lines.
pub fn parse(text: &str) -> Result<Vec<Value>> {
    let parse = |(number, line)| {
        serde_json::from_str(line).with_context(|| format!("line {number}: {line:.200}"))
    };
    (1..).zip(text.lines()).map(parse).collect()
}

/// Returns the calls in a reader's output, without the summaries of `spin` steps.
pub fn parse_reader(output: &str) -> Result<Vec<Value>> {
    let mut lines = parse(output).context("cannot read the reader's output")?;
    lines.retain(|line| line["step"] != "spin");
    Ok(lines)
}

/// Returns the reads and resets in a recording.
pub fn parse_recording(recording: &str) -> Result<Vec<Value>> {
    let mut lines = parse(recording).context("cannot read the recording")?;
    lines.retain(|line| line["type"] == "read" || line["type"] == "reset");
    Ok(lines)
}

/// A thread's nth call, as reported by the reader and as recorded. A side that lacks it is `None`.
#[derive(Clone, Copy, Debug)]
pub struct Pair<'a> {
    /// The reader's line.
    pub reader: Option<&'a Value>,
    /// The recording's line.
    pub recorded: Option<&'a Value>,
}

impl Pair<'_> {
    /// Describes the first difference between the two sides, if there is one.
    pub fn difference(&self) -> Option<String> {
        let Some((reader, recorded)) = self.reader.zip(self.recorded) else {
            return Some("one side has no such call".to_owned());
        };
        let number = |field: &str| recorded[field].as_u64().unwrap_or(0);
        let (began, ended) = (number("time_ns"), number("time_ns") + number("duration_ns"));
        let mut fields = reader.as_object().into_iter().flatten();
        fields.find_map(|(field, expected)| {
            let time = expected.as_u64().unwrap_or(0);
            let agrees = match (field.as_str(), LISTS.iter().find(|list| list.0 == field)) {
                (_, Some((_, counter_field))) => {
                    expected.as_array() == Some(&column(recorded, counter_field))
                }
                ("step", _) => true,
                ("before_ns", _) => time <= began + CLOCK_SLACK_NS,
                ("after_ns", _) => ended <= time + CLOCK_SLACK_NS,
                _ => recorded.get(field) == Some(expected),
            };
            (!agrees).then(|| format!("they differ in {field}"))
        })
    }
}

/// Returns `field` of each of a record's counters.
pub fn column(record: &Value, field: &str) -> Vec<Value> {
    let counters = record["counters"].as_array().into_iter().flatten();
    counters.map(|counter| counter[field].clone()).collect()
}

/// Pairs each thread's calls in order. The order between threads is ignored.
pub fn pair<'a>(reader: &'a [Value], recorded: &'a [Value]) -> Vec<Pair<'a>> {
    let mut threads = BTreeMap::<_, [Vec<_>; 2]>::new();
    for (side, calls) in [reader, recorded].into_iter().enumerate() {
        for call in calls {
            threads.entry(call["tid"].as_u64()).or_default()[side].push(call);
        }
    }
    let mut pairs = Vec::new();
    for [reader, recorded] in threads.into_values() {
        pairs.extend((0..reader.len().max(recorded.len())).map(|call| Pair {
            reader: reader.get(call).copied(),
            recorded: recorded.get(call).copied(),
        }));
    }
    pairs
}

/// Fails unless the recording has exactly the reader's calls, equal in every field.
///
/// It also fails if the reader made no call, as two empty lists prove nothing.
pub fn compare(reader: &[Value], recorded: &[Value]) -> Result<()> {
    ensure!(!reader.is_empty(), "the reader reported no call");
    let pairs = pair(reader, recorded);
    let explain = |pair: &Pair<'_>| {
        let difference = pair.difference()?;
        let [expected, actual] =
            [pair.reader, pair.recorded].map(|side| side.map(Value::to_string));
        let [expected, actual] = [expected, actual].map(Option::unwrap_or_default);
        Some(format!(
            "{difference}\n  reader:   {expected:.700}\n  recorded: {actual:.700}\n"
        ))
    };
    let differences: Vec<_> = pairs.iter().filter_map(explain).collect();
    ensure!(
        differences.is_empty(),
        "the recording differs from the reader in {} of {} calls:\n{}",
        differences.len(),
        pairs.len(),
        differences[..differences.len().min(SHOWN_DIFFERENCES)].concat()
    );
    Ok(())
}

/// Summarises a call from either side: its device, flags, result and first few values.
pub fn summary(call: &Value) -> String {
    let values = (call["values"].as_array().cloned()).unwrap_or_else(|| column(call, "value"));
    let device = call["device"].as_str().unwrap_or("?");
    let result = call["error"].as_str().unwrap_or("ok");
    let mut text = format!("{device} flags={} {result}", call["flags"]);
    for value in values.iter().take(SHOWN_VALUES) {
        text += &format!(" {value}");
    }
    if values.len() > SHOWN_VALUES {
        text += &format!(" and {} more", values.len() - SHOWN_VALUES);
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reader_line(tid: u32, value: u64) -> Value {
        json!({"step": "read", "tid": tid, "error": null, "values": [1, value],
               "before_ns": 10_000_000, "after_ns": 20_000_000})
    }

    fn recorded_line(tid: u32, value: u64) -> Value {
        json!({"tid": tid, "error": null, "counters": [{"value": 1}, {"value": value}],
               "time_ns": 11_000_000, "duration_ns": 5_000_000})
    }

    #[test]
    fn order_matters_only_within_a_thread() {
        let reader = [reader_line(7, 1), reader_line(7, 2), reader_line(8, 3)];
        compare(
            &reader,
            &[
                recorded_line(8, 3),
                recorded_line(7, 1),
                recorded_line(7, 2),
            ],
        )
        .unwrap();
        assert!(
            compare(
                &reader,
                &[
                    recorded_line(7, 2),
                    recorded_line(7, 1),
                    recorded_line(8, 3)
                ]
            )
            .is_err()
        );
    }

    #[test]
    fn a_difference_in_any_field_fails() {
        for (field, wrong) in [
            ("tid", json!(8)),
            ("error", json!("EIO")),
            ("time_ns", json!(1)),
            ("duration_ns", json!(50_000_000)),
            ("counters", json!([{"value": 1}])),
            ("counters", json!([{"value": 1}, {"value": u64::MAX - 1}])),
        ] {
            let mut recorded = recorded_line(7, u64::MAX);
            recorded[field] = wrong;
            assert!(
                compare(&[reader_line(7, u64::MAX)], &[recorded]).is_err(),
                "{field}"
            );
        }
    }

    #[test]
    fn missing_or_extra_calls_and_empty_input_fail() {
        assert!(
            compare(
                &[reader_line(7, 1), reader_line(7, 1)],
                &[recorded_line(7, 1)]
            )
            .is_err()
        );
        assert!(
            compare(
                &[reader_line(7, 1)],
                &[recorded_line(7, 1), recorded_line(7, 1)]
            )
            .is_err()
        );
        assert!(compare(&[], &[]).is_err());
    }
}
