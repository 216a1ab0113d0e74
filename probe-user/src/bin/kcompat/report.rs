//! `kcompat report`.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read, Write},
    path::Path,
};

use anyhow::{Context as _, Result};
use kcompat::{
    report::summary::{self, csv::Rows},
    summary::Summary,
};

use crate::{
    args::{Format, Report},
    console, output,
    progress::Progress,
    status::Status,
};

/// CSV that is being written, and where to.
type Sheet = (String, Rows<Box<dyn Write>>);

pub fn run(args: &Report) -> Result<Status> {
    output::refuse_to_overwrite(&args.output, &args.files)?;
    let sheets = args
        .output
        .targets()
        .filter(|&(format, _)| format == Format::Csv);
    let mut sheets = sheets
        .map(|(_, path)| open_sheet(path))
        .collect::<Result<Vec<_>>>()?;
    let sizes = args.files.iter().filter_map(|path| fs::metadata(path).ok());
    let (mut summary, progress) = (
        Summary::default(),
        Progress::of_bytes("reading", sizes.map(|file| file.len()).sum()),
    );
    for path in &args.files {
        let name = path.display().to_string();
        match open(path) {
            Ok(input) => summary.add(&name, progress.bar().wrap_read(input), |host, line| {
                on_sheets(&mut sheets, |rows| rows.add(host, line))
            })?,
            Err(error) => summary.errors.push(format!("{name}: {error}")),
        }
    }
    drop(progress);
    on_sheets(&mut sheets, Rows::flush)?;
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
        !summary.recordings.is_empty(),
        &summary.errors,
        |format| summary::render(&summary, format),
    ))
}

fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    })
}

fn open_sheet(path: Option<&Path>) -> Result<Sheet> {
    let name = path.map_or_else(
        || "to standard output".to_owned(),
        |path| path.display().to_string(),
    );
    let output: Box<dyn Write> = match path {
        Some(path) => Box::new(File::create(path).with_context(|| format!("cannot write {name}"))?),
        None => Box::new(io::stdout()),
    };
    Ok((name, Rows::new(output)?))
}

/// A reader that has seen enough and closed the pipe is no error.
fn on_sheets(
    sheets: &mut Vec<Sheet>,
    act: impl Fn(&mut Rows<Box<dyn Write>>) -> io::Result<()>,
) -> Result<()> {
    let mut result = Ok(());
    sheets.retain_mut(|(name, rows)| match act(rows) {
        Ok(()) => true,
        Err(error) if error.kind() == ErrorKind::BrokenPipe => false,
        Err(error) => {
            result = Err(error).with_context(|| format!("cannot write {name}"));
            false
        }
    });
    result
}
