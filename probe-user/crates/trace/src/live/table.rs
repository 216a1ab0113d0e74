//! Records as the lines of a live table, or of a recording.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use kcompat_report::{Finding, escape_controls, words::count};
use serde::Serialize;

use crate::{
    plan::{Hook, ReadPath},
    runtime::{Counter, End, Read, Record, Skip, Start},
};

const HEADER: [&str; 7] = [
    "TIME (UTC)",
    "PROBE",
    "PID",
    "COMM",
    "DEVICE",
    "DURATION",
    "VALUES",
];

/// How many values a row shows. A recording has them all.
const SHOWN_VALUES: usize = 4;

/// Replaces `line` with a record as one line of a recording.
pub fn json_line(record: &Record, line: &mut Vec<u8>) -> Result<()> {
    line.clear();
    serde_json::to_writer(&mut *line, record)?;
    line.push(b'\n');
    Ok(())
}

/// A record as one line of the table; the start of a trace is its header.
pub fn table_line(record: &Record) -> Option<String> {
    match record {
        Record::Start(_) => Some(row(HEADER)),
        Record::Read(read) | Record::Reset(read) => Some(read_row(read)),
        Record::Lost(lost) => Some(format!(
            "{} {:15} lost {}: {}\n",
            time_of_day(lost.time_ns),
            lost.probe.name(),
            count(lost.count, "read"),
            word(lost.cause),
        )),
        _ => None,
    }
}

/// What the person who runs the trace should be told of a record that is no read.
pub fn notes(record: &Record) -> Vec<String> {
    let skipped = |skip: &Skip| {
        let reasons: Vec<_> = skip.findings.iter().map(Finding::to_string).collect();
        format!("skipping {}: {}", skip.probe.name(), reasons.join("\n"))
    };
    let changed = |probe: ReadPath, verb: &str, hooks: &[Hook]| {
        format!("{}: {verb} {}", probe.name(), count(hooks.len(), "hook"))
    };
    let (mut notes, warnings) = match record {
        Record::Start(start) => (
            start.skipped.iter().map(skipped).collect(),
            &start.warnings[..],
        ),
        Record::Attach(new) => (
            vec![changed(new.probe, "attached", &new.hooks)],
            &new.warnings[..],
        ),
        Record::Detach(old) => (
            vec![changed(
                old.probe,
                "a module has gone; detached",
                &old.hooks,
            )],
            &[][..],
        ),
        Record::Skip(skip) => (vec![skipped(skip)], &[][..]),
        _ => return Vec::new(),
    };
    notes.extend(warnings.iter().map(Finding::to_string));
    notes
}

/// The line that says that every hook is attached.
pub fn announcement(start: &Start) -> String {
    let mut probes: Vec<_> = start.hooks.iter().map(|hook| hook.probe.name()).collect();
    probes.dedup();
    if probes.is_empty() {
        return "tracing nothing until a module loads".to_owned();
    }
    let hooks = count(start.hooks.len(), "hook");
    format!("tracing {} with {hooks}", probes.join(", "))
}

/// What a trace came to, in a few words.
pub fn summary(end: &End) -> String {
    format!("{} recorded, {} lost", count(end.events, "read"), end.lost)
}

/// The columns are fixed, because rows are printed before the widest is known.
fn row([time, probe, pid, comm, device, duration, values]: [&str; 7]) -> String {
    let [comm, device, values] = [comm, device, values].map(escape_controls);
    format!("{time:15} {probe:15} {pid:>7} {comm:15} {device:10} {duration:>9}  {values}\n")
}

fn read_row(read: &Read) -> String {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
    let via = read.via.map(|via| format!("/{}", word(via)));
    let port = read.port.map(|port| format!("/{port}")).unwrap_or_default();
    let asker = read.source_lid.map(|lid| format!("LID {lid}"));
    let duration = read.duration_ns.map(Duration::from_nanos);
    row([
        &time_of_day(read.time_ns),
        &format!("{}{}", read.probe.name(), via.unwrap_or_default()),
        &or_dash(read.pid.map(|pid| pid.to_string())),
        &or_dash(read.comm.clone().or(asker)),
        &or_dash(read.device.as_ref().map(|name| format!("{name}{port}"))),
        &or_dash(duration.map(|time| format!("{time:.1?}").replace('µ', "u"))),
        &format!("{}{}", values(read), remarks(read)),
    ])
}

fn values(read: &Read) -> String {
    let shown = |counter: &Counter| {
        let mark = if counter.saturated { "(saturated)" } else { "" };
        match (read.probe, counter.slot) {
            (ReadPath::Uverbs, None) => counter.value.to_string(),
            _ => format!("{}={}{mark}", counter.name, counter.value),
        }
    };
    let join_limited = |items: Vec<String>, all: usize| match all {
        0 => "none".to_owned(),
        1..=SHOWN_VALUES => items.join(" "),
        _ => format!("{} ... ({all} in all)", items.join(" ")),
    };
    match (&read.error, &read.selected) {
        (Some(error), Some(_)) => format!("RESET failed: {error}"),
        (Some(error), None) => format!("failed: {error}"),
        (None, Some(names)) => {
            let first = names.iter().take(SHOWN_VALUES).map(ToString::to_string);
            format!("RESET {}", join_limited(first.collect(), names.len()))
        }
        (None, None) => {
            let first = read.counters.iter().take(SHOWN_VALUES).map(shown);
            join_limited(first.collect(), read.counters.len())
        }
    }
}

fn remarks(read: &Read) -> String {
    let flags = read.flags.filter(|&flags| flags != 0);
    let remarks = [
        flags.map(|flags| format!("flags {flags:#x}")),
        (read.cached == Some(Some(true))).then(|| "cached".to_owned()),
        read.counter_id.map(|id| format!("counter {id}")),
        read.target_lid.map(|lid| format!("of LID {lid}")),
        (read.unavailable.first()).map(|name| format!("{name} is unavailable")),
    ];
    let remarks = remarks.into_iter().flatten();
    remarks.map(|remark| format!(" [{remark}]")).collect()
}

/// The word that a recording has for a value.
pub(super) fn word(value: impl Serialize) -> String {
    let value = serde_json::to_value(value).unwrap_or_default();
    value.as_str().unwrap_or_default().to_owned()
}

fn time_of_day(unix_ns: u64) -> String {
    let stamp =
        humantime::format_rfc3339_micros(SystemTime::UNIX_EPOCH + Duration::from_nanos(unix_ns))
            .to_string();
    stamp
        .split(['T', 'Z'])
        .nth(1)
        .unwrap_or_default()
        .to_owned()
}
