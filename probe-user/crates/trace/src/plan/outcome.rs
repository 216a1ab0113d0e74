//! The verdict on each built-in probe.

use kcompat_kernel::Kernel;
use kcompat_report::{BUILTIN, CheckResult, Finding, Offset, Verdict};

use super::{Options, Plan, ReadPath, findings};

/// The verdict on one of kcompat's own probes on one kernel.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The kernel's label.
    pub kernel: String,
    pub read_path: ReadPath,
    pub plan: Plan,
    pub verdict: Verdict,
    pub findings: Vec<Finding>,
}

/// Which probes are wanted, and how.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Each of these must work. With none, all are tried, and one that works is enough.
    pub named: Vec<ReadPath>,
    pub options: Options,
}

impl Outcome {
    /// Whether `trace` would try to attach it.
    pub fn loads(&self) -> bool {
        !matches!(self.verdict, Verdict::Fail | Verdict::Skipped)
    }

    /// Its findings, each with what to do, on a line each.
    pub fn reasons(&self) -> String {
        let reasons = self.findings.iter().map(Finding::to_string);
        reasons.collect::<Vec<_>>().join("\n")
    }
}

/// Checks the selected probes on `kernel`.
pub fn check(kernel: &Kernel, selection: &Selection) -> Vec<Outcome> {
    let check = |probe: ReadPath| {
        let plan = Plan::new(kernel, probe, selection.options);
        let mut findings: Vec<_> = plan.obstacles.iter().map(findings::finding).collect();
        let verdict = Verdict::worst(&findings);
        // Once it is known to fail, more evidence would change nothing.
        findings.retain(|finding| verdict != Verdict::Fail || finding.verdict == Verdict::Fail);
        Outcome {
            kernel: kernel.label().to_owned(),
            read_path: probe,
            plan,
            verdict,
            findings,
        }
    };
    let named = &selection.named;
    let is_selected = |probe: &ReadPath| named.is_empty() || named.contains(probe);
    let probes = ReadPath::ALL.into_iter().filter(is_selected);
    let mut outcomes: Vec<_> = probes.map(check).collect();
    if named.is_empty() && outcomes.iter().any(Outcome::loads) {
        for outcome in outcomes.iter_mut().filter(|outcome| !outcome.loads()) {
            outcome.verdict = Verdict::Skipped;
            for finding in &mut outcome.findings {
                finding.verdict = Verdict::Skipped;
            }
        }
    }
    outcomes
}

impl From<&Outcome> for CheckResult {
    fn from(outcome: &Outcome) -> Self {
        let plan = outcome.loads().then_some(&outcome.plan);
        let offsets = plan.iter().flat_map(|plan| &plan.offsets);
        Self {
            subject: BUILTIN.to_owned(),
            program: outcome.plan.probe.name().to_owned(),
            section: None,
            kernel: outcome.kernel.clone(),
            verdict: outcome.verdict,
            findings: outcome.findings.clone(),
            hooks: plan
                .iter()
                .flat_map(|plan| &plan.hooks)
                .map(Into::into)
                .collect(),
            offsets: offsets
                .map(|one| Offset {
                    path: one.path,
                    offset: one.offset,
                })
                .collect(),
            relocations: Vec::new(),
        }
    }
}
