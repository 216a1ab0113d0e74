//! The findings of `doctor`.

use anyhow::Result;
use kcompat_report::{
    CheckResult, Format, Verdict,
    json::{self, KernelEntry},
    markdown::Markdown,
    text::{BAD, GOOD, PLAIN, STRONG, Text},
    verdicts::{json::Entry, style},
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
    /// Whether `trace` works here, as this user and with these probes.
    traceable: bool,
    checks: &'a [Check],
    /// As in `check --builtin`, after attaching each probe where there are the privileges for that.
    results: Vec<Entry<'a>>,
    perf: &'a [PerfFeature],
}

/// A verdict, its word, what it is on, and the details.
type Row = (Verdict, &'static str, &'static str, String);

pub fn render(diagnosis: &Diagnosis, format: Format) -> Result<String> {
    let sections: [(_, Vec<_>); 3] = [
        ("Host", diagnosis.checks.iter().map(check_row).collect()),
        (
            "Read paths",
            diagnosis.probes.iter().map(probe_row).collect(),
        ),
        (
            "Ways to read perf events",
            diagnosis.perf.iter().map(perf_row).collect(),
        ),
    ];
    let sections = sections.into_iter().filter(|(_, rows)| !rows.is_empty());
    let (emphasis, conclusion) = if diagnosis.is_traceable {
        (GOOD, "This host can be traced.")
    } else {
        (BAD, "This host cannot be traced.")
    };
    Ok(match format {
        Format::Json => {
            let results: Vec<_> = diagnosis.probes.iter().map(CheckResult::from).collect();
            let body = Body {
                traceable: diagnosis.is_traceable,
                checks: &diagnosis.checks,
                results: results.iter().map(Entry::from).collect(),
                perf: &diagnosis.perf,
            };
            json::render::<KernelEntry<'_>>(diagnosis.host.as_slice(), body, &[])?
        }
        Format::Markdown => {
            let mut document = Markdown::default();
            document.heading(2, conclusion);
            for (title, rows) in sections {
                let cells = |(_, word, name, details): Row| vec![name.into(), word.into(), details];
                document.heading(3, title);
                document.table(&["What", "Verdict", "Details"], rows.into_iter().map(cells));
            }
            document.finish()
        }
        Format::Text { colour } => {
            let mut text = Text::new(colour);
            for (title, rows) in sections {
                let cells = |(verdict, word, name, details): Row| {
                    vec![
                        (style(verdict), word.into()),
                        (PLAIN, name.into()),
                        (PLAIN, details),
                    ]
                };
                text.line(STRONG, title);
                text.table(2, &rows.into_iter().map(cells).collect::<Vec<_>>());
                text.gap();
            }
            text.line(emphasis, conclusion);
            text.finish()
        }
        _ => return Err(format.refusal()),
    })
}

fn check_row(check: &Check) -> Row {
    let help = check.help.as_ref().map(|help| format!("; {help}"));
    let details = format!("{}{}", check.message, help.unwrap_or_default());
    (check.verdict, check.verdict.name(), check.name, details)
}

fn probe_row(probe: &Outcome) -> Row {
    let hooks = probe.loads().then(|| count(probe.plan.hooks.len(), "hook"));
    let reasons = probe.findings.iter().map(ToString::to_string);
    let details: Vec<_> = hooks.into_iter().chain(reasons).collect();
    let name = probe.read_path.name();
    (
        probe.verdict,
        probe.verdict.name(),
        name,
        details.join(". "),
    )
}

fn perf_row(feature: &PerfFeature) -> Row {
    let (verdict, word) = match feature.available {
        Some(true) => (Verdict::Ok, "yes"),
        Some(false) => (Verdict::Skipped, "no"),
        None => (Verdict::Unknown, "unknown"),
    };
    (
        verdict,
        word,
        feature.name,
        feature.reason.clone().unwrap_or_default(),
    )
}
