//! The results of `check` as a document.

use std::path::Path;

use anyhow::Result;
use kcompat_kernel::Kernel;

use super::json::Body;
use crate::{
    document::{Block, Document, Matrix, Span, Table, TextLayout, Tone},
    exit::ExitPolicy,
    finding::Verdict,
    json::{self, KernelEntry},
    result::{BUILTIN, CheckResult},
    view::View,
};

/// The results of one run of `check`.
pub struct CheckView<'a> {
    pub kernels: &'a [Kernel],
    /// The results for one kernel are adjacent.
    pub results: &'a [CheckResult],
    /// The inputs that could not be read.
    pub errors: &'a [String],
    /// Config entries that match nothing, and objects built for no kernel's architecture.
    pub warnings: &'a [String],
    /// The folder that SARIF's paths are relative to.
    pub root: &'a Path,
    pub policy: ExitPolicy,
}

impl View for CheckView<'_> {
    fn document(&self) -> Document<'_> {
        let relocations = self.results.iter().filter_map(relocations).collect();
        let read_paths = Vec::from_iter(read_paths(self.results));
        let details = [
            ("Relocations", relocations),
            ("Hooks and offsets", read_paths),
        ]
        .into_iter()
        .filter(|(_, body)| !body.is_empty())
        .map(|(summary, body)| Block::Details { summary, body });
        let matrix = Block::Matrix(Matrix::new(self.results, is_builtin));
        Document {
            conclusion: Some(Tone::Strong.span(totals(self.results))),
            filter_hint: "Filter by object, program, finding or verdict",
            errors: self.errors,
            warnings: self.warnings.to_vec(),
            ..Document::new("kcompat check", details.chain([matrix]))
        }
    }

    fn json(&self) -> Result<String> {
        let body = Body::new(self.results, self.warnings);
        json::render::<KernelEntry<'_>>(self.kernels, body, self.errors)
    }
}

fn is_builtin(result: &CheckResult) -> bool {
    result.subject == BUILTIN
}

/// Returns the number of results with each verdict, such as `5 ok, 0 warn, 1 fail, 0 unknown`.
fn totals(results: &[CheckResult]) -> String {
    use Verdict::{Fail, Ok, Skipped, Unknown, Warn};

    let total = |verdict: Verdict| {
        let count = results
            .iter()
            .filter(|result| result.verdict == verdict)
            .count();
        (count > 0 || verdict != Skipped).then(|| format!("{count} {}", verdict.name()))
    };
    let totals = [Ok, Warn, Fail, Unknown, Skipped]
        .into_iter()
        .filter_map(total);
    totals.collect::<Vec<_>>().join(", ")
}

/// Returns a section with the value of each of a program's relocations, if they were recorded.
fn relocations(result: &CheckResult) -> Option<Block<'_>> {
    if result.relocations.is_empty() {
        return None;
    }
    let rows = result.relocations.iter().map(|relocation| {
        let value = match relocation.value {
            Some(value) => Tone::Plain.span(value.to_string()),
            None => Tone::Caution.span("invalid"),
        };
        [
            Tone::Faint.span(relocation.kind),
            Tone::Plain.span(&relocation.path),
            value,
        ]
    });
    let table = Table::new(TextLayout::NoHeader, &["Kind", "Path", "Value"], rows);
    let title = format!(
        "{} of {} on {}",
        result.program, result.subject, result.kernel
    );
    Some(Block::section(title, vec![Block::Table(table)]))
}

/// Returns a table of what `trace` would attach for each read path, if any was checked.
fn read_paths(results: &[CheckResult]) -> Option<Block<'_>> {
    let builtin = results.iter().filter(|result| is_builtin(result));
    let rows: Vec<_> = builtin.map(read_path_row).collect();
    let header = ["Verdict", "Read path", "Hooks", "Offsets", "Because"];
    (!rows.is_empty())
        .then(|| Block::Table(Table::new(TextLayout::Stacked, &header, rows).filterable()))
}

fn read_path_row(result: &CheckResult) -> [Span; 5] {
    let hooks: Vec<_> = result.hooks.iter().map(ToString::to_string).collect();
    let mut offsets: Vec<_> = result
        .offsets
        .iter()
        .map(|member| format!("{}={}", member.path, member.offset))
        .collect();
    offsets.dedup();
    let codes: Vec<_> = result
        .findings
        .iter()
        .map(|finding| finding.code.name())
        .collect();
    [
        result.verdict.into(),
        Tone::Strong.span(format!("{} on {}", result.program, result.kernel)),
        Tone::Plain.span(hooks.join(", ")),
        Tone::Plain.span(offsets.join(", ")),
        Tone::Plain.span(codes.join(", ")),
    ]
}
