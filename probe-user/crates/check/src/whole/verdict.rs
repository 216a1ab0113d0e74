//! The verdict on each object as a whole, from the results of its programs.

use kcompat_kernel::Kernel;
use kcompat_report::{Basis, CheckResult, Code, ObjectResult, Verdict};

use crate::{policy::Policy, program::Object};

/// Returns a verdict for each of `objects`. `results` are those of `kernel`, after [`Policy::apply`].
pub fn judge_objects(
    kernel: &Kernel,
    objects: &[Object],
    policy: &Policy,
    results: &[CheckResult],
) -> Vec<ObjectResult> {
    let by_object: foldhash::HashMap<_, _> =
        (results.chunk_by(|a, b| a.subject == b.subject).rev())
            .map(|results| (&*results[0].subject, results))
            .collect();
    let judge = |object: &Object| {
        let all = *by_object.get(&*object.name)?;
        let is_loaded = |&(program, _): &_| policy.loads_with_object(kernel, object, program);
        let mut loaded: Vec<_> = (object.programs.iter().zip(all).filter(is_loaded))
            .map(|(_, result)| result)
            .collect();
        // An application that loads nothing by default turns on what it needs.
        if loaded.is_empty() {
            loaded.extend(all.iter().take(object.row_names().count()));
        }
        let mut judged = loaded
            .iter()
            .filter(|each| each.verdict != Verdict::Skipped)
            .peekable();
        let is_booted = judged.peek().is_some() && judged.all(|each| each.basis == Basis::Loaded);
        Some(ObjectResult {
            subject: object.name.clone(),
            name: object.stable_name.clone(),
            kernel: kernel.label().to_owned(),
            loader: object.loader.name(),
            verdict: verdict(&loaded, object.loader.rules().loads_together),
            basis: if is_booted {
                Basis::Loaded
            } else {
                Basis::Predicted
            },
        })
    };
    objects.iter().filter_map(judge).collect()
}

fn verdict(results: &[&CheckResult], loads_together: bool) -> Verdict {
    let judged = || {
        results
            .iter()
            .filter(|each| each.verdict != Verdict::Skipped)
    };
    let clashes = (judged().flat_map(|result| &result.findings))
        .any(|finding| finding.code == Code::ObjectRefused && finding.accepted.is_none());
    let verdicts = || judged().map(|result| result.verdict);
    let (Some(best), Some(worst)) = (verdicts().min(), verdicts().max()) else {
        return Verdict::Skipped;
    };
    if !loads_together {
        // What fails the object fails each program, and any other failure leaves the rest usable.
        return best.max(worst.min(Verdict::Warn));
    }
    // As for a program, an accepted failure is no success.
    let has_accepted_failure = results.iter().any(|result| {
        result.verdict == Verdict::Skipped
            && result.findings.iter().any(|each| each.accepted.is_some())
    });
    match worst {
        _ if clashes => Verdict::Fail,
        Verdict::Ok | Verdict::Warn if has_accepted_failure => Verdict::Skipped,
        _ => worst,
    }
}
