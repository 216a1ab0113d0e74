//! The results of `check` as a document.

use std::path::Path;

use anyhow::Result;
use foldhash::HashSet;
use kcompat_kernel::Kernel;

use super::json::Body;
use crate::{
    document::{Block, Document, Matrix, Span, Table, TextLayout, Tone},
    exit::ExitPolicy,
    finding::Verdict,
    json::{self, KernelEntry},
    result::{BUILTIN, Basis, CheckResult, ObjectResult},
    view::View,
};

/// The results of one run of `check`.
pub struct CheckView<'a> {
    pub kernels: &'a [Kernel],
    /// The results for one kernel are adjacent.
    pub results: &'a [CheckResult],
    pub objects: &'a [ObjectResult],
    /// The inputs that could not be read.
    pub errors: &'a [String],
    /// Config entries that match nothing, and objects built for no kernel's architecture.
    pub warnings: &'a [String],
    /// The folder that SARIF's paths are relative to.
    pub root: &'a Path,
    pub policy: ExitPolicy,
    /// Whether the document has a table of the loaded programs' instruction counts.
    pub lists_loads: bool,
}

impl CheckView<'_> {
    /// Returns the objects that fail although none of their programs does.
    pub(super) fn clashing_objects(&self) -> impl Iterator<Item = &ObjectResult> {
        let failed: HashSet<_> = (self.results.iter())
            .filter(|result| result.verdict == Verdict::Fail)
            .map(|result| (&result.subject, &result.kernel))
            .collect();
        self.objects.iter().filter(move |object| {
            object.verdict == Verdict::Fail && !failed.contains(&(&object.subject, &object.kernel))
        })
    }

    fn conclusion(&self) -> String {
        let subjects: HashSet<_> = self.clashing_objects().map(|each| &each.subject).collect();
        match (totals(self.results), subjects.len()) {
            (totals, 0) => totals,
            (totals, 1) => format!("{totals}; 1 object fails as a whole"),
            (totals, count) => format!("{totals}; {count} objects fail as a whole"),
        }
    }
}

impl View for CheckView<'_> {
    fn document(&self) -> Document<'_> {
        let relocations = self.results.iter().filter_map(relocations).collect();
        let read_paths = Vec::from_iter(read_paths(self.results));
        let details = [
            ("Relocations", relocations),
            (
                "Verifier logs",
                self.results.iter().filter_map(verifier_log).collect(),
            ),
            (
                "Loaded programs",
                Vec::from_iter(loads(self.results).filter(|_| self.lists_loads)),
            ),
            ("Hooks and offsets", read_paths),
        ]
        .into_iter()
        .filter(|(_, body)| !body.is_empty())
        .map(|(summary, body)| Block::Details { summary, body });
        let matrix = Block::Matrix(Matrix::new(self.results, self.objects, is_builtin));
        Document {
            conclusion: Some(Tone::Strong.span(self.conclusion())),
            filter_hint: "Filter by object, program, finding or verdict",
            errors: self.errors,
            warnings: self.warnings.to_vec(),
            ..Document::new("kcompat check", details.chain([matrix]))
        }
    }

    fn json(&self) -> Result<String> {
        let body = Body::new(self.results, self.objects, self.warnings);
        json::render::<KernelEntry<'_>>(self.kernels, body, self.errors)
    }
}

fn is_builtin(result: &CheckResult) -> bool {
    result.subject == BUILTIN
}

/// Returns the number of results with each verdict and each basis, such as
/// `5 ok, 0 warn, 1 fail, 0 unknown (all loaded)`.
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
    let totals = totals.collect::<Vec<_>>().join(", ");
    let judged = || results.iter().filter(|result| result.verdict != Skipped);
    let count = |basis| judged().filter(|result| result.basis == basis).count();
    match (count(Basis::Loaded), count(Basis::Predicted)) {
        (0, 0) => totals,
        (_, 0) => format!("{totals} (all loaded)"),
        (0, _) => format!("{totals} (all predicted)"),
        (loaded, predicted) => format!("{totals} ({loaded} loaded, {predicted} predicted)"),
    }
}

fn title(result: &CheckResult) -> String {
    format!(
        "{} of {} on {}",
        result.program, result.subject, result.kernel
    )
}

fn verifier_log(result: &CheckResult) -> Option<Block<'_>> {
    let lines = result.verifier_log.as_ref()?.lines().map(str::to_owned);
    Some(Block::section(
        title(result),
        vec![Block::Log(lines.collect())],
    ))
}

/// Returns a table of the programs that a booted kernel loaded, if there are any.
fn loads(results: &[CheckResult]) -> Option<Block<'_>> {
    let row = |result: &CheckResult| {
        let load = result.load?;
        let count = load.verified_instructions.map(|count| count.to_string());
        let attached = if load.attached { "yes" } else { "no" };
        Some([
            title(result),
            count.unwrap_or_default(),
            attached.to_owned(),
        ])
    };
    let rows: Vec<_> = results.iter().filter_map(row).collect();
    let header = ["Program", "Verified instructions", "Attached"];
    (!rows.is_empty()).then(|| Block::Table(Table::new(TextLayout::Header, &header, rows)))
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
    Some(Block::section(title(result), vec![Block::Table(table)]))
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
    let basis = match result.basis {
        Basis::Loaded => " (loaded)",
        Basis::Predicted => "",
    };
    [
        result.verdict.into(),
        Tone::Strong.span(format!("{} on {}{basis}", result.program, result.kernel)),
        Tone::Plain.span(hooks.join(", ")),
        Tone::Plain.span(offsets.join(", ")),
        Tone::Plain.span(codes.join(", ")),
    ]
}
