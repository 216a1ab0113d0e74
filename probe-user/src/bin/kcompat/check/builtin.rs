//! Tries the plans of kcompat's own probes on a booted kernel.

use anyhow::Result;
use kcompat_check::boot::{self, Experiment, Library, Runner, Trial};
use kcompat_report::{Attachment, BUILTIN, Basis, CheckResult, Code, Finding, HookKind, Verdict};
use kcompat_trace::Outcome;

/// The doubts that end once every hook is attached.
const SETTLED: [Code; 4] = [
    Code::ConfigUnknown,
    Code::FunctionNotrace,
    Code::MapTypesUnknown,
    Code::TraceableUnknown,
];

/// Returns the result for a read path, after having aya load and attach what `trace` would.
pub fn attach(outcome: &Outcome, runner: &mut Runner<'_>) -> Result<CheckResult> {
    let mut result = CheckResult::from(outcome);
    let Some(object) = outcome.object()? else {
        return Ok(result);
    };
    let hooks = &outcome.plan.hooks;
    let experiment = Experiment {
        object: object.bytes,
        library: Library::Aya,
        trials: hooks
            .iter()
            .map(|hook| trial(hook.program, &hook.attachment))
            .collect(),
        map_sizes: (object.map_sizes.into_iter())
            .map(|(map, size)| (map.to_owned(), size))
            .collect(),
        modules: hooks
            .iter()
            .filter_map(|hook| hook.attachment.module.clone())
            .collect(),
    };
    let Some(answers) = runner.run(BUILTIN, &experiment) else {
        return Ok(result);
    };

    let found = hooks.iter().enumerate().filter_map(|(index, hook)| {
        let finding = answers.finding(&experiment, index)?;
        Some(match hook.group {
            Some(group)
                if finding.verdict == Verdict::Fail
                    && finding.code != Code::KernelPanic
                    && !(group.sees_calls && outcome.is_needed) =>
            {
                Finding {
                    code: Code::PartMissing,
                    verdict: Verdict::Warn,
                    message: format!("{}: {}", group.impact, finding.message),
                    ..finding
                }
            }
            _ => finding,
        })
    });
    let found: Vec<_> = found.collect();
    let is_open = |finding: &Finding| matches!(finding.code, Code::LoadUntried | Code::LoadTimeout);
    if Verdict::worst(&found) == Verdict::Fail || !found.iter().any(is_open) {
        result.basis = Basis::Loaded;
        result.load = boot::load(&answers.trials);
        (result.findings).retain(|finding| {
            finding.verdict != Verdict::Unknown || !SETTLED.contains(&finding.code)
        });
    }
    for finding in found {
        if !result
            .findings
            .iter()
            .any(|known| known.message == finding.message)
        {
            result.findings.push(finding);
        }
    }
    result.verdict = Verdict::worst(&result.findings);
    Ok(result)
}

fn trial(program: &str, attachment: &Attachment) -> Trial {
    let target = match (attachment.kind, &attachment.module) {
        (HookKind::Kprobe, Some(module)) => format!("{module}:{}", attachment.target),
        _ => attachment.target.clone(),
    };
    Trial {
        program: program.to_owned(),
        target: Some(target),
        attaches: true,
        struct_ops: Vec::new(),
    }
}
