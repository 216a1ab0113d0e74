//! Which findings fail a run. The exit status, JUnit and SARIF all follow this policy.

use crate::{
    finding::Verdict,
    result::{CheckResult, ObjectResult},
};

/// What some findings mean for the run. Where several apply, the greatest wins.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Conclusion {
    Pass,
    /// Nothing failed, but evidence was missing.
    Inconclusive,
    Fail,
}

/// How strictly a run treats warnings and missing evidence.
#[derive(Clone, Copy, Debug, Default)]
pub struct ExitPolicy {
    /// Whether a warning fails the run.
    pub deny_warnings: bool,
    /// Whether a finding that is `unknown` passes.
    pub allow_unknown: bool,
}

impl ExitPolicy {
    /// Returns the conclusion from one finding that has `verdict`.
    pub(crate) fn for_verdict(self, verdict: Verdict) -> Conclusion {
        match verdict {
            Verdict::Fail => Conclusion::Fail,
            Verdict::Warn if self.deny_warnings => Conclusion::Fail,
            Verdict::Unknown if !self.allow_unknown => Conclusion::Inconclusive,
            Verdict::Skipped | Verdict::Ok | Verdict::Warn | Verdict::Unknown => Conclusion::Pass,
        }
    }

    /// Returns the conclusion from one result. Every finding counts, so that a warning is denied
    /// even where the result's verdict is `unknown`.
    pub(crate) fn for_result(self, result: &CheckResult) -> Conclusion {
        let findings = result.findings.iter();
        findings
            .map(|finding| self.for_verdict(finding.verdict))
            .fold(Conclusion::Pass, Conclusion::max)
    }

    /// Returns the conclusion from a run's `results`, its whole `objects`, and the `warnings` about
    /// its config.
    pub fn for_run(
        self,
        results: &[CheckResult],
        objects: &[ObjectResult],
        warnings: &[String],
    ) -> Conclusion {
        let warnings = warnings.iter().map(|_| self.for_verdict(Verdict::Warn));
        let results = results.iter().map(|result| self.for_result(result));
        // Any lesser verdict of an object comes from one of its programs.
        let objects = (objects
            .iter()
            .filter(|object| object.verdict == Verdict::Fail))
        .map(|_| Conclusion::Fail);
        results
            .chain(objects)
            .chain(warnings)
            .fold(Conclusion::Pass, Conclusion::max)
    }
}
