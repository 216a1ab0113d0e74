//! The problems that count only where the verifier reaches them.
//!
//! If reachability depends on missing evidence, the pass is repeated under each [`Assumption`]. If it
//! depends on the defaults of read-only globals, it is repeated with those left unknown.

use std::collections::BTreeSet;

use kcompat_report::{Code, Verdict};

use super::{
    env::{Assumption, LoadEnv},
    helpers, instructions,
    model::{self, Stop},
};
use crate::{
    access,
    diagnostic::{
        self, Culprit, Diagnostic, MissingEvidence, ModelGap, Problem, ProgramFault, VerifierFault,
    },
    externs::{self, ExternValue},
    load::ProgramLoad,
    program::{
        Reference,
        flow::{self, LoadFacts as _, Reachability},
    },
};

/// How many states the pass keeps apart at an instruction before it merges them.
const QUICK_STATES: usize = 4;
/// The same, when the pass is repeated to confirm a failure.
const THOROUGH_STATES: usize = 64;
/// How many globals are each freed alone, to name those behind a failure.
const MAX_GLOBALS_TRIED: usize = 32;
/// How many pieces of missing evidence a diagnostic names.
const MAX_EVIDENCE_NAMED: usize = 3;

/// The outcome of the reachability pass in one [`LoadEnv`].
struct Pass {
    diagnostics: Vec<Diagnostic>,
    /// The instructions, in order.
    reached: Vec<usize>,
    assumed: Vec<MissingEvidence>,
    defaults_read: BTreeSet<usize>,
}

pub fn check_reachable_code(load: &ProgramLoad<'_>) -> Vec<Diagnostic> {
    let open = Pass::run(load, Assumption::Open, &[]);
    let mut found = if open.assumed.is_empty() {
        open.diagnostics.clone()
    } else {
        under_every_assumption(load, &open)
    };
    if !diagnostic::has_failure(&found) {
        found.extend(with_other_globals(load, &open));
    }
    found
}

impl Pass {
    fn run(load: &ProgramLoad<'_>, assumption: Assumption, free_globals: &[usize]) -> Self {
        let env = LoadEnv::new(load, assumption, free_globals);
        let analyze = |states| flow::analyze(load.object, load.program, &env, states);
        let mut reachability = analyze(QUICK_STATES);
        let mut diagnostics = check_reached(load, &env, &reachability);
        if diagnostic::has_failure(&diagnostics)
            && let thorough = analyze(THOROUGH_STATES)
            && thorough.limit.is_none()
        {
            diagnostics = check_reached(load, &env, &thorough);
            reachability = thorough;
        }
        // The verifier only ever sees constants in read-only data, and stops at its first refusal.
        let gets_there = load.object.fatal_defect().is_none();
        if free_globals.is_empty() && gets_there && !diagnostic::has_failure(&diagnostics) {
            diagnostics.extend(check_types(load, &env, &diagnostics));
        }
        Self {
            diagnostics,
            reached: reachability.instructions,
            assumed: env.assumed.take(),
            defaults_read: env.defaults_read.take(),
        }
    }

    fn verdict_on(&self, problem: &Problem) -> Option<Verdict> {
        let found = self
            .diagnostics
            .iter()
            .find(|found| found.problem == *problem);
        found.map(|found| found.verdict)
    }
}

fn check_reached(
    load: &ProgramLoad<'_>,
    env: &LoadEnv<'_>,
    reachability: &Reachability,
) -> Vec<Diagnostic> {
    let incomplete = reachability.limit.map(ProgramFault::LimitExceeded);
    let instructions =
        (reachability.instructions.iter()).filter_map(|&at| if_reached(load, env, at));
    let all = (incomplete.into_iter())
        .map(|fault| Problem::Program(fault).unknown())
        .chain(instructions)
        .chain(access::arguments::check(load, reachability))
        .chain(access::record::check(load, reachability))
        .chain(access::fixed_offsets::check(load, reachability));
    diagnostic::distinct(all, diagnostic::MAX_PER_PROGRAM)
}

/// Runs the model of the verifier's type rules, after the other rules have `found` no failure.
fn check_types(
    load: &ProgramLoad<'_>,
    env: &LoadEnv<'_>,
    found: &[Diagnostic],
) -> Option<Diagnostic> {
    let (at, stop) = model::verify(load, env)?;
    let unmodelled = |construct| Problem::Verifier(VerifierFault::Unmodelled(construct)).unknown();
    let is_explained = (found.iter().chain(&load.attach_diagnostics))
        .any(|found| found.verdict >= Verdict::Unknown);
    let is_limit = |found: &Diagnostic| {
        matches!(
            found.problem,
            Problem::Program(ProgramFault::LimitExceeded(_))
        )
    };
    let diagnostic = match stop {
        Stop::Refused(fault) => {
            (Problem::Verifier(*fault).fail()).with_missing(load.facts.release_gap())
        }
        Stop::Lacks(lack) => *lack,
        Stop::Unresolved => match if_reached(load, env, at) {
            Some(cause) if cause.verdict >= Verdict::Unknown => return Some(cause),
            _ if is_explained => return None,
            _ => unmodelled(ModelGap::Instruction),
        },
        // The missing types are what the user has to supply, and they are reported already.
        Stop::Unmodelled(ModelGap::UntypedContext | ModelGap::Access(_)) if is_explained => {
            return None;
        }
        Stop::Unmodelled(ModelGap::Complexity) if found.iter().any(is_limit) => return None,
        Stop::Unmodelled(construct) => unmodelled(construct),
    };
    Some(diagnostic.at(load.object.location(at)))
}

