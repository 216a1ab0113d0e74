//! The verdict on one thing on one kernel.

use super::{Finding, Outcome, Verdict};
use crate::{kernel::Kernel, plan::Plan};

/// The subject of kcompat's own probes.
pub const BUILTIN: &str = "builtin";

#[derive(Clone, Debug)]
pub struct Judgement {
    /// The object's path, the lock file, or [`BUILTIN`].
    pub subject: String,
    /// The program, the pinned name or the probe.
    pub program: String,
    /// A program's section.
    pub section: Option<String>,
    /// The kernel's label.
    pub kernel: String,
    pub verdict: Verdict,
    pub findings: Vec<Finding>,
    /// What `trace` does there, for a probe that it would attach.
    pub plan: Option<Plan>,
    /// What each of a program's relocations comes to, if that was asked for.
    pub relocations: Vec<Relocated>,
}

/// The result of one CO-RE relocation.
#[derive(Clone, Debug, schemars::JsonSchema, serde::Serialize)]
pub struct Relocated {
    /// The instruction, counted from the start of its function.
    pub instruction: usize,
    /// libbpf's name for what is asked, such as `byte_off`.
    pub kind: &'static str,
    /// Such as `task_struct.pid`.
    pub path: String,
    /// The compiler's indices for the path, such as `0:2`.
    pub access: String,
    /// Whether the kernel has what is asked about.
    pub found: bool,
    /// Null if the loader makes the instruction invalid.
    pub value: Option<u64>,
}

impl Judgement {
    pub(super) fn new(subject: &str, program: &str, kernel: &Kernel, found: Vec<Finding>) -> Self {
        let mut findings: Vec<Finding> = Vec::new();
        for finding in found {
            if !findings.iter().any(|known| known.is_like(&finding)) {
                findings.push(finding);
            }
        }
        Self {
            subject: subject.to_owned(),
            program: program.to_owned(),
            section: None,
            kernel: kernel.label().to_owned(),
            verdict: Verdict::of(&findings),
            findings,
            plan: None,
            relocations: Vec::new(),
        }
    }

    /// Sets it aside, for the reason that `finding` gives.
    pub(super) fn skip(&mut self, finding: Finding) {
        self.findings.insert(0, finding);
        self.verdict = Verdict::Skipped;
        for finding in &mut self.findings {
            finding.verdict = Verdict::Skipped;
        }
    }
}

impl From<Outcome> for Judgement {
    fn from(outcome: Outcome) -> Self {
        let loads = outcome.loads();
        Self {
            subject: BUILTIN.to_owned(),
            program: outcome.plan.probe.name().to_owned(),
            section: None,
            kernel: outcome.kernel,
            verdict: outcome.verdict,
            findings: outcome.findings,
            plan: loads.then_some(outcome.plan),
            relocations: Vec::new(),
        }
    }
}
