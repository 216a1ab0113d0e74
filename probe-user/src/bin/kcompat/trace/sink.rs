//! Where a trace's records go.

use std::{
    collections::BTreeSet,
    io::{self, BufWriter, ErrorKind, Write},
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use kcompat_trace::{
    live::{
        metrics::{Exposition, Metrics},
        table,
    },
    rdma_devices,
    recording::{Encoder, End, Filter, Record, Start},
};

use super::recording::{self, Writer};
use crate::{
    args::{Trace, TraceFormat},
    console,
};

/// How often the metrics are searched for series to remove.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);

/// The recording, standard output, the log and the metrics.
pub struct Sink {
    recording: Option<Writer>,
    stdout: Option<Printer>,
    metrics: Option<Metrics>,
    last_expiry: Instant,
    logs_resets: bool,
    filter: Filter,
    /// The read paths that have had a gap.
    gaps: BTreeSet<String>,
    /// Whether the filter names something that the host did not have at the start.
    has_unmatched_filter: bool,
    has_calls: bool,
}

/// Returns the format of standard output, or `None` if nothing is printed.
pub fn printed_format(args: &Trace) -> Option<TraceFormat> {
    match &args.output {
        Some(path) if path == Path::new("-") => Some(TraceFormat::Jsonl),
        None if args.metrics.is_none() => Some(args.format.unwrap_or(TraceFormat::Text)),
        _ => args.format,
    }
}

impl Sink {
    pub fn open(args: &Trace, start: &Start<'static>) -> Result<Self> {
        let metrics = args.metrics.is_some().then(Metrics::new).transpose()?;
        Ok(Self {
            recording: recording::open(args, start)?,
            stdout: printed_format(args).map(Printer::new),
            metrics: metrics.map(|metrics| metrics.serve_private_values(args.metrics_perf_values)),
            last_expiry: Instant::now(),
            logs_resets: args.log_resets,
            filter: start.filter.clone(),
            gaps: start.gaps().map(|skip| skip.probe.clone()).collect(),
            has_unmatched_filter: !start.unmatched.is_empty(),
            has_calls: false,
        })
    }

    /// Whether every output has been closed.
    pub fn is_closed(&self) -> bool {
        self.recording.is_none() && self.stdout.is_none() && self.metrics.is_none()
    }

    pub fn exposition(&self) -> Option<Exposition> {
        self.metrics.as_ref().map(Metrics::exposition)
    }

    /// Whether a filter is in use, and no call has passed it.
    pub fn is_filtered_to_nothing(&self) -> bool {
        self.filter.selects_calls() && !self.has_calls
    }

    /// Returns the reasons why calls may be missing without being counted as lost.
    pub fn blind_spots(&self) -> Vec<String> {
        let gaps = self.gaps.iter();
        let gaps =
            gaps.map(|name| format!("calls of {name} were not traced; see `kcompat doctor`"));
        let filter = (self.has_unmatched_filter && !self.has_calls)
            .then(|| format!("{} may match nothing on this host", self.filter));
        gaps.chain(filter).collect()
    }

    pub fn write(&mut self, mut record: Record<'static>) -> Result<()> {
        self.log(&record);
        if let Some(metrics) = &mut self.metrics {
            metrics.add(&record);
        }
        if let Some(call) = record.call() {
            self.has_calls = true;
            if !self.filter.keeps(call) {
                return Ok(());
            }
        }
        self.on_stdout(|printer| printer.print(&mut record))?;
        if let Some(recording) = &mut self.recording {
            recording.push(record);
        }
        Ok(())
    }

    fn log(&mut self, record: &Record<'_>) {
        table::notes(record)
            .iter()
            .for_each(|note| console::note(note));
        table::warnings(record)
            .iter()
            .for_each(|warning| console::warning(warning));
        match record {
            Record::Skip(skip) if skip.is_gap() => _ = self.gaps.insert(skip.probe.clone()),
            Record::Reset(reset) if self.logs_resets => console::status(&table::reset_line(reset)),
            _ => {}
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        if let Some(recording) = &mut self.recording {
            let losses = recording.flush()?;
            if let Some(metrics) = &mut self.metrics {
                metrics.set_recording_failed(recording.is_failing());
                losses.iter().for_each(|lost| metrics.add(lost));
            }
        }
        if let Some(metrics) = &mut self.metrics
            && self.last_expiry.elapsed() >= EXPIRY_INTERVAL
        {
            self.last_expiry = Instant::now();
            metrics.expire(self.last_expiry, &rdma_devices());
        }
        self.on_stdout(|printer| printer.output.flush())
    }

    /// Writes what is left. Returns the totals, in which calls that were not written count as lost.
    pub fn close(&mut self, mut end: End) -> Result<End> {
        self.flush()?;
        let unwritten = self.recording.take().map_or(Ok(0), Writer::close)?;
        end.events -= unwritten;
        end.lost += unwritten;
        Ok(end)
    }

    fn on_stdout(&mut self, act: impl FnOnce(&mut Printer) -> io::Result<()>) -> Result<()> {
        match self.stdout.as_mut().map(act) {
            Some(Err(error)) if error.kind() == ErrorKind::BrokenPipe => self.stdout = None,
            Some(Err(error)) => return Err(error).context("cannot write to standard output"),
            _ => {}
        }
        Ok(())
    }
}

/// Standard output. Each record is buffered in one call, so every write ends at a line break.
struct Printer {
    format: TraceFormat,
    output: BufWriter<io::Stdout>,
    encoder: Encoder,
    /// A buffer that is reused for each record.
    lines: Vec<u8>,
}

impl Printer {
    fn new(format: TraceFormat) -> Self {
        Self {
            format,
            output: BufWriter::new(io::stdout()),
            encoder: Encoder::default(),
            lines: Vec::new(),
        }
    }

    fn print(&mut self, record: &mut Record<'_>) -> io::Result<()> {
        self.lines.clear();
        match self.format {
            TraceFormat::Jsonl => self.encoder.encode(record, &mut self.lines)?,
            TraceFormat::Text => {
                self.lines = table::table_line(record).unwrap_or_default().into_bytes()
            }
        }
        self.output.write_all(&self.lines)
    }
}
