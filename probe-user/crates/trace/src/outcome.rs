//! Checks the read paths against a kernel, for `check --builtin`, `doctor` and `trace`.

use anyhow::Result;
use kcompat_kernel::Kernel;
use kcompat_report::{BUILTIN, Basis, CheckResult, Finding, Verdict};

use crate::{
    object::{DEFAULT_RING_KIB, PreparedObject},
    paths::ReadPath,
    plan::{
        obstacle::Obstacle,
        planner::{Options, Plan},
    },
    recording::Filter,
};

/// The read paths that the user asked for, and how to hook them.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Each of these must work. If it is empty, all are tried. One that works is then enough, unless
    /// the kernel has RDMA modules.
    pub named: Vec<ReadPath>,
    pub options: Options,
}

impl Selection {
    /// Returns the read paths to try, in the order of reports.
    pub(crate) fn read_paths(&self) -> Vec<ReadPath> {
        let mut read_paths = ReadPath::ALL.to_vec();
        read_paths.retain(|path| self.named.is_empty() || self.named.contains(path));
        read_paths
    }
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
    /// Whether the user named the read path, or the kernel's RDMA modules call for it.
    pub is_needed: bool,
    loads: bool,
}

impl Outcome {
    fn new(kernel: &Kernel, read_path: ReadPath, selection: &Selection) -> Self {
        let plan = read_path.plan(kernel, selection.options);
        let is_needed = selection.named.contains(&read_path) || read_path.is_needed_on(kernel);
        let mut findings: Vec<_> = plan.obstacles.iter().map(Finding::from).collect();
        let loads = Verdict::worst(&findings) != Verdict::Fail;
        for (finding, obstacle) in findings.iter_mut().zip(&plan.obstacles) {
            if loads && is_needed && obstacle.hides_calls() {
                finding.verdict = Verdict::Fail;
            }
        }
        // After a certain failure, more evidence would change nothing.
        findings.retain(|finding| loads || finding.verdict == Verdict::Fail);
        Self {
            kernel: kernel.label().to_owned(),
            read_path,
            plan,
            verdict: Verdict::worst(&findings),
            findings,
            is_needed,
            loads,
        }
    }

    /// Whether `trace` would try to attach the read path.
    pub fn loads(&self) -> bool {
        self.loads
    }

    /// Whether calls of a necessary read path would go unseen.
    pub fn is_gap(&self) -> bool {
        self.is_needed && self.verdict == Verdict::Fail
    }

    /// Replaces what was unknown with the running kernel's answer.
    pub(crate) fn settle(&mut self, refusal: Option<&Obstacle>) {
        self.findings
            .retain(|finding| finding.verdict != Verdict::Unknown);
        if let Some(refusal) = refusal {
            self.loads = matches!(refusal, Obstacle::AttachRefused { group: Some(_), .. });
            let mut finding = Finding::from(refusal);
            if self.loads && !refusal.hides_calls() {
                finding.verdict = Verdict::Warn;
            }
            self.findings.push(finding);
        }
        self.verdict = Verdict::worst(&self.findings);
    }

    /// Returns the object that `trace` would load on the kernel by default, if it would load one.
    pub fn object(&self) -> Result<Option<PreparedObject>> {
        let (filter, ring_bytes) = (Filter::default(), DEFAULT_RING_KIB << 10);
        let prepare =
            |arch| PreparedObject::new(arch, self.read_path, &self.plan, &filter, ring_bytes, 0);
        self.plan
            .arch
            .filter(|_| self.loads())
            .map(prepare)
            .transpose()
    }
}

/// Checks the selected read paths on `kernel`.
pub fn check(kernel: &Kernel, selection: &Selection) -> Vec<Outcome> {
    let mut outcomes: Vec<_> = (selection.read_paths().into_iter())
        .map(|read_path| Outcome::new(kernel, read_path, selection))
        .collect();
    if outcomes.iter().any(Outcome::loads) {
        for outcome in outcomes
            .iter_mut()
            .filter(|outcome| !outcome.loads && !outcome.is_needed)
        {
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
