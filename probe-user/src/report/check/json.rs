//! The verdicts as JSON.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    check::{BUILTIN, Finding, Judgement, Outcome, Relocated, Verdict},
    plan::{Hook, Offset},
};

#[derive(JsonSchema, Serialize)]
pub struct Body<'a> {
    results: Vec<Entry<'a>>,
    /// Entries of the config that match nothing, and objects that no kernel is for. `--deny-warnings` fails the run for them.
    warnings: &'a [String],
}

/// The verdict on one program on one kernel.
#[derive(JsonSchema, Serialize)]
pub struct Entry<'a> {
    /// The object's path as it was given, the lock file, or `builtin` for kcompat's own probes.
    subject: &'a str,
    /// The program, the pinned name or the probe; `*` where no object applies to the kernel.
    program: &'a str,
    /// A program's section.
    #[serde(skip_serializing_if = "Option::is_none")]
    section: Option<&'a str>,
    /// The kernel's label.
    kernel: &'a str,
    verdict: Verdict,
    findings: &'a [Finding],
    /// What `trace` attaches there; empty unless it is one of kcompat's probes that may work.
    hooks: &'a [Hook],
    /// What `trace` passes to the program there; empty likewise.
    offsets: &'a [Offset],
    /// With `--relocations`.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    relocations: &'a [Relocated],
}

impl<'a> Body<'a> {
    pub fn new(results: &'a [Judgement], warnings: &'a [String]) -> Self {
        let entry = |result: &'a Judgement| Entry {
            subject: &result.subject,
            program: &result.program,
            section: result.section.as_deref(),
            kernel: &result.kernel,
            verdict: result.verdict,
            findings: &result.findings,
            hooks: result.plan.as_ref().map_or(&[], |plan| &plan.hooks),
            offsets: result.plan.as_ref().map_or(&[], |plan| &plan.offsets),
            relocations: &result.relocations,
        };
        Self {
            results: results.iter().map(entry).collect(),
            warnings,
        }
    }
}

impl<'a> From<&'a Outcome> for Entry<'a> {
    fn from(outcome: &'a Outcome) -> Self {
        let (plan, loads) = (&outcome.plan, outcome.loads());
        Self {
            subject: BUILTIN,
            program: plan.probe.name(),
            section: None,
            kernel: &outcome.kernel,
            verdict: outcome.verdict,
            findings: &outcome.findings,
            hooks: if loads { &plan.hooks } else { &[] },
            offsets: if loads { &plan.offsets } else { &[] },
            relocations: &[],
        }
    }
}
