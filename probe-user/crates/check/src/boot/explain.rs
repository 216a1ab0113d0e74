//! Finds the predicted problem behind a refusal, and the instruction that was refused.
//!
//! A refusal takes over the code and subject of the problem that explains it, so that one
//! `[[accept]]` holds with and without booting. A wrong match would let that entry hide another
//! fault, so a problem counts only if the refusal shows a sign of it.

use std::collections::BTreeSet;

use kcompat_loader_protocol::{Refusal, Stage};
use kcompat_report::{Code, Location};

use super::{
    settle::{self, Milestone},
    verifier_log::{Instruction, VerifierLog},
};
use crate::{
    diagnostic::{Diagnostic, FeatureUser, HelperFault, Problem, ProgramFault},
    program::{Object, Program, Reference, section::Section},
};

/// How well a predicted problem fits a refusal.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Fit {
    /// The refusal is of the kind that the problem leads to.
    Kind,
    /// It also names the problem's subject.
    Subject,
}

/// Returns the index of the diagnostic that explains `refusal` best. `reason` is what the verifier
/// or the library said.
pub fn cause<'a>(
    diagnostics: impl Iterator<Item = (usize, &'a Diagnostic)>,
    section: &Section,
    refusal: &Refusal,
    reason: &str,
) -> Option<usize> {
    let fits = diagnostics.filter_map(|(index, diagnostic)| {
        let milestone = settle::blocks(diagnostic, section)?;
        let fit = fit(&diagnostic.problem, milestone, refusal.stage, reason)?;
        Some((fit, diagnostic.verdict, std::cmp::Reverse(index)))
    });
    fits.max().map(|(.., index)| index.0)
}

fn fit(problem: &Problem, milestone: Milestone, stage: Stage, reason: &str) -> Option<Fit> {
    use Problem::*;
    let is_named = problem.subject().is_some_and(|subject| {
        // libbpf prints a path from the object's type, whose name may have a flavour.
        let name = subject.rsplit(['.', ':']).next().unwrap_or_default();
        (reason.split(|c: char| !c.is_alphanumeric() && c != '_')).any(|word| word == name)
    });
    let is_of_kind = match stage {
        Stage::Open => matches!(problem, Defect { .. } | Section(_) | Loader(_)),
        Stage::Relocation | Stage::Maps => match problem {
            Extern(..) | Hook(..) | Map(..) | Feature(_, FeatureUser::MapFlag(_)) => is_named,
            Type(..) => reason.contains("relo"),
            Loader(_) => true,
            Defect { .. } | OptionOff(_) | Program(ProgramFault::NotInStructOps) => {
                stage == Stage::Relocation && milestone == Milestone::Loaded
            }
            _ => false,
        },
        Stage::Target => matches!(
            problem,
            Function(..) | Hook(..) | Tracepoint(..) | OptionOff(_) | Loader(_)
        ),
        Stage::Verifier if reason.is_empty() => {
            matches!(
                problem,
                Section(_) | OptionOff(_) | Function(..) | Feature(..)
            )
        }
        Stage::Verifier => verifier_signs(problem, is_named)
            .iter()
            .any(|sign| reason.contains(sign)),
        Stage::Attach => milestone == Milestone::Attached,
    };
    is_of_kind.then_some(if is_named { Fit::Subject } else { Fit::Kind })
}

