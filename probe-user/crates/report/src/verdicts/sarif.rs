//! The findings as SARIF 2.1.0, which code hosts show beside the source.

use std::{collections::BTreeSet, fmt::Write as _, path::Path};

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    View,
    group::{self, Group},
};
use crate::{Verdict, escape_controls};

pub fn render(view: View<'_>) -> Result<String> {
    let mut groups = group::groups(view.results);
    groups.retain(|group| {
        group.finding.verdict != Verdict::Skipped || group.finding.accepted.is_some()
    });
    let codes: BTreeSet<_> = groups.iter().map(|group| group.finding.code).collect();
    let rules = codes
        .iter()
        .map(|code| json!({"id": code.name(), "shortDescription": {"text": code.meaning()}}));
    let notifications = view
        .errors
        .iter()
        .map(|error| json!({"level": "error", "message": message(error)}));
    let level = if view.denies_warnings {
        "error"
    } else {
        "warning"
    };
    let unmatched =
        (view.warnings.iter()).map(|text| json!({"level": level, "message": message(text)}));
    let log = json!({
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "kcompat", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Value>()}},
            "invocations": [{
                "executionSuccessful": view.errors.is_empty(),
                "toolExecutionNotifications": notifications.collect::<Value>(),
                "toolConfigurationNotifications": unmatched.collect::<Value>(),
            }],
            "results": groups.iter().map(|group| result(view, group)).collect::<Value>(),
        }],
    });
    Ok(serde_json::to_string_pretty(&log)? + "\n")
}

/// In a message, brackets make links and braces make placeholders.
fn message(text: &str) -> Value {
    let text = escape_controls(text)
        .replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]");
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

fn result(view: View<'_>, group: &Group<'_>) -> Value {
    let finding = group.finding;
    let level = match finding.verdict {
        Verdict::Fail => "error",
        Verdict::Warn if view.denies_warnings => "error",
        Verdict::Warn | Verdict::Unknown => "warning",
        Verdict::Ok | Verdict::Skipped => "note",
    };
    let places = group.places().map(|place| format!("In {place}"));
    let sentences = [finding.message.clone()]
        .into_iter()
        .chain(group.notes())
        .chain(places)
        .chain([format!("Help: {}", finding.help)]);
    let file = finding
        .location
        .as_ref()
        .map_or(group.subject, |location| &location.file);
    let mut place = json!({"artifactLocation": {"uri": uri(file, view.root)}});
    if let Some(location) = &finding.location {
        place["region"] =
            json!({"startLine": location.line, "startColumn": location.column.max(1)});
    }
    let kernels: BTreeSet<_> = group
        .cases
        .iter()
        .flat_map(|(_, kernels)| kernels)
        .collect();
    let mut result = json!({
        "ruleId": finding.code.name(),
        "level": level,
        "message": message(&sentences.collect::<Vec<_>>().join(". ")),
        "locations": [{"physicalLocation": place}],
        "properties": {"verdict": finding.verdict, "subject": group.subject, "kernels": kernels},
    });
    if let Some(reason) = &finding.accepted {
        result["suppressions"] = json!([{"kind": "external", "justification": reason}]);
    }
    result
}

/// `file` from `root` on, as code hosts want it.
fn uri(file: &str, root: &Path) -> String {
    let path = Path::new(file);
    let path = path
        .strip_prefix(root)
        .or_else(|_| path.strip_prefix("."))
        .unwrap_or(path);
    let mut uri = if path.has_root() {
        "file://".to_owned()
    } else {
        String::new()
    };
    for &byte in path.as_os_str().as_encoded_bytes() {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            uri.push(byte.into());
        } else {
            let _ = write!(uri, "%{byte:02X}");
        }
    }
    uri
}
