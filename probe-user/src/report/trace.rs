//! Records as the lines of a live table, or of a recording.

use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::text::{clean, count};
use crate::trace::{End, Read, Record};

/// How many values a row shows. A recording has them all.
const SHOWN_VALUES: usize = 8;

/// A record as one line of a recording.
pub fn json_line(record: &Record) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(record)?;
    line.push(b'\n');
    Ok(line)
}

/// A record as one line of the table; the start of a trace is its header.
pub fn table_line(record: &Record) -> Result<Option<String>> {
    Ok(match record {
        Record::Start(_) => Some(row([
            "TIME (UTC)",
            "PROBE",
            "PID",
            "COMM",
            "DEVICE",
            "FLAGS",
            "DURATION",
            "VALUES",
        ])),
        Record::Read(read) => Some(read_row(read)),
        Record::Lost(lost) => {
            let cause = serde_json::to_value(lost.cause)?;
            let cause = cause.as_str().unwrap_or_default();
            Some(format!(
                "{} lost {}: {cause}\n",
                time_of_day(lost.time_ns),
                count(lost.count, "read")
            ))
        }
        Record::End(_) => None,
    })
}

/// What a trace came to, in a few words.
pub fn summary(end: &End) -> String {
    format!("{} recorded, {} lost", count(end.events, "read"), end.lost)
}

/// The columns are fixed, because rows are printed before the widest is known.
fn row([time, probe, pid, comm, device, flags, duration, values]: [&str; 8]) -> String {
    let (comm, device) = (clean(comm), clean(device));
    format!(
        "{time:15} {probe:7} {pid:>7} {comm:15} {device:10} {flags:>5} {duration:>9}  {values}\n"
    )
}

fn read_row(read: &Read) -> String {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
    row([
        &time_of_day(read.time_ns),
        read.probe.name(),
        &or_dash(read.pid.map(|pid| pid.to_string())),
        &or_dash(read.comm.clone()),
        &or_dash(read.device.clone()),
        &or_dash(read.flags.map(|flags| format!("{flags:#x}"))),
        &format!("{:.1?}", Duration::from_nanos(read.duration_ns)).replace('µ', "u"),
        &values(read),
    ])
}

fn values(read: &Read) -> String {
    let shown: Vec<_> = read
        .counters
        .iter()
        .take(SHOWN_VALUES)
        .map(|counter| counter.value.to_string())
        .collect();
    match (&read.error, read.counters.len()) {
        (Some(error), _) => format!("failed: {error}"),
        (None, 0) => "none".to_owned(),
        (None, all) if all > SHOWN_VALUES => format!("{} ... ({all} in all)", shown.join(" ")),
        (None, _) => shown.join(" "),
    }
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
