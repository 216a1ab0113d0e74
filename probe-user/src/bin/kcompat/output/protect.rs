//! Protects the run's inputs, and any file of a kind that kcompat reads, from being overwritten.

use std::{
    fs::File,
    io::Read as _,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail};
use kcompat_kernel::{Evidence, SymbolFormat, text};
use kcompat_report::baseline::is_baseline;
use same_file::is_same_file;

use super::atomic::regular_file;
use crate::args::Format;

/// How much of a file is read to tell what it is.
const SNIFF_BYTES: u64 = 64 << 10;

/// A kind of file that a report must not replace.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Protected {
    Object,
    Binary,
    Recording,
    Lock,
    Baseline,
    Config,
    KernelFile,
    Source,
}

impl Protected {
    fn description(self) -> &'static str {
        match self {
            Self::Object => "an ELF file, such as an eBPF object or a kernel",
            Self::Binary => "a binary file, such as a kernel or a compressed recording",
            Self::Recording => "a recording",
            Self::Lock => "a lock",
            Self::Baseline => "a baseline",
            Self::Config => "a config",
            Self::KernelFile => "one of a kernel's files",
            Self::Source => "a source file",
        }
    }

    fn of(path: &Path, start: &[u8]) -> Option<Self> {
        if start.starts_with(b"\x7fELF") {
            return Some(Self::Object);
        }
        if start.contains(&0) {
            return Some(Self::Binary);
        }
        let text = String::from_utf8_lossy(start);
        let lines: Vec<_> = text
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .collect();
        let name = path.file_name()?.to_string_lossy();
        match name.rsplit_once('.') {
            _ if start.is_empty() => return None,
            _ if is_baseline(&text) => return Some(Self::Baseline),
            Some((_, "toml")) => return Some(Self::Config),
            Some((_, "jsonl")) => return Some(Self::Recording),
            Some((_, "c" | "h" | "rs" | "go")) => return Some(Self::Source),
            _ => {}
        }
        let first = *lines.first()?;
        let is_evidence = |evidence: &Evidence| *name == *evidence.file_name();
        // The last line may have been cut where the reading stopped.
        let all = |fits: fn(&str) -> bool| lines[..lines.len().max(2) - 1].iter().all(|l| fits(l));
        if first.starts_with(r#"{"type":"#) || lines.iter().any(|line| is_record(line)) {
            Some(Self::Recording)
        } else if matches!(*first.split_whitespace().collect::<Vec<_>>(), ["version", number] if number.parse::<u32>().is_ok())
        {
            Some(Self::Lock)
        } else if Evidence::ALL.iter().any(is_evidence)
            || name == "kcompat-fixture.json"
            || all(|line| line.starts_with("CONFIG_") && line.contains('='))
            || all(|line| SymbolFormat::Kallsyms.parse(line).is_some())
        {
            Some(Self::KernelFile)
        } else if text.parse::<toml::Table>().is_ok() {
            Some(Self::Config)
        } else {
            None
        }
    }
}

fn is_record(line: &str) -> bool {
    line.starts_with('{')
        && serde_json::from_str::<serde_json::Value>(line)
            .is_ok_and(|record| record["type"].is_string())
}

/// Fails if `path` is one of `inputs`, or a protected file of a kind other than `replaceable`.
pub fn ensure_replaceable(
    path: &Path,
    inputs: &[PathBuf],
    replaceable: Option<Protected>,
) -> Result<()> {
    let name = path.display();
    if !regular_file(path).is_ok_and(|file| file.is_some_and(|file| file.exists())) {
        return Ok(());
    }
    // Opening a pipe to compare it would wait for a writer.
    let mut files = inputs.iter().filter(|input| input.is_file());
    if files.any(|input| is_same_file(input, path).unwrap_or(false)) {
        bail!("{name} is an input; write the result to another file");
    }
    let mut start = Vec::new();
    File::open(path)
        .and_then(|file| text::reader(file).take(SNIFF_BYTES).read_to_end(&mut start))
        .with_context(|| format!("cannot tell what {name} is, so it is not replaced"))?;
    let kind = Protected::of(path, &start)
        .or_else(|| is_part_of_kernel_folder(path, inputs).then_some(Protected::KernelFile));
    match kind.filter(|&kind| Some(kind) != replaceable) {
        Some(kind) => bail!(
            "{name} is {}, and is never replaced by output; name another file for the result",
            kind.description()
        ),
        None => Ok(()),
    }
}

/// Whether `path` lies in a folder that a kernel was read from, and is not named like a report.
fn is_part_of_kernel_folder(path: &Path, inputs: &[PathBuf]) -> bool {
    let Ok(file) = path.canonicalize() else {
        return false;
    };
    let stem = file.file_stem().unwrap_or_default();
    let is_report = Format::of_file(path).is_some()
        && !Evidence::ALL.iter().any(|kind| stem == kind.file_name());
    let mut folders = inputs.iter().filter_map(|input| input.canonicalize().ok());
    // Every file lies in `/`, which may be given as a root file system.
    !is_report && folders.any(|folder| folder.parent().is_some() && file.starts_with(folder))
}
