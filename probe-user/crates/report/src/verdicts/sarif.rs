//! The findings as SARIF 2.1.0, which code hosts show beside the source.

use std::{collections::BTreeSet, path::Path};

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::{sources::Repository, view::CheckView};
use crate::{
    code::Code,
    document::Diagnostic,
    escape::escape_controls,
    exit::{Conclusion, ExitPolicy},
    finding::Verdict,
};

/// Everything but `/` and the unreserved characters of RFC 3986.
const ENCODED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

const SCHEMA: &str = "https://json.schemastore.org/sarif-2.1.0.json";
/// GitHub refuses a run with more results.
const MAX_RESULTS: usize = 25_000;

pub fn render(view: &CheckView<'_>) -> Result<String> {
    let mut diagnostics = Diagnostic::group(view.results);
    diagnostics.retain(|Diagnostic { finding, .. }| {
        finding.verdict != Verdict::Skipped || finding.accepted.is_some()
    });
    diagnostics.sort_by_key(|diagnostic| diagnostic.finding.baselined);
    diagnostics.truncate(MAX_RESULTS);
    let repository = Repository::around(view.folder);
    let codes: BTreeSet<_> = diagnostics
        .iter()
        .map(|diagnostic| diagnostic.finding.code)
        .collect();
    let rules = codes.into_iter().map(rule);
    let notifications = view
        .errors
        .iter()
        .map(|error| json!({"level": "error", "message": message(error)}));
    let level = level(view.policy, Verdict::Warn);
    let warnings = view.warnings.iter();
    let unmatched = warnings.map(|text| json!({"level": level, "message": message(text)}));
    let log = json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "kcompat", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Value>()}},
            "invocations": [{
                "executionSuccessful": view.errors.is_empty(),
                "toolExecutionNotifications": notifications.collect::<Value>(),
                "toolConfigurationNotifications": unmatched.collect::<Value>(),
            }],
            "properties": {"objects": view.objects},
            "results": diagnostics.iter().map(|diagnostic| result(view, &repository, diagnostic)).collect::<Value>(),
        }],
    });
    Ok(serde_json::to_string_pretty(&log)? + "\n")
}

fn rule(code: Code) -> Value {
    json!({
        "id": code.name(),
        "shortDescription": message(code.meaning()),
        "fullDescription": message(code.meaning()),
        "help": message(code.fix()),
    })
}

/// Returns a message object. Brackets would make links and braces placeholders, so both are escaped.
fn message(text: &str) -> Value {
    let text = escape_controls(text)
        .replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]");
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

fn level(policy: ExitPolicy, verdict: Verdict) -> &'static str {
    match (policy.for_verdict(verdict), verdict) {
        (Conclusion::Fail, _) => "error",
        (_, Verdict::Ok | Verdict::Skipped) => "note",
        _ => "warning",
    }
}

fn result(view: &CheckView<'_>, repository: &Repository<'_>, diagnostic: &Diagnostic<'_>) -> Value {
    let finding = diagnostic.finding;
    let places = diagnostic.places().map(|place| format!("In {place}"));
    let source = finding.location.iter().map(|at| format!("At {at}"));
    let sentences = [finding.message.clone()]
        .into_iter()
        .chain(source)
        .chain(diagnostic.notes())
        .chain(places)
        .chain([format!("Help: {}", finding.help)]);
    let kernels: BTreeSet<_> = diagnostic
        .occurrences
        .iter()
        .flat_map(|occurrence| &occurrence.kernels)
        .collect();
    let mut result = json!({
        "ruleId": finding.code.name(),
        "level": level(view.policy, if finding.baselined { Verdict::Skipped } else { finding.verdict }),
        "message": message(&sentences.collect::<Vec<_>>().join(". ")),
        "locations": [{"physicalLocation": physical_location(repository, diagnostic)}],
        "properties": {"verdict": finding.verdict, "subject": diagnostic.input, "kernels": kernels, "basis": diagnostic.basis},
    });
    if !finding.log.is_empty() {
        result["properties"]["log"] = json!(finding.log);
    }
    if view.has_baseline {
        result["baselineState"] = json!(if finding.baselined {
            "unchanged"
        } else {
            "new"
        });
    }
    let known = finding.baselined.then_some("it is in the baseline");
    if let Some(reason) = finding.accepted.as_deref().or(known) {
        result["suppressions"] = json!([{"kind": "external", "justification": reason}]);
    }
    result
}

/// Returns the finding's line in the repository. A finding that has none there, such as one in a
/// system header, is put at the top of its input.
fn physical_location(repository: &Repository<'_>, diagnostic: &Diagnostic<'_>) -> Value {
    let location = diagnostic.finding.location.as_ref();
    let source = location.and_then(|location| Some((repository.source(location)?, location)));
    let (file, line, column, width) = match source {
        Some((file, at)) => (file, at.line, at.column, at.text.encode_utf16().count()),
        None => {
            let name = || {
                Path::new(diagnostic.input)
                    .file_name()
                    .unwrap_or_default()
                    .into()
            };
            (
                repository.input(diagnostic.input).unwrap_or_else(name),
                1,
                1,
                0,
            )
        }
    };
    let (line, column) = (line.max(1), column.max(1));
    let uri = percent_encode(file.as_os_str().as_encoded_bytes(), ENCODED_IN_PATH);
    json!({
        "artifactLocation": {"uri": uri.to_string(), "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": line, "startColumn": column, "endLine": line, "endColumn": width.max(column as usize) + 1},
    })
}
