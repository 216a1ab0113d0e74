//! The results of `check` as JSON.

use schemars::JsonSchema;
use serde::Serialize;

use super::support::Support;
use crate::{
    finding::{Finding, Verdict},
    result::{Attachment, Basis, CheckResult, Load, ObjectResult, Offset, RelocationResult},
};

#[derive(JsonSchema, Serialize)]
pub struct Body<'a> {
    results: Vec<Entry<'a>>,
    /// The verdict on each object as a whole, on each kernel.
    objects: &'a [ObjectResult],
    /// The kernels on which everything works, by distribution and architecture.
    support: Vec<Support<'a>>,
    /// Entries of the config or the baseline that match nothing, objects built for no kernel's architecture, and files in an archive that could not be searched. `--deny-warnings` fails the run for them.
    warnings: &'a [String],
}

/// The verdict on one program on one kernel.
#[derive(JsonSchema, Serialize)]
pub struct Entry<'a> {
    /// The object's path as it was given, the lock file, or `builtin` for kcompat's own probes.
    subject: &'a str,
    /// The program, the pinned name or the read path; `*` where no object applies to the kernel.
    program: &'a str,
    /// A program's section.
    #[serde(skip_serializing_if = "Option::is_none")]
    section: Option<&'a str>,
    /// The kernel's label.
    kernel: &'a str,
    /// The library whose rules apply: `libbpf`, `cilium` or `aya`. Null for a pinned name.
    loader: Option<&'a str>,
    verdict: Verdict,
    basis: Basis,
    /// Whether an object's program loads, whatever becomes of attaching it. Absent if that is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    loads: Option<bool>,
    findings: &'a [Finding],
    /// Present if a booted kernel loaded the program.
    #[serde(skip_serializing_if = "Option::is_none")]
    load: Option<Load>,
    /// With `--verifier-log`, the whole log of a program that the verifier refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    verifier_log: Option<&'a str>,
    /// The hooks that `trace` would attach; empty except for a read path that may work.
    hooks: &'a [Attachment],
    /// The offsets that `trace` would pass to its programs; empty likewise.
    offsets: &'a [Offset],
    /// With `--relocations`.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    relocations: &'a [RelocationResult],
}

impl<'a> Body<'a> {
    pub(super) fn new(
        results: &'a [CheckResult],
        objects: &'a [ObjectResult],
        support: Vec<Support<'a>>,
        warnings: &'a [String],
    ) -> Self {
        Self {
            results: results.iter().map(Entry::from).collect(),
            objects,
            support,
            warnings,
        }
    }
}

impl<'a> From<&'a CheckResult> for Entry<'a> {
    fn from(result: &'a CheckResult) -> Self {
        Self {
            subject: &result.subject,
            program: &result.program,
            section: result.section.as_deref(),
            kernel: &result.kernel,
            loader: result.loader,
            loads: result.loads,
            verdict: result.verdict,
            basis: result.basis,
            findings: &result.findings,
            load: result.load,
            verifier_log: result.verifier_log.as_deref(),
            hooks: &result.hooks,
            offsets: &result.offsets,
            relocations: &result.relocations,
        }
    }
}
