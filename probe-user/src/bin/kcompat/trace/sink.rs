//! Where a trace's records go.

use std::{
    fs::{self, File},
    io::{self, BufWriter, ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use kcompat_trace::{
    live::{
        metrics::{Exposition, Metrics},
        table,
    },
    recording::Record,
};

use crate::{
    args::{Trace, TraceFormat},
    console,
    output::{Protected, ensure_replaceable},
};

/// The recording, standard output and the metrics.
///
/// Each line is buffered in one call, so every write ends at a line break, and a process
/// that is killed leaves whole lines.
pub struct Sink {
    recording: Option<(PathBuf, BufWriter<File>)>,
    stdout: Option<(TraceFormat, BufWriter<io::Stdout>)>,
    metrics: Option<Metrics>,
    /// A buffer that is reused for each record.
    line: Vec<u8>,
}

/// Returns the format of standard output, or `None` if nothing is printed.
pub fn printed_format(args: &Trace) -> Option<TraceFormat> {
    match &args.output {
        Some(path) if path == Path::new("-") => Some(TraceFormat::Jsonl),
        None if args.metrics.is_none() => Some(args.format.unwrap_or(TraceFormat::Text)),
        _ => args.format,
    }
}

fn recording_path(args: &Trace) -> Option<&Path> {
    args.output.as_deref().filter(|&path| path != "-")
}

/// Fails if the recording would overwrite a non-empty regular file without `--force`, or
/// with it a kernel, an object, a lock or a config.
pub fn ensure_file_is_free(args: &Trace) -> Result<()> {
    let Some(path) = recording_path(args) else {
        return Ok(());
    };
    let holds_data = fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0);
    ensure!(
        args.force || !holds_data,
        "{} exists; choose another file, or overwrite it with --force",
        path.display()
    );
    ensure_replaceable(path, &[], Some(Protected::Recording))
}

impl Sink {
    pub fn open(args: &Trace) -> Result<Self> {
        ensure_file_is_free(args)?;
        let create = |path: &Path| {
            let file = File::create(path).with_context(|| cannot_write(path))?;
            anyhow::Ok((path.to_owned(), BufWriter::with_capacity(1 << 16, file)))
        };
        Ok(Self {
            recording: recording_path(args).map(create).transpose()?,
            stdout: printed_format(args).map(|format| (format, BufWriter::new(io::stdout()))),
            line: Vec::new(),
            metrics: args.metrics.is_some().then(Metrics::new).transpose()?,
        })
    }

    /// Whether every output has been closed.
    pub fn is_closed(&self) -> bool {
        self.recording.is_none() && self.stdout.is_none() && self.metrics.is_none()
    }

    pub fn exposition(&self) -> Option<Exposition> {
        self.metrics.as_ref().map(Metrics::exposition)
    }

    pub fn write(&mut self, record: &Record<'_>) -> Result<()> {
        for note in table::notes(record) {
            console::note(&note);
        }
        if let Some(metrics) = &mut self.metrics {
            metrics.add(record);
        }
        let (mut line, printed) = (
            std::mem::take(&mut self.line),
            self.stdout.as_ref().map(|(format, _)| *format),
        );
        if self.recording.is_some() || printed == Some(TraceFormat::Jsonl) {
            record.write_line(&mut line)?;
        }
        if let Some((path, file)) = &mut self.recording {
            file.write_all(&line).with_context(|| cannot_write(path))?;
        }
        if printed == Some(TraceFormat::Text) {
            line = table::table_line(record).unwrap_or_default().into_bytes();
        }
        let written = self.on_stdout(|stdout| stdout.write_all(&line));
        self.line = line;
        written
    }

    pub fn flush(&mut self) -> Result<()> {
        if let Some((path, file)) = &mut self.recording {
            file.flush().with_context(|| cannot_write(path))?;
        }
        self.on_stdout(Write::flush)
    }

    fn on_stdout(
        &mut self,
        act: impl FnOnce(&mut BufWriter<io::Stdout>) -> io::Result<()>,
    ) -> Result<()> {
        match self.stdout.as_mut().map(|(_, stdout)| act(stdout)) {
            Some(Err(error)) if error.kind() == ErrorKind::BrokenPipe => self.stdout = None,
            Some(Err(error)) => return Err(error).context("cannot write to standard output"),
            _ => {}
        }
        Ok(())
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the recording {}", path.display())
}
