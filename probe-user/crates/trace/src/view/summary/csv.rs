//! Recordings as CSV, with a row for each value and its reader, written as they are read.

use std::{borrow::Cow, io};

use kcompat_report::escape_controls;

use crate::recording::{Process, Record};

const HEADER: [&str; 25] = [
    "time_ns",
    "host",
    "type",
    "probe",
    "via",
    "pid",
    "comm",
    "source_lid",
    "device",
    "owner",
    "attribute",
    "duration_ns",
    "error",
    "counter",
    "value",
    "scaled",
    "saturated",
    "event_id",
    "cpu",
    "uid",
    "ppid",
    "parent_comm",
    "cgroup",
    "workload",
    "command",
];

/// A CSV file that is being written.
pub struct Rows<W: io::Write>(csv::Writer<W>);

/// Returns `name` escaped, and quoted with `'` if a spreadsheet would run it as a formula.
fn text(name: Option<&str>) -> Cow<'_, str> {
    let name = escape_controls(name.unwrap_or_default());
    if name.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{name}").into()
    } else {
        name
    }
}

fn as_io(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

impl<W: io::Write> Rows<W> {
    /// Writes the header.
    pub fn new(output: W) -> io::Result<Self> {
        let mut writer = csv::WriterBuilder::new()
            .has_headers(false)
            .buffer_capacity(1 << 16)
            .from_writer(output);
        writer.write_record(HEADER).map_err(as_io)?;
        Ok(Self(writer))
    }

    /// Writes a row for each counter that the call read or cleared, or one row if there is none.
    pub fn add(&mut self, host: &str, record: &Record<'_>) -> io::Result<()> {
        let Some(call) = record.call() else {
            return Ok(());
        };
        let owner = call.owner();
        let caller = (
            call.time_ns,
            text(Some(host)),
            text(Some(record.kind())),
            text(Some(&call.probe)),
            text(call.via.as_deref()),
            call.pid,
            text(call.comm.as_deref()),
        );
        let details = (
            call.source_lid,
            text(call.device.as_deref()),
            text(Some(&owner)),
            text(call.attribute.as_deref()),
            call.duration_ns,
            text(call.error.as_deref()),
        );
        let process = call.process.as_deref();
        let [workload, command] =
            [Process::workload, Process::command].map(|part| process.map(part));
        let process = (
            process.and_then(|process| process.uid),
            process.and_then(|process| process.ppid),
            text(process.and_then(|process| process.parent_comm.as_deref())),
            text(process.and_then(|process| process.cgroup.as_deref())),
            text(workload.as_deref()),
            text(command.as_deref()),
        );
        let without_value = |name| (text(Some(name)), None, None, None, None, None);
        let mut values: Vec<_> = match record {
            Record::Reset(_) => call
                .cleared
                .iter()
                .flatten()
                .map(|name| without_value(name))
                .collect(),
            _ => (call.counters.iter())
                .map(|counter| {
                    (
                        text(Some(&counter.name)),
                        Some(counter.value),
                        counter.scaled.flatten(),
                        Some(counter.saturated),
                        counter.event_id,
                        counter.cpu,
                    )
                })
                .chain(call.unavailable.iter().map(|name| without_value(name)))
                .collect(),
        };
        values.resize_with(values.len().max(1), Default::default);
        values.into_iter().try_for_each(|value| {
            self.0
                .serialize((&caller, &details, value, &process))
                .map_err(as_io)
        })
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
