//! `kcompat report`.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use kcompat_report::View as _;
use kcompat_trace::{summary::Summary, view::summary::csv::Rows};

use crate::{
    args::{Format, Report},
    console,
    output::{self, AtomicFile},
    progress::Progress,
    status::Status,
};

/// A CSV output, which is written while the recordings are read.
struct CsvOutput<'a> {
    name: String,
    rows: Rows<Box<dyn Write + 'a>>,
}

pub fn run(args: &Report) -> Result<Status> {
    let mut summary = Summary::default();
    let mut inputs = Vec::new();
    for path in &args.files {
        match recordings_at(path) {
            Ok(found) => inputs.extend(found),
            Err(error) => summary.errors.push(format!("{}: {error}", path.display())),
        }
    }
    output::refuse_to_overwrite(&args.output, &inputs)?;
    let csv: Vec<_> = (args.output.targets())
        .filter_map(|(format, path)| (format == Format::Csv).then_some(path))
        .collect();
    let mut files = Vec::new();
    for &path in csv.iter().flatten() {
        files.push((
            path,
            AtomicFile::create(path).with_context(|| cannot_write(path))?,
        ));
    }
    let mut csv_outputs = Vec::new();
    for (path, file) in &mut files {
        csv_outputs.push(CsvOutput::new(path.display().to_string(), file)?);
    }
    if csv.contains(&None) {
        csv_outputs.push(CsvOutput::new(
            "to standard output".to_owned(),
            io::stdout(),
        )?);
    }
    let sizes = inputs.iter().filter_map(|path| fs::metadata(path).ok());
    let progress = Progress::of_bytes("reading", sizes.map(|file| file.len()).sum());
    for path in &inputs {
        let name = path.display().to_string();
        match open(path) {
            Ok(input) => summary.add(&name, progress.bar().wrap_read(input), |host, line| {
                write_csv(&mut csv_outputs, |rows| rows.add(host, line))
            })?,
            // A running trace deletes its oldest recordings.
            Err(error) if error.kind() == ErrorKind::NotFound && !args.files.contains(path) => {}
            Err(error) => summary.errors.push(format!("{name}: {error}")),
        }
    }
    drop(progress);
    write_csv(&mut csv_outputs, Rows::flush)?;
    drop(csv_outputs);
    let has_result = !summary.recordings.is_empty();
    if !has_result && summary.errors.is_empty() {
        summary
            .errors
            .push("the input has no whole record".to_owned());
    }
    for (path, file) in files.into_iter().filter(|_| has_result) {
        file.commit().with_context(|| cannot_write(path))?;
    }
    summary
        .warnings()
        .iter()
        .for_each(|warning| console::warning(warning));
    summary
        .errors
        .iter()
        .for_each(|error| console::error(error));
    let render = |format| summary.render(format);
    let delivered = output::deliver(&args.output, has_result, &summary.errors, render);
    Ok(if summary.has_blind_spot() {
        delivered.max(Status::Unknown)
    } else {
        delivered
    })
}

/// Returns `path` or, if it is a folder, the recordings in it, in the order of their names.
fn recordings_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        let file = entry?.path();
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        // A trace that began on a full disk leaves an empty file.
        if name.contains(".jsonl")
            && fs::metadata(&file).is_ok_and(|file| file.is_file() && file.len() > 0)
        {
            files.push(file);
        }
    }
    if files.is_empty() {
        return Err(io::Error::other(
            "the folder has no recording, named *.jsonl or *.jsonl.*",
        ));
    }
    files.sort();
    Ok(files)
}

fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    })
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

impl<'a> CsvOutput<'a> {
    fn new(name: String, output: impl Write + 'a) -> io::Result<Self> {
        let rows = Rows::new(Box::new(output) as Box<dyn Write>)?;
        Ok(Self { name, rows })
    }
}

/// A closed pipe, as in `| head`, is not an error.
fn write_csv<'a>(
    csv_outputs: &mut Vec<CsvOutput<'a>>,
    act: impl Fn(&mut Rows<Box<dyn Write + 'a>>) -> io::Result<()>,
) -> Result<()> {
    let mut result = Ok(());
    csv_outputs.retain_mut(|CsvOutput { name, rows }| match act(rows) {
        Ok(()) => true,
        Err(error) if error.kind() == ErrorKind::BrokenPipe => false,
        Err(error) => {
            result = Err(error).with_context(|| format!("cannot write {name}"));
            false
        }
    });
    result
}
