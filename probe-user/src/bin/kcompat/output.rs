//! Where results go.

use std::{
    fs,
    io::{self, ErrorKind, Write as _},
    path::Path,
};

use anyhow::{Context as _, Result};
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
pub fn deliver(
    output: &Output,
    has_kernels: bool,
    errors: &[String],
    render: impl Fn(report::Format) -> Result<String>,
) -> Status {
    let main = (output.format, output.output.as_deref());
    let reports = output
        .report
        .iter()
        .map(|(format, path)| (*format, Some(path.as_path())));
    let mut status = if errors.is_empty() {
        Status::Done
    } else {
        Status::Trouble
    };
    for (format, path) in std::iter::once(main).chain(reports) {
        let path = path.filter(|&path| path != "-");
        let colour = path.is_none() && console::wants_colour(&io::stdout());
        let rendered = match format {
            Format::Text if !has_kernels => Ok(String::new()),
            Format::Text => render(report::Format::Text { colour }),
            Format::Json => render(report::Format::Json),
            Format::Markdown => render(report::Format::Markdown),
        };
        if let Err(error) = rendered.and_then(|text| write(path, &text)) {
            console::error(&format!("{error:#}"));
            status = Status::Trouble;
        }
    }
    status
}

fn write(path: Option<&Path>, text: &str) -> Result<()> {
    match path {
        Some(path) => {
            fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
        }
        None => print(text),
    }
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
