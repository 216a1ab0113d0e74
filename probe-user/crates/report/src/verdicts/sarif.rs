//! The findings as SARIF 2.1.0, which code hosts show beside the source.

use std::{collections::BTreeSet, path::Path};

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::view::CheckView;
use crate::{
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

pub fn render(view: &CheckView<'_>) -> Result<String> {
    let mut diagnostics = Diagnostic::group(view.results);
    diagnostics.retain(|Diagnostic { finding, .. }| {
        finding.verdict != Verdict::Skipped || finding.accepted.is_some()
    });
    let codes: BTreeSet<_> = diagnostics
        .iter()
        .map(|diagnostic| diagnostic.finding.code)
        .collect();
    let rules = codes
        .iter()
        .map(|code| json!({"id": code.name(), "shortDescription": {"text": code.meaning()}}));
    let notifications = view
        .errors
        .iter()
        .map(|error| json!({"level": "error", "message": message(error)}));
    let level = level(view.policy, Verdict::Warn);
    let warnings = view.warnings.iter();
    let unmatched = warnings.map(|text| json!({"level": level, "message": message(text)}));
    let log = json!({
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "kcompat", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Value>()}},
            "invocations": [{
                "executionSuccessful": view.errors.is_empty(),
                "toolExecutionNotifications": notifications.collect::<Value>(),
                "toolConfigurationNotifications": unmatched.collect::<Value>(),
            }],
            "properties": {"objects": view.objects},
            "results": diagnostics.iter().map(|diagnostic| result(view, diagnostic)).collect::<Value>(),
        }],
    });
    Ok(serde_json::to_string_pretty(&log)? + "\n")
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

fn result(view: &CheckView<'_>, diagnostic: &Diagnostic<'_>) -> Value {
    let finding = diagnostic.finding;
    let places = diagnostic.places().map(|place| format!("In {place}"));
    let sentences = [finding.message.clone()]
        .into_iter()
        .chain(diagnostic.notes())
        .chain(places)
        .chain([format!("Help: {}", finding.help)]);
    let file = finding
        .location
        .as_ref()
        .map_or(diagnostic.input, |location| &location.file);
    let mut place = json!({"artifactLocation": {"uri": uri(file, view.root)}});
    if let Some(location) = &finding.location {
        place["region"] =
            json!({"startLine": location.line, "startColumn": location.column.max(1)});
    }
    let kernels: BTreeSet<_> = diagnostic
        .occurrences
        .iter()
        .flat_map(|occurrence| &occurrence.kernels)
        .collect();
    let mut result = json!({
        "ruleId": finding.code.name(),
        "level": level(view.policy, finding.verdict),
        "message": message(&sentences.collect::<Vec<_>>().join(". ")),
        "locations": [{"physicalLocation": place}],
        "properties": {"verdict": finding.verdict, "subject": diagnostic.input, "kernels": kernels, "basis": diagnostic.basis},
    });
    if !finding.log.is_empty() {
        result["properties"]["log"] = json!(finding.log);
    }
    if let Some(reason) = &finding.accepted {
        result["suppressions"] = json!([{"kind": "external", "justification": reason}]);
    }
    result
}

/// Returns the URI of `file`, relative to `root` where possible, as code hosts expect.
fn uri(file: &str, root: &Path) -> String {
    let path = Path::new(file);
    let path = path
        .strip_prefix(root)
        .or_else(|_| path.strip_prefix("."))
        .unwrap_or(path);
    let scheme = if path.has_root() { "file://" } else { "" };
    let encoded = percent_encode(path.as_os_str().as_encoded_bytes(), ENCODED_IN_PATH);
    format!("{scheme}{encoded}")
}
