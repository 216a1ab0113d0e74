//! Which findings fail a run. The exit status, JUnit and SARIF all follow this policy.

use foldhash::HashSet;

use crate::{
    code::Code,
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

    /// Returns the conclusion from one result. Every new finding counts, so that a warning is denied
    /// even where the result's verdict is `unknown`.
    pub(crate) fn for_result(self, result: &CheckResult) -> Conclusion {
        let findings = result.findings.iter().filter(|finding| finding.is_new());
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
        // Any other verdict of an object comes from one of its programs.
        let objects = clashing_objects(results, objects).map(|_| Conclusion::Fail);
        let results = results.iter().map(|result| self.for_result(result));
        results
            .chain(objects)
            .chain(warnings)
            .fold(Conclusion::Pass, Conclusion::max)
    }
}

/// Returns the objects that fail since their programs do not load together, unless the baseline
/// has that.
pub(crate) fn clashing_objects<'a>(
    results: &'a [CheckResult],
    objects: &'a [ObjectResult],
) -> impl Iterator<Item = &'a ObjectResult> {
    let clashes = |result: &&CheckResult| {
        (result.findings.iter()).any(|it| it.code == Code::ObjectRefused && it.is_new())
    };
    let clashes: HashSet<_> = (results.iter().filter(clashes))
        .map(|result| (&result.subject, &result.kernel))
        .collect();
    objects.iter().filter(move |object| {
        object.verdict == Verdict::Fail && clashes.contains(&(&object.subject, &object.kernel))
    })
}
