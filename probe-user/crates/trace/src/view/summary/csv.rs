//! A row for each value and its reader, written as the recordings are read.

use std::{borrow::Cow, io};

use kcompat_report::escape_controls;

use crate::summary::Line;

const HEADER: [&str; 17] = [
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
];

pub struct Rows<W: io::Write>(csv::Writer<W>);

/// A spreadsheet would run a cell that begins like a formula.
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
    pub fn new(output: W) -> io::Result<Self> {
        let mut writer = csv::WriterBuilder::new()
            .has_headers(false)
            .buffer_capacity(1 << 16)
            .from_writer(output);
        writer.write_record(HEADER).map_err(as_io)?;
        Ok(Self(writer))
    }

    /// A reset has a row for each counter that it cleared, and a call with neither has one row.
    pub fn add(&mut self, host: &str, line: &Line<'_>) -> io::Result<()> {
        let owner = line.owner();
        let who = (
            line.time_ns,
            text(Some(host)),
            text(Some(&line.kind)),
            text(Some(&line.probe)),
            text(line.via.as_deref()),
            line.pid,
            text(line.comm.as_deref()),
        );
        let what = (
            line.source_lid,
            text(line.device.as_deref()),
            text(Some(&owner)),
            text(line.attribute.as_deref()),
            line.duration_ns,
            text(line.error.as_deref()),
        );
        let mut values: Vec<_> = match &*line.kind {
            "reset" => line
                .cleared
                .iter()
                .flatten()
                .map(|name| (text(Some(name)), None, None, None))
                .collect(),
            _ => line
                .counters
                .iter()
                .map(|one| {
                    (
                        text(Some(&one.name)),
                        Some(one.value),
                        one.scaled,
                        Some(one.saturated),
                    )
                })
                .collect(),
        };
        values.resize_with(values.len().max(1), Default::default);
        values
            .into_iter()
            .try_for_each(|value| self.0.serialize((&who, &what, value)).map_err(as_io))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
