//! The verdicts of `check`.

use anstyle::Style;
use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Format,
    json::{self, KernelEntry},
    markdown::Markdown,
    text::{BAD, CAUTION, FAINT, GOOD, PLAIN, STRONG, Text},
};
use crate::{
    check::{Finding, Outcome, Verdict},
    kernel::Kernel,
    plan::{Hook, Offset},
};

#[derive(JsonSchema, Serialize)]
pub(super) struct Body<'a> {
    results: Vec<Entry<'a>>,
}

/// The verdict on one program on one kernel.
#[derive(JsonSchema, Serialize)]
pub(super) struct Entry<'a> {
    /// `builtin` for kcompat's own probes.
    subject: &'static str,
    /// The probe.
    program: &'static str,
    /// The kernel's label.
    kernel: &'a str,
    verdict: Verdict,
    findings: &'a [Finding],
    /// What `trace` attaches there; empty if the verdict is `fail` or `skipped`.
    hooks: &'a [Hook],
    /// What `trace` passes to the program there; empty if the verdict is `fail` or `skipped`.
    offsets: &'a [Offset],
}

impl<'a> From<&'a Outcome> for Entry<'a> {
    fn from(outcome: &'a Outcome) -> Self {
        let (plan, loads) = (&outcome.plan, outcome.loads());
        Self {
            subject: "builtin",
            program: plan.probe.name(),
            kernel: &outcome.kernel,
            verdict: outcome.verdict,
            findings: &outcome.findings,
            hooks: if loads { &plan.hooks } else { &[] },
            offsets: if loads { &plan.offsets } else { &[] },
        }
    }
}

impl Entry<'_> {
    fn hook_list(&self) -> String {
        self.hooks
            .iter()
            .map(Hook::to_string)
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn offset_list(&self) -> String {
        let mut offsets: Vec<_> = self
            .offsets
            .iter()
            .map(|found| format!("{}={}", found.path, found.offset))
            .collect();
        offsets.dedup();
        offsets.join(", ")
    }
}

pub fn render(
    kernels: &[Kernel],
    outcomes: &[Outcome],
    errors: &[String],
    format: Format,
) -> Result<String> {
    let results: Vec<_> = outcomes.iter().map(Entry::from).collect();
    Ok(match format {
        Format::Json => json::render::<KernelEntry<'_>>(kernels, Body { results }, errors)?,
        Format::Markdown => as_markdown(&results, errors),
        Format::Text { colour } => as_text(&results, colour),
    })
}

/// Each distinct finding once, with the kernels that have it, the worst first.
fn grouped<'a>(results: &[Entry<'a>]) -> Vec<(&'a Finding, Vec<&'a str>)> {
    let mut groups: Vec<(&Finding, Vec<_>)> = Vec::new();
    for result in results {
        for finding in result.findings {
            match groups.iter_mut().find(|(known, _)| *known == finding) {
                Some((_, kernels)) if kernels.contains(&result.kernel) => {}
                Some((_, kernels)) => kernels.push(result.kernel),
                None => groups.push((finding, vec![result.kernel])),
            }
        }
    }
    groups.sort_by_key(|(finding, _)| std::cmp::Reverse(finding.verdict));
    groups
}

fn totals(results: &[Entry<'_>]) -> String {
    let total = |verdict: Verdict| {
        let count = results
            .iter()
            .filter(|result| result.verdict == verdict)
            .count();
        format!("{count} {}", verdict.word())
    };
    let mut verdicts = vec![Verdict::Ok, Verdict::Warn, Verdict::Fail, Verdict::Unknown];
    if results.iter().any(|one| one.verdict == Verdict::Skipped) {
        verdicts.push(Verdict::Skipped);
    }
    verdicts
        .into_iter()
        .map(total)
        .collect::<Vec<_>>()
        .join(", ")
}

pub(super) fn style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Skipped => FAINT,
        Verdict::Ok => GOOD,
        Verdict::Warn | Verdict::Unknown => CAUTION,
        Verdict::Fail => BAD,
    }
}

fn as_text(results: &[Entry<'_>], colour: bool) -> String {
    let mut text = Text::new(colour);
    let detail = |name: &str, value: String| vec![(FAINT, name.to_owned()), (PLAIN, value)];
    for result in results {
        let verdict = (
            style(result.verdict),
            format!("{:7}", result.verdict.word()),
        );
        text.table(
            0,
            &[vec![
                verdict,
                (STRONG, format!("{} on {}", result.program, result.kernel)),
            ]],
        );
        let codes: Vec<_> = result.findings.iter().map(|finding| finding.code).collect();
        let details = [
            ("hooks", result.hook_list()),
            ("offsets", result.offset_list()),
            ("because", codes.join(", ")),
        ];
        let details = details.into_iter().filter(|(_, value)| !value.is_empty());
        text.table(
            9,
            &details
                .map(|(name, value)| detail(name, value))
                .collect::<Vec<_>>(),
        );
    }
    for (finding, kernels) in grouped(results) {
        text.gap();
        let title = format!("{}[{}]", finding.verdict.word(), finding.code);
        text.table(
            0,
            &[vec![
                (style(finding.verdict), title),
                (PLAIN, finding.message.clone()),
            ]],
        );
        text.table(
            2,
            &[
                detail("on", kernels.join(", ")),
                detail("help", finding.help.clone()),
            ],
        );
    }
    text.gap();
    text.line(STRONG, &totals(results));
    text.finish()
}

fn as_markdown(results: &[Entry<'_>], errors: &[String]) -> String {
    let mut document = Markdown::default();
    document.heading(2, &format!("kcompat's probes: {}", totals(results)));
    let row = |result: &Entry<'_>| {
        let words = [result.kernel, result.program, result.verdict.word()].map(str::to_owned);
        words
            .into_iter()
            .chain([result.hook_list(), result.offset_list()])
            .collect()
    };
    document.table(
        &["Kernel", "Probe", "Verdict", "Hooks", "Offsets"],
        results.iter().map(row),
    );
    for (finding, kernels) in grouped(results) {
        document.heading(3, &format!("{}: {}", finding.verdict.word(), finding.code));
        document.table(
            &["Found", "On", "What to do"],
            [vec![
                finding.message.clone(),
                kernels.join(", "),
                finding.help.clone(),
            ]],
        );
    }
    document.problems(errors);
    document.finish()
}