/// Returns what follows if the verifier reaches the instruction `at`.
fn if_reached(load: &ProgramLoad<'_>, env: &LoadEnv<'_>, at: usize) -> Option<Diagnostic> {
    let (facts, object, insn) = (load.facts, load.object, load.object.code[at]);
    let diagnostic = match (object.references[at], insn.helper()) {
        (Reference::Relocation(index), _) if env.assumes_type(index) => None,
        (Reference::Relocation(index), _) => {
            let diagnostic = load.resolved.relocations.if_reached(at, index)?;
            let member = object.relocations[index].path.rsplit(['.', ':']).next()?;
            return Some(diagnostic.at(object.location_of(at, member)));
        }
        (Reference::Extern(index), _) => {
            let (symbol, resolved) = (&object.externs[index], &load.resolved.externs[index]);
            match resolved.value {
                ExternValue::Symbol(module) if insn.is_call() => {
                    externs::check_kfunc_call(facts, &symbol.name, module)
                }
                ExternValue::Symbol(module) => facts.require_module(&symbol.name, module),
                _ if insn.is_call() && !env.has_extern(index) => resolved.call_failure(symbol),
                _ => None,
            }
        }
        (Reference::Map(index), _) => load.resolved.check_map_reference(index),
        (_, Some(number)) => helpers::check_call(load, number),
        (_, None) => instructions::if_reached(facts, insn),
    };
    Some(diagnostic?.at(object.location_of(at, "")))
}

/// Returns the diagnostics of all three passes. Those that some pass avoids are uncertain.
fn under_every_assumption(load: &ProgramLoad<'_>, open: &Pass) -> Vec<Diagnostic> {
    let [absent, present] = [Assumption::Absent, Assumption::Present]
        .map(|assumption| Pass::run(load, assumption, &[]));
    let passes = [open, &absent, &present];
    // Three passes cover neither every value of a config option nor every mix of options.
    let is_exhaustive = !open.assumed.contains(&MissingEvidence::Config);
    let weigh = |diagnostic: &Diagnostic| {
        let occurs =
            |pass: &&Pass| pass.verdict_on(&diagnostic.problem) >= Some(diagnostic.verdict);
        let stands =
            diagnostic.verdict == Verdict::Unknown || (is_exhaustive && passes.iter().all(occurs));
        let missing = open.assumed.iter().filter(|_| !stands);
        (diagnostic.clone()).with_missing(missing.take(MAX_EVIDENCE_NAMED).cloned())
    };
    (passes.iter().flat_map(|pass| &pass.diagnostics))
        .map(weigh)
        .collect()
}

/// Warns of each failure that the program avoids only through the defaults of its globals.
fn with_other_globals(load: &ProgramLoad<'_>, usual: &Pass) -> Vec<Diagnostic> {
    if usual.defaults_read.is_empty() || !has_unreached_failure(load, usual) {
        return Vec::new();
    }
    let globals = &load.object.globals;
    let new_failures = |free_globals: &[usize]| {
        let mut found = Pass::run(load, Assumption::Present, free_globals).diagnostics;
        found.retain(|found| may_fail(found) && usual.verdict_on(&found.problem).is_none());
        found
    };
    let failures = new_failures(&Vec::from_iter(0..globals.len()));
    if failures.is_empty() {
        return failures;
    }
    let mut culprits = vec![Vec::new(); failures.len()];
    for &index in usual.defaults_read.iter().take(MAX_GLOBALS_TRIED) {
        let caused = new_failures(&[index]);
        for (failure, names) in failures.iter().zip(&mut culprits) {
            if caused.iter().any(|found| found.problem == failure.problem) {
                names.push(globals[index].name.clone());
            }
        }
    }
    let warn = |(failure, names): (Diagnostic, Vec<String>)| {
        let culprit = if !names.is_empty() {
            Culprit::AnyOf(names)
        } else if usual.defaults_read.len() > MAX_GLOBALS_TRIED {
            Culprit::Unidentified
        } else {
            Culprit::Several
        };
        Diagnostic {
            verdict: match failure.verdict {
                Verdict::Fail => Verdict::Warn,
                other => other,
            },
            problem: Problem::WithOtherGlobals(culprit, Box::new(failure.problem)),
            ..failure
        }
    };
    failures.into_iter().zip(culprits).map(warn).collect()
}

fn has_unreached_failure(load: &ProgramLoad<'_>, pass: &Pass) -> bool {
    let env = LoadEnv::new(load, Assumption::Present, &[]);
    (load.object.functions_of(load.program).into_iter())
        .flat_map(|function| function.code.clone())
        .filter(|at| pass.reached.binary_search(at).is_err())
        .filter_map(|at| if_reached(load, &env, at))
        .any(|found| may_fail(&found))
}

/// Whether `diagnostic` is a failure, or is about a type or a helper that cannot be looked up.
fn may_fail(diagnostic: &Diagnostic) -> bool {
    match diagnostic.verdict {
        Verdict::Unknown => matches!(
            diagnostic.problem.code(),
            Code::TypeMissing | Code::HelperMissing
        ),
        verdict => verdict == Verdict::Fail,
    }
}
