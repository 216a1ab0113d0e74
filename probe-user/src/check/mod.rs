//! From what a probe needs of a kernel to findings and a verdict.
//!
//! Incompatibility is a finding, not an error, and missing evidence is never `ok`.

mod builtin;
mod finding;

pub use self::finding::{Finding, Verdict};
use crate::{
    kernel::Kernel,
    plan::{Options, Plan, Probe},
};

/// The verdict on one of kcompat's own probes on one kernel.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The kernel's label.
    pub kernel: String,
    pub plan: Plan,
    pub verdict: Verdict,
    pub findings: Vec<Finding>,
}

/// Checks each of `probes` on `kernel`.
pub fn builtin(kernel: &Kernel, probes: &[Probe], options: Options) -> Vec<Outcome> {
    let check = |&probe: &Probe| {
        let plan = Plan::new(kernel, probe, options);
        let mut findings: Vec<_> = plan.obstacles.iter().map(builtin::finding).collect();
        let verdict = findings
            .iter()
            .map(|finding| finding.verdict)
            .max()
            .unwrap_or(Verdict::Ok);
        // Once it is known to fail, more evidence would change nothing.
        findings.retain(|finding| verdict != Verdict::Fail || finding.verdict == Verdict::Fail);
        Outcome {
            kernel: kernel.label().to_owned(),
            plan,
            verdict,
            findings,
        }
    };
    probes.iter().map(check).collect()
}
