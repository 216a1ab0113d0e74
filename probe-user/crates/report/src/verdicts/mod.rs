//! The verdicts of `check`.

mod group;
mod html;
pub mod json;
mod junit;
mod markdown;
mod matrix;
mod sarif;
mod text;

use std::path::Path;

use anyhow::Result;
use kcompat_kernel::Kernel;

pub use self::text::style;
use crate::{CheckResult, Format, Verdict, json::KernelEntry};

/// The results of one run.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub kernels: &'a [Kernel],
    pub results: &'a [CheckResult],
    /// What could not be read.
    pub errors: &'a [String],
    /// Entries of the config that match nothing, and objects that no kernel is for.
    pub warnings: &'a [String],
    /// The folder that SARIF gives its paths from.
    pub root: &'a Path,
    /// Whether a warning fails the run.
    pub denies_warnings: bool,
    /// Whether missing evidence passes.
    pub allows_unknown: bool,
}

impl View<'_> {
    pub fn render(self, format: Format) -> Result<String> {
        Ok(match format {
            Format::Text { colour } => text::render(self, colour),
            Format::Json => super::json::render::<KernelEntry<'_>>(
                self.kernels,
                json::Body::new(self.results, self.warnings),
                self.errors,
            )?,
            Format::Markdown => markdown::render(self),
            Format::Html => html::render(self),
            Format::Junit => junit::render(self)?,
            Format::Sarif => sarif::render(self)?,
            Format::Csv => return Err(format.refusal()),
        })
    }

    fn totals(self) -> String {
        let count = |verdict| {
            self.results
                .iter()
                .filter(|one| one.verdict == verdict)
                .count()
        };
        let verdicts = [
            Verdict::Ok,
            Verdict::Warn,
            Verdict::Fail,
            Verdict::Unknown,
            Verdict::Skipped,
        ]
        .into_iter();
        let shown = verdicts.filter(|&verdict| verdict != Verdict::Skipped || count(verdict) > 0);
        shown
            .map(|verdict| format!("{} {}", count(verdict), verdict.name()))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

fn hook_list(result: &CheckResult) -> String {
    let hooks = result.hooks.iter();
    hooks
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}

fn offset_list(result: &CheckResult) -> String {
    let offsets = result.offsets.iter();
    let mut offsets: Vec<_> = offsets
        .map(|found| format!("{}={}", found.path, found.offset))
        .collect();
    offsets.dedup();
    offsets.join(", ")
}
