//! Checks the read paths against a kernel, for `check --builtin`, `doctor` and `trace`.

use anyhow::Result;
use kcompat_kernel::Kernel;
use kcompat_report::{BUILTIN, Basis, CheckResult, Finding, Verdict};

use crate::{
    object::{DEFAULT_RING_KIB, PreparedObject},
    paths::ReadPath,
    plan::planner::{Options, Plan},
    recording::Filter,
};

/// The read paths that the user asked for, and how to hook them.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Each of these must work. If it is empty, all are tried, and one that works is enough.
    pub named: Vec<ReadPath>,
    pub options: Options,
}

/// The verdict on one read path on one kernel.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The kernel's label.
    pub kernel: String,
    pub read_path: ReadPath,
    pub plan: Plan,
    pub verdict: Verdict,
    pub findings: Vec<Finding>,
}

impl Outcome {
    fn new(kernel: &Kernel, read_path: ReadPath, options: Options) -> Self {
        let plan = read_path.plan(kernel, options);
        let mut findings: Vec<_> = plan.obstacles.iter().map(Finding::from).collect();
        let verdict = Verdict::worst(&findings);
        // After a certain failure, more evidence would change nothing.
        findings.retain(|finding| verdict != Verdict::Fail || finding.verdict == Verdict::Fail);
        Self {
            kernel: kernel.label().to_owned(),
            read_path,
            plan,
            verdict,
            findings,
        }
    }

    /// Whether `trace` would try to attach the read path.
    pub fn loads(&self) -> bool {
        !matches!(self.verdict, Verdict::Fail | Verdict::Skipped)
    }

    /// Returns the object that `trace` would load on the kernel by default, if it would load one.
    pub fn object(&self) -> Result<Option<PreparedObject>> {
        let (filter, ring_bytes) = (Filter::default(), DEFAULT_RING_KIB << 10);
        let prepare = |arch| {
            PreparedObject::new(
                arch,
                self.read_path,
                &self.plan.globals,
                &filter,
                ring_bytes,
                0,
            )
        };
        self.plan
            .arch
            .filter(|_| self.loads())
            .map(prepare)
            .transpose()
    }
}

/// Checks the selected read paths on `kernel`.
pub fn check(kernel: &Kernel, selection: &Selection) -> Vec<Outcome> {
    let named = &selection.named;
    let mut outcomes: Vec<_> = (ReadPath::ALL.iter())
        .filter(|read_path| named.is_empty() || named.contains(read_path))
        .map(|&read_path| Outcome::new(kernel, read_path, selection.options))
        .collect();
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
        let hooks = plan.iter().flat_map(|plan| &plan.hooks);
        let globals = plan.iter().flat_map(|plan| &plan.globals);
        Self {
            subject: BUILTIN.to_owned(),
            program: outcome.read_path.name().to_owned(),
            section: None,
            kernel: outcome.kernel.clone(),
            loader: Some("aya"),
            verdict: outcome.verdict,
            loads: None,
            basis: Basis::Predicted,
            findings: outcome.findings.clone(),
            load: None,
            verifier_log: None,
            hooks: hooks.map(|hook| hook.attachment.clone()).collect(),
            offsets: globals.map(|global| global.value.clone()).collect(),
            relocations: Vec::new(),
        }
    }
}
