//! The results of `check` as a document.

use std::path::Path;

use anyhow::Result;
use foldhash::HashSet;
use kcompat_kernel::Kernel;

use super::{causes, json::Body, support::Support};
use crate::{
    document::{Block, Document, Matrix, Span, Table, TextLayout, Tone},
    exit::{ExitPolicy, clashing_objects},
    finding::Verdict,
    json::{self, KernelEntry},
    result::{BUILTIN, Basis, CheckResult, ObjectResult},
    view::View,
    words::count,
};

/// About how many lines the matrix and the findings take together, unless all are listed.
const BRIEF_LINES: usize = 88;

/// The results of one run of `check`.
#[derive(Clone, Copy)]
pub struct CheckView<'a> {
    pub kernels: &'a [Kernel],
    /// The results for one kernel are adjacent.
    pub results: &'a [CheckResult],
    pub objects: &'a [ObjectResult],
    /// The inputs that could not be read.
    pub errors: &'a [String],
    /// Config and baseline entries that match nothing, and inputs that were not checked.
    pub warnings: &'a [String],
    /// The working folder, in the repository that SARIF's paths are from.
    pub folder: &'a Path,
    pub policy: ExitPolicy,
    /// Whether the document has a table of the loaded programs' instruction counts.
    pub lists_loads: bool,
    /// Whether the document has every program and finding, and not a summary.
    pub lists_all: bool,
    pub has_baseline: bool,
}

impl CheckView<'_> {
    fn conclusion(&self) -> String {
        let clashing = clashing_objects(self.results, self.objects);
        let subjects: HashSet<_> = clashing.map(|each| &each.subject).collect();
        let mut text = totals(self.results);
        match subjects.len() {
            0 => {}
            1 => text += "; 1 object fails as a whole",
            count => text += &format!("; {count} objects fail as a whole"),
        }
        if self.has_baseline {
            let findings = || self.results.iter().flat_map(|result| &result.findings);
            let new = count(findings().filter(|it| it.is_new()).count(), "new finding");
            let known = findings().filter(|it| it.baselined).count();
            text += &format!("; {new}, and {known} in the baseline");
        }
        text
    }

    fn support(&self) -> Vec<Support<'_>> {
        Support::all(self.kernels, self.results, self.objects)
    }

    /// Returns the answer, and then the reasons for it.
    fn verdicts(&self) -> Vec<Block<'_>> {
        let support = self.support();
        let mut blocks = Support::tables(&support);
        let mut matrix = Matrix::new(self.results, self.objects);
        let reasons = if self.lists_all {
            causes::in_full(&matrix.diagnostics)
        } else {
            let is_abridged = matrix.abridge();
            let taken = matrix.rows.len() + 2 * support.len() + self.kernels.len().min(12);
            let room = BRIEF_LINES.saturating_sub(taken);
            causes::in_brief(&matrix.diagnostics, room, is_abridged)
        };
        blocks.push(Block::Matrix(matrix));
        blocks.extend(reasons);
        blocks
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
        Document {
            conclusion: Some(Tone::Strong.span(self.conclusion())),
            filter_hint: "Filter by object, program, finding or verdict",
            errors: self.errors,
            warnings: self.warnings.to_vec(),
            ..Document::new("kcompat check", self.verdicts().into_iter().chain(details))
        }
    }

    fn json(&self) -> Result<String> {
        let body = Body::new(self.results, self.objects, self.support(), self.warnings);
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
