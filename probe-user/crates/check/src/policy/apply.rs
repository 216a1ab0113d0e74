//! Applies `[[skip]]`, `[[alternatives]]` and `[[accept]]`, in that order, to a kernel's results.

use kcompat_kernel::Kernel;
use kcompat_report::{CheckResult, Verdict};

use super::{entries::Policy, scope::Rule};
use crate::{
    diagnostic::{Problem, ProgramFault},
    wording,
};

impl Policy {
    /// Applies the config to all the `results` of `kernel`.
    pub fn apply(&self, kernel: &Kernel, results: &mut [CheckResult]) {
        for result in unskipped(results) {
            if let Some(rule) = self.skips.iter().find(|rule| rule.applies(result, kernel)) {
                let (reason, place) = (rule.value.clone(), rule.place.clone());
                result.findings.clear();
                skip(result, ProgramFault::Skipped { reason, place });
            }
        }
        for rule in &self.alternatives {
            apply_alternatives(rule, results);
        }
        for result in unskipped(results) {
            self.accept(kernel, result);
        }
    }

    /// An accepted failure is still no success, so its program counts as skipped.
    fn accept(&self, kernel: &Kernel, result: &mut CheckResult) {
        let rules: Vec<_> = (self.accepted.iter())
            .filter(|rule| rule.applies(result, kernel))
            .collect();
        for finding in &mut result.findings {
            if let Some(rule) = rules.iter().find(|rule| rule.value.matches(finding)) {
                finding.verdict = Verdict::Skipped;
                finding.accepted = Some(rule.value.reason.clone());
            }
        }
        let remaining = Verdict::worst(&result.findings).max(Verdict::Ok);
        result.verdict = if result.verdict > Verdict::Warn && remaining <= Verdict::Warn {
            Verdict::Skipped
        } else {
            remaining
        };
    }
}

fn unskipped(results: &mut [CheckResult]) -> impl Iterator<Item = &mut CheckResult> {
    (results.iter_mut()).filter(|result| result.verdict != Verdict::Skipped)
}

fn skip(result: &mut CheckResult, reason: ProgramFault) {
    let diagnostic = Problem::Program(reason).with_verdict(Verdict::Skipped);
    result.skip(wording::finding(diagnostic));
}

fn apply_alternatives(rule: &Rule<Vec<Vec<String>>>, results: &mut [CheckResult]) {
    let programs = || rule.value.iter().flatten();
    let mut named: Vec<_> = unskipped(results)
        .filter(|result| rule.covers_object(&result.subject))
        .filter(|result| programs().any(|name| *name == result.program))
        .collect();
    // If several objects have the programs, each chooses for itself.
    let is_per_object = named.len() > programs().count();
    for group in named.chunk_by_mut(|left, right| !is_per_object || left.subject == right.subject) {
        let verdict_of =
            |name: &str| Some(group.iter().find(|result| result.program == name)?.verdict);
        let Some(chosen) = choose(&rule.value, verdict_of) else {
            continue;
        };
        for result in group
            .iter_mut()
            .filter(|result| !chosen.contains(&result.program))
        {
            skip(result, ProgramFault::Unneeded(chosen.to_vec()));
        }
    }
}

/// Returns the first choice whose programs all work or, failing that, the first whose programs may.
fn choose(
    choices: &[Vec<String>],
    verdict_of: impl Fn(&str) -> Option<Verdict>,
) -> Option<&[String]> {
    let ranked = choices.iter().filter_map(|programs| {
        // A warning does not put a choice behind a later one.
        let worst = (programs.iter()).try_fold(Verdict::Warn, |worst, name| {
            Some(worst.max(verdict_of(name)?))
        })?;
        (worst < Verdict::Fail).then_some((worst, &programs[..]))
    });
    ranked
        .min_by_key(|&(worst, _)| worst)
        .map(|(_, programs)| programs)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the index of the chosen alternative. Each program is named for its verdict.
    fn chosen(choices: &[&[&str]]) -> Option<usize> {
        let choices: Vec<Vec<_>> = (choices.iter())
            .map(|programs| programs.iter().map(|&name| name.to_owned()).collect())
            .collect();
        let verdict_of = |name: &str| match name {
            "ok" => Some(Verdict::Ok),
            "warn" => Some(Verdict::Warn),
            "unknown" => Some(Verdict::Unknown),
            "fail" => Some(Verdict::Fail),
            _ => None,
        };
        let chosen = choose(&choices, verdict_of)?;
        choices.iter().position(|programs| programs == chosen)
    }

    #[test]
    fn the_first_alternative_that_works_is_chosen_despite_warnings() {
        assert_eq!(chosen(&[&["unknown"], &["warn"], &["ok"]]), Some(1));
    }

    #[test]
    fn an_alternative_needs_all_of_its_programs() {
        assert_eq!(
            chosen(&[&["ok", "fail"], &["ok", "absent"], &["unknown"]]),
            Some(2)
        );
        assert_eq!(chosen(&[&["ok", "fail"], &["fail"]]), None);
    }
}
