//! The result of `doctor` as a document and JSON.

use anyhow::Result;
use kcompat_report::{
    CheckResult, Verdict, View,
    document::{Block, Document, Span, Table, TextLayout, Tone},
    json::{self, KernelEntry},
    verdicts::json::Entry,
    words::count,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    Outcome,
    doctor::{Check, Diagnosis, PerfFeature},
};

#[derive(JsonSchema, Serialize)]
pub struct Body<'a> {
    /// Whether `trace` works here, as this user, with every read path that is named or that the
    /// host's RDMA modules call for.
    traceable: bool,
    checks: &'a [Check],
    /// As in `check --builtin`, after attaching each read path if the user has the privileges.
    results: Vec<Entry<'a>>,
    perf: &'a [PerfFeature],
}

/// A verdict, what it is about, and the details.
type Row = [Span; 3];

impl View for Diagnosis {
    fn document(&self) -> Document<'_> {
        let sections: [(_, Vec<Row>); 3] = [
            ("Host", self.checks.iter().map(check_row).collect()),
            (
                "Read paths",
                self.read_paths.iter().map(read_path_row).collect(),
            ),
            (
                "Ways to read perf events",
                self.perf.iter().map(perf_row).collect(),
            ),
        ];
        let sections = sections.into_iter().filter(|(_, rows)| !rows.is_empty());
        let blocks = sections.map(|(title, rows)| {
            let table = Table::new(TextLayout::NoHeader, &["Verdict", "What", "Details"], rows);
            Block::section(title, vec![Block::Table(table)])
        });
        let gaps = self.read_paths.iter().filter(|outcome| outcome.is_gap());
        let gaps: Vec<_> = gaps.map(|outcome| outcome.read_path.name()).collect();
        Document {
            conclusion: Some(if self.is_traceable {
                Tone::Good.span("This host can be traced.")
            } else if !gaps.is_empty() && self.read_paths.iter().any(Outcome::loads) {
                let gaps = gaps.join(", ");
                Tone::Bad.span(format!(
                    "This host cannot be traced in full: calls of {gaps} would go unseen."
                ))
            } else {
                Tone::Bad.span("This host cannot be traced.")
            }),
            ..Document::new("kcompat doctor", blocks)
        }
    }

    fn json(&self) -> Result<String> {
        let results: Vec<_> = self.read_paths.iter().map(CheckResult::from).collect();
        let body = Body {
            traceable: self.is_traceable,
            checks: &self.checks,
            results: results.iter().map(Entry::from).collect(),
            perf: &self.perf,
        };
        json::render::<KernelEntry<'_>>(self.host.as_slice(), body, &[])
    }
}

fn row(verdict: impl Into<Span>, name: &str, details: String) -> Row {
    [
        verdict.into(),
        Tone::Plain.span(name),
        Tone::Plain.span(details),
    ]
}

fn check_row(check: &Check) -> Row {
    let details = match &check.help {
        Some(help) => format!("{}; {help}", check.message),
        None => check.message.clone(),
    };
    row(check.verdict, check.name, details)
}

fn read_path_row(outcome: &Outcome) -> Row {
    let hooks = outcome
        .loads()
        .then(|| count(outcome.plan.hooks.len(), "hook"));
    let findings = outcome.findings.iter().map(ToString::to_string);
    let details: Vec<_> = hooks.into_iter().chain(findings).collect();
    row(
        outcome.verdict,
        outcome.read_path.name(),
        details.join(". "),
    )
}

fn perf_row(feature: &PerfFeature) -> Row {
    let available = match feature.available {
        Some(true) => Tone::Good.span("yes"),
        Some(false) => Tone::Faint.span("no"),
        None => Verdict::Unknown.into(),
    };
    row(
        available,
        feature.name,
        feature.reason.clone().unwrap_or_default(),
    )
}
