//! `kcompat report`.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read, Write},
    path::Path,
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
    output::refuse_to_overwrite(&args.output, &args.files)?;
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
    let sizes = args.files.iter().filter_map(|path| fs::metadata(path).ok());
    let (mut summary, progress) = (
        Summary::default(),
        Progress::of_bytes("reading", sizes.map(|file| file.len()).sum()),
    );
    for path in &args.files {
        let name = path.display().to_string();
        match open(path) {
            Ok(input) => summary.add(&name, progress.bar().wrap_read(input), |host, line| {
                write_csv(&mut csv_outputs, |rows| rows.add(host, line))
            })?,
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
    Ok(output::deliver(
        &args.output,
        has_result,
        &summary.errors,
        |format| summary.render(format),
    ))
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
