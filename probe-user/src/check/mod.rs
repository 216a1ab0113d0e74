//! From what a probe needs of a kernel to findings and a verdict.
//!
//! Incompatibility is a finding, not an error, and missing evidence is never `ok`.

mod builtin;
mod code;
mod facts;
mod finding;
mod judgement;
mod object;
mod pinned;
mod policy;

use anyhow::Result;
use rayon::prelude::*;

pub use self::{
    code::Code,
    finding::{Finding, Verdict},
    judgement::{BUILTIN, Judgement, Relocated},
    policy::{Accept, Inputs, KernelFilter, ObjectFilter, Policy, Rule, Setting, Unmatched},
};
use crate::{
    kernel::Kernel,
    lock::Lock,
    plan::{Options, Plan, Probe},
    program::Object,
};

/// All that one run checks on each kernel.
#[derive(Default)]
pub struct Job {
    pub objects: Vec<Object>,
    pub lock: Option<Lock>,
    /// How far inside a pinned type a change counts.
    pub depth: Option<usize>,
    pub builtin: Option<Selection>,
    pub policy: Policy,
}

impl Job {
    /// It is an error if the kernel's BTF is damaged.
    pub fn run(&self, kernel: &Kernel) -> Result<Vec<Judgement>> {
        let mut all = self.objects(kernel);
        if let Some(lock) = &self.lock {
            all.extend(pinned::judge(kernel, lock, self.depth)?);
        }
        let probes = self
            .builtin
            .iter()
            .flat_map(|selection| builtin(kernel, selection));
        all.extend(probes.map(Judgement::from));
        self.policy.apply(kernel, &mut all);
        // Once it is known to fail, more evidence would change nothing.
        for judgement in all.iter_mut().filter(|one| one.verdict == Verdict::Fail) {
            judgement
                .findings
                .retain(|finding| finding.verdict != Verdict::Unknown);
        }
        Ok(all)
    }

    /// The subject and the program of each result that it would give.
    fn rows(&self) -> impl Iterator<Item = (&str, String)> {
        let programs = self.objects.iter().flat_map(|object| {
            (object.programs.iter()).map(|program| (object.name.as_str(), program.name.clone()))
        });
        let pins = (self.lock.iter())
            .flat_map(|lock| (lock.pins.iter()).map(|pin| (lock.name.as_str(), pin.name.clone())));
        let probes = (self.builtin.iter())
            .flat_map(|_| Probe::ALL.map(|probe| (BUILTIN, probe.name().to_owned())));
        programs.chain(pins).chain(probes)
    }

    fn objects(&self, kernel: &Kernel) -> Vec<Judgement> {
        let Some(first) = self.objects.first() else {
            return Vec::new();
        };
        let target = object::Target::new(kernel);
        let judge = |object| object::judge(&target, object, &self.policy);
        let mut all: Vec<_> = self.objects.par_iter().flat_map_iter(judge).collect();
        if all.iter().all(|one| one.verdict == Verdict::Skipped) {
            let help = "build an object for this kernel's architecture, or leave the kernel out";
            let finding = Finding::fail(
                Code::NothingApplies,
                "no object was built for this kernel",
                help,
            );
            all.push(Judgement::new(&first.name, "*", kernel, vec![finding]));
        }
        all
    }
}

/// The verdict on one of kcompat's own probes on one kernel.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The kernel's label.
    pub kernel: String,
    pub plan: Plan,
    pub verdict: Verdict,
    pub findings: Vec<Finding>,
}

/// Which probes are wanted, and how.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Each of these must work. With none, all are tried, and one that works is enough.
    pub named: Vec<Probe>,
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
pub fn builtin(kernel: &Kernel, selection: &Selection) -> Vec<Outcome> {
    let check = |probe: Probe| {
        let plan = Plan::new(kernel, probe, selection.options);
        let mut findings: Vec<_> = plan.obstacles.iter().map(builtin::finding).collect();
        let verdict = Verdict::of(&findings);
        // Once it is known to fail, more evidence would change nothing.
        findings.retain(|finding| verdict != Verdict::Fail || finding.verdict == Verdict::Fail);
        Outcome {
            kernel: kernel.label().to_owned(),
            plan,
            verdict,
            findings,
        }
    };
    let named = &selection.named;
    let is_selected = |probe: &Probe| named.is_empty() || named.contains(probe);
    let probes = Probe::ALL.into_iter().filter(is_selected);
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
