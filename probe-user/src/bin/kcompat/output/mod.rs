//! Where results go.

use std::{
    fs,
    io::{self, ErrorKind, Write as _},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use kcompat::report;

use crate::{
    args::{Format, Output},
    console,
    status::Status,
};

/// Writes the result in each form that was asked for, and says how the command ends.
///
/// One file that cannot be written does not stop the others. With no kernel at all there is
/// nothing for a person to read, but a program still gets its JSON.
pub fn deliver<const FORMATS: u8>(
    output: &Output<FORMATS>,
    has_kernels: bool,
    errors: &[String],
    render: impl Fn(report::Format) -> Result<String>,
) -> Status {
    let mut status = if errors.is_empty() {
        Status::Done
    } else {
        Status::Trouble
    };
    for (format, path) in output.targets() {
        let colour = path.is_none() && console::wants_colour(&io::stdout());
        let rendered = match format {
            Format::Text if !has_kernels => Ok(String::new()),
            Format::Text => render(report::Format::Text { colour }),
            Format::Json => render(report::Format::Json),
            Format::Markdown => render(report::Format::Markdown),
            Format::Html => render(report::Format::Html),
            Format::Junit => render(report::Format::Junit),
            Format::Sarif => render(report::Format::Sarif),
            // It is written as the input is read.
            Format::Csv => continue,
        };
        if let Err(error) = rendered.and_then(|text| write(path, &text)) {
            console::error(&format!("{error:#}"));
            status = Status::Trouble;
        }
    }
    status
}

/// Refuses to write a result over one of the files that it is made from.
pub fn refuse_to_overwrite<const FORMATS: u8>(
    output: &Output<FORMATS>,
    inputs: &[PathBuf],
) -> Result<()> {
    for path in output
        .targets()
        .filter_map(|(_, path)| path)
        .filter(|path| path.is_file())
    {
        let real = path.canonicalize()?;
        ensure!(
            !inputs
                .iter()
                .any(|input| input.canonicalize().is_ok_and(|input| input == real)),
            "{} is an input; write the result to another file",
            path.display()
        );
    }
    Ok(())
}

fn write(path: Option<&Path>, text: &str) -> Result<()> {
    match path {
        Some(path) => {
            fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
        }
        None => print(text),
    }
}

/// Writes a file that appears whole or not at all.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        // A link stays a link, and a device is written to.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if path.exists() && !path.is_file() {
            return Ok(fs::write(path, bytes)?);
        }
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        // Not `tempfile_in`, whose files only their owner can read.
        let mut scratch =
            tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
        scratch.write_all(bytes)?;
        scratch.as_file().sync_all()?;
        scratch.persist(&path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Prints to standard output. A reader that has seen enough and closed the pipe is no error.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(()),
    }
}
