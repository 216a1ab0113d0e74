//! Writes a command's result to standard output and to files.

mod atomic;
mod protect;

use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use kcompat_report::verdicts::CheckFormat;

pub use self::{
    atomic::{AtomicFile, save},
    protect::{Protected, ensure_replaceable},
};
use crate::{
    args::{Format, Output},
    console,
    status::Status,
};

/// The formats that a command's result can be rendered in.
pub trait RenderFormat: Sized {
    /// Returns the format that the command line calls `flag`, if it is one of these.
    fn from_flag(flag: Format, colour: bool) -> Option<Self>;
}

impl RenderFormat for kcompat_report::Format {
    fn from_flag(flag: Format, colour: bool) -> Option<Self> {
        match flag {
            Format::Text => Some(Self::Text { colour }),
            Format::Json => Some(Self::Json),
            Format::Markdown => Some(Self::Markdown),
            Format::Html => Some(Self::Html),
            Format::Junit | Format::Sarif | Format::Csv => None,
        }
    }
}

impl RenderFormat for CheckFormat {
    fn from_flag(flag: Format, colour: bool) -> Option<Self> {
        match flag {
            Format::Junit => Some(Self::Junit),
            Format::Sarif => Some(Self::Sarif),
            _ => RenderFormat::from_flag(flag, colour).map(Self::Common),
        }
    }
}

/// Writes the result in each format that was asked for, and returns the exit status so far.
///
/// One file that cannot be written does not stop the others. A run with no result replaces no
/// file and prints no text, but a program that reads its JSON still gets the errors.
pub fn deliver<const FORMATS: u8, F: RenderFormat>(
    output: &Output<FORMATS>,
    has_result: bool,
    errors: &[String],
    render: impl Fn(F) -> Result<String>,
) -> Status {
    let mut status = if errors.is_empty() {
        Status::Success
    } else {
        Status::Error
    };
    for (format, path) in output.targets() {
        if !has_result && let Some(path) = path.filter(|path| holds_data(path)) {
            console::note(&format!(
                "there is no result, so {} is left as it was",
                path.display()
            ));
            continue;
        }
        if format == Format::Text && !has_result {
            continue;
        }
        // CSV is written as the input is read.
        let Some(format) = F::from_flag(format, wants_colour(path)) else {
            continue;
        };
        let written = render(format).and_then(|text| match path {
            Some(path) => save(path, text.as_bytes()),
            None => print(&text),
        });
        if let Err(error) = written {
            console::error(&format!("{error:#}"));
            status = Status::Error;
        }
    }
    status
}

/// Whether the text for `path`, or else for standard output, is coloured.
pub fn wants_colour(path: Option<&Path>) -> bool {
    path.is_none() && console::wants_colour(&io::stdout())
}

/// Has `write` produce the file `path`, or else standard output. Returns `false` if the reader
/// stopped early, as `head` does.
pub fn stream(
    path: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<bool> {
    if let Some(path) = path {
        let save = || {
            let mut file = AtomicFile::create(path)?;
            write(&mut file)?;
            anyhow::Ok(file.commit()?)
        };
        save().with_context(|| format!("cannot write {}", path.display()))?;
        return Ok(true);
    }
    let mut stdout = io::stdout().lock();
    match write(&mut stdout).and_then(|()| Ok(stdout.flush()?)) {
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) => {
            Ok(false)
        }
        written => written
            .map(|()| true)
            .context("cannot write to standard output"),
    }
}

fn holds_data(path: &Path) -> bool {
    let file = atomic::regular_file(path).ok().flatten();
    file.is_some_and(|file| fs::metadata(file).is_ok_and(|file| file.len() > 0))
}

/// Fails if a result would replace one of `inputs`, a protected file, or another result.
pub fn refuse_to_overwrite<const FORMATS: u8>(
    output: &Output<FORMATS>,
    inputs: &[PathBuf],
) -> Result<()> {
    let mut taken = Vec::new();
    for path in output.targets().filter_map(|(_, path)| path) {
        ensure_replaceable(path, inputs, None)?;
        if let Ok(Some(file)) = atomic::regular_file(path) {
            ensure!(
                !taken.contains(&file),
                "{} is named for two results; give each its own file",
                path.display()
            );
            taken.push(file);
        }
    }
    output.ensure_format_exists()
}

/// Prints to standard output. A closed pipe, as in `| head`, is not an error.
pub fn print(text: &str) -> Result<()> {
    stream(None, |output| Ok(output.write_all(text.as_bytes())?)).map(drop)
}