/// Returns words of which the verifier's reason has one if it is due to `problem`. They come from
/// kernel/bpf/verifier.c, and from libbpf's `fixup_verifier_log`.
fn verifier_signs(problem: &Problem, is_named: bool) -> &'static [&'static str] {
    use Problem::*;
    const ANY: &[&str] = &[""];
    match problem {
        Type(..) => &["CO-RE relocation", "#195896080"],
        Helper(_, HelperFault::GplOnly) => &["GPL"],
        Helper(..) | Feature(_, FeatureUser::Helper(_)) | Extern(..) | Function(..) | Hook(..)
            if is_named =>
        {
            ANY
        }
        Helper(..) | HelperNumber(_) | Feature(_, FeatureUser::Helper(_)) => {
            &["invalid func", "unknown func", "helper"]
        }
        Extern(..) => &["kfunc", "kernel function", "ldimm64"],
        Function(..) | Hook(..) | Feature(_, FeatureUser::Trampoline(_)) => {
            &["attach", "Attach", "sleepable", "modifiable"]
        }
        Map(..) | Feature(_, FeatureUser::MapUse(_)) => &["maps", "map_type", "bpf_spin_lock"],
        Argument(..) | Feature(_, FeatureUser::Argument(_)) => &[
            "bpf_context access",
            "invalid mem access 'scalar'",
            "invalid mem access 'inv'",
        ],
        Feature(_, FeatureUser::Instruction) => &["reserved fields", "opcode", "BPF_", "jump"],
        Feature(_, FeatureUser::GlobalFunction(_)) => &["Arg#", "arg#", "lobal function"],
        Feature(_, FeatureUser::Section) => &["sleepable", "Sleepable"],
        Feature(..) => &["not supported", "not allowed", "unrecognized", "back-edge"],
        Verifier(_) => type_rule_signs(problem.code()),
        Program(ProgramFault::ModifiedContext) => &["modified ctx"],
        Program(ProgramFault::ClobberedPointer | ProgramFault::ScalarDereference) => {
            &["invalid mem access 'scalar'", "invalid mem access 'inv'"]
        }
        Program(ProgramFault::RecordHeaderRead | ProgramFault::RecordMisaligned { .. }) => {
            &["bpf_context access", "misaligned"]
        }
        // The verifier checks the form of the code before it follows any path.
        Defect { .. } => ANY,
        _ => &[],
    }
}

/// The same for what the model of the verifier predicts.
#[rustfmt::skip]
fn type_rule_signs(code: Code) -> &'static [&'static str] {
    match code {
        Code::NullUnchecked => &["_or_null", "NULL"],
        Code::OutOfBounds => &["invalid access", "unbounded", "outside of", "min value", "stack", "math between"],
        Code::PointerInvalid => &["invalid mem access", "bpf_context access", "pointer", "modified", "misaligned", "write", "only read", "member"],
        Code::FieldMissing => &["bpf_context access"],
        Code::CallInvalid => &["xpected", "arg#", "cannot pass map", "not allowed", "must be", "zero-sized"],
        Code::ReferenceInvalid => &["reference", "unlock is missing", "-ed region"],
        Code::ResultInvalid => &["At program exit", "At subprogram exit", "callback return", "return 'int'"],
        Code::StackTooDeep => &["stack size", "call stack", "back-edge", "recursive"],
        Code::VerifierRefused => &["!read_ok", "infinite loop", "from stack", "GPL", "frame pointer", "reserved fields"],
        _ => &[],
    }
}

/// Returns the source line of the instruction at which the verifier stopped.
pub fn location(object: &Object, program: &Program, log: &VerifierLog<'_>) -> Option<Location> {
    let Instruction { index, opcode } = log.last_instruction?;
    let functions = link_order(object, program).into_iter();
    let mut code = functions.flat_map(|function| object.functions[function].code.clone());
    let at = code.nth(index)?;
    // A relocation may change an instruction's width. Otherwise, another opcode means that the
    // library laid the code out differently.
    let is_relocated = object.references[at] != Reference::None;
    (is_relocated || opcode == Some(object.code[at].code)).then(|| object.location(at))?
}

/// Returns the program's functions in the order in which libbpf and aya append them: depth first,
/// each at its first call.
fn link_order(object: &Object, program: &Program) -> Vec<usize> {
    let (mut order, mut seen, mut pending) = (Vec::new(), BTreeSet::new(), vec![program.function]);
    while let Some(function) = pending.pop() {
        if seen.insert(function) {
            order.push(function);
            let references = &object.references[object.functions[function].code.clone()];
            pending.extend(
                references
                    .iter()
                    .rev()
                    .filter_map(|reference| match reference {
                        Reference::Function(callee) => Some(callee),
                        _ => None,
                    }),
            );
        }
    }
    order
}
