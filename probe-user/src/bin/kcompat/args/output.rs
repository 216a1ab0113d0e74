//! The flags that choose a result's format and destination.

use std::path::{Path, PathBuf};

use clap::{
    Args, ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};

#[derive(Clone, Copy, Debug, Eq, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
    Html,
    Junit,
    Sarif,
    Csv,
}

/// The formats that every command supports.
pub const PLAIN: u8 = Format::Text.bit() | Format::Json.bit() | Format::Markdown.bit();
pub const PAGE: u8 = PLAIN | Format::Html.bit();
pub const VERDICTS: u8 = PAGE | Format::Junit.bit() | Format::Sarif.bit();
pub const SUMMARY: u8 = PAGE | Format::Csv.bit();

/// `FORMATS` is the bit set of formats that the command supports.
#[derive(Args, Debug)]
pub struct Output<const FORMATS: u8> {
    /// The output format [default: by the extension of -o's file, else text]
    #[arg(long, value_parser = format(FORMATS))]
    format: Option<Format>,

    /// Write the result to a file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Also write the result to FILE as FORMAT; may repeat
    #[arg(long, value_name = "FORMAT=FILE", value_parser = report::<FORMATS>)]
    pub report: Vec<(Format, PathBuf)>,
}

impl<const FORMATS: u8> Output<FORMATS> {
    fn format(&self) -> Format {
        let by_ending = || Format::of_file(self.output.as_deref()?);
        self.format.or_else(by_ending).unwrap_or(Format::Text)
    }

    /// Fails if the file's extension implies a format that the command does not have.
    pub fn ensure_format_exists(&self) -> anyhow::Result<()> {
        let choices: Vec<_> = names(FORMATS)
            .map(|value| value.get_name().to_owned())
            .collect();
        anyhow::ensure!(
            FORMATS & self.format().bit() != 0,
            "{}: this command has no format for that ending; use another, or give --format with one of {}",
            self.output.as_deref().unwrap_or(Path::new("")).display(),
            choices.join(", ")
        );
        Ok(())
    }

    /// Returns each requested format with its file, or `None` for standard output.
    pub fn targets(&self) -> impl Iterator<Item = (Format, Option<&Path>)> {
        let reports = self
            .report
            .iter()
            .map(|(format, path)| (*format, Some(path.as_path())));
        let all = std::iter::once((self.format(), self.output.as_deref())).chain(reports);
        all.map(|(format, path)| (format, path.filter(|&path| path != "-")))
    }
}

impl Format {
    /// Returns the format that a file's extension implies.
    pub fn of_file(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        Some(match name.rsplit_once('.')? {
            (stem, "json") if stem.ends_with(".sarif") => Self::Sarif,
            (_, "txt") => Self::Text,
            (_, "json") => Self::Json,
            (_, "md" | "markdown") => Self::Markdown,
            (_, "html" | "htm") => Self::Html,
            (_, "xml" | "junit") => Self::Junit,
            (_, "sarif") => Self::Sarif,
            (_, "csv") => Self::Csv,
            _ => return None,
        })
    }

    const fn bit(self) -> u8 {
        1 << self as u8
    }
}

fn names(formats: u8) -> impl Iterator<Item = clap::builder::PossibleValue> {
    let all = Format::value_variants().iter();
    all.filter(move |format| formats & format.bit() != 0)
        .filter_map(Format::to_possible_value)
}

fn format(formats: u8) -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(names(formats)).try_map(|name| Format::from_str(&name, false))
}

fn report<const FORMATS: u8>(text: &str) -> Result<(Format, PathBuf), String> {
    let parsed = text.split_once('=').filter(|(_, file)| !file.is_empty());
    let parsed = parsed
        .and_then(|(format, file)| Some((Format::from_str(format, false).ok()?, file.into())));
    parsed
        .filter(|(format, _)| FORMATS & format.bit() != 0)
        .ok_or_else(|| {
            let forms: Vec<_> = names(FORMATS)
                .map(|name| format!("{}=FILE", name.get_name()))
                .collect();
            format!("write one of {}", forms.join(", "))
        })
}
