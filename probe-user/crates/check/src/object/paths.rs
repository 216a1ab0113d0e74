//! The findings that count only where the program can get to them.

use std::collections::BTreeSet;

use kcompat_report::{Code, Finding, Verdict};

use super::{
    Attempt, arguments, bounded, compiled,
    externs::{self, Value},
    functions, helpers, instructions, record, relocations,
    target::Doubt,
    world::{Guess, World},
};
use crate::program::{
    Reference,
    flow::{self, LoadFacts as _, Reachability},
};

/// How many paths are kept apart at first, and how many to make sure of a failure.
const BREADTHS: [usize; 2] = [4, 64];
/// How many globals are each tried alone, to name those behind a failure.
const MAX_GLOBALS_TRIED: usize = 32;

/// What following the program under one guess gave.
struct Run {
    findings: Vec<Finding>,
    reached: Vec<usize>,
    doubts: Vec<Doubt>,
    globals: BTreeSet<usize>,
}

pub(super) fn check(attempt: &Attempt<'_>) -> Vec<Finding> {
    let first = run(attempt, Guess::Open, &[]);
    let mut findings = if first.doubts.is_empty() {
        first.findings.clone()
    } else {
        under_every_guess(attempt, &first)
    };
    if Verdict::worst(&findings) < Verdict::Fail {
        findings.extend(with_other_globals(attempt, &first));
    }
    findings
}

fn run(attempt: &Attempt<'_>, guess: Guess, free: &[usize]) -> Run {
    let world = World::new(attempt, guess, free);
    let follow = |breadth| {
        let reach = flow::analyze(attempt.load.object, attempt.program, &world, breadth);
        (findings(attempt, &world, &reach), reach)
    };
    let (mut findings, mut reach) = follow(BREADTHS[0]);
    if Verdict::worst(&findings) == Verdict::Fail
        && let closer = follow(BREADTHS[1])
        && closer.1.limit.is_none()
    {
        (findings, reach) = closer;
    }
    Run {
        findings,
        reached: reach.instructions,
        doubts: world.doubts.take(),
        globals: world.globals.take(),
    }
}

fn findings(attempt: &Attempt<'_>, world: &World<'_>, reach: &Reachability) -> Vec<Finding> {
    let reached = (reach.instructions.iter()).filter_map(|&at| if_reached(attempt, world, at));
    let checks = [
        arguments::check,
        functions::check,
        record::check,
        compiled::check,
    ];
    let others = checks.into_iter().flat_map(|check| check(attempt, reach));
    let incomplete = reach.limit.map(incomplete);
    let all = incomplete.into_iter().chain(reached).chain(others);
    bounded::distinct(all, bounded::PER_PROGRAM)
}

pub(super) fn incomplete(limit: flow::Limit) -> Finding {
    let help = "load it on this kernel; its verifier may give up too";
    Finding::unknown(Code::AnalysisIncomplete, limit.to_string(), help)
}

fn if_reached(attempt: &Attempt<'_>, world: &World<'_>, at: usize) -> Option<Finding> {
    let load = attempt.load;
    let insn = load.object.code[at];
    let finding = match load.object.references[at] {
        Reference::Relocation(index) if world.assumes_type(index) => None,
        Reference::Relocation(index) => relocations::if_reached(load, at, index),
        Reference::Extern(index) if insn.is_call() => match load.externs[index].value {
            Value::Found(module) => {
                externs::if_kfunc_is_called(load.target, &load.object.externs[index].name, module)
            }
            _ if world.has_extern(index) => None,
            _ => load.externs[index].if_called(),
        },
        Reference::Extern(index) => match load.externs[index].value {
            Value::Found(module) => load
                .target
                .needs_module(&load.object.externs[index].name, module),
            _ => None,
        },
        _ => match insn.helper() {
            Some(number) => helpers::if_called(attempt, number),
            None => instructions::if_reached(load.target, insn),
        },
    };
    let finding = finding?;
    let word = match load.object.references[at] {
        Reference::Relocation(index) => load.object.relocations[index]
            .path
            .rsplit(['.', ':'])
            .next(),
        _ => None,
    };
    Some(finding.at(load.object.location_of(at, word.unwrap_or_default())))
}

fn under_every_guess(attempt: &Attempt<'_>, open: &Run) -> Vec<Finding> {
    let others = [Guess::Least, Guess::Most].map(|guess| run(attempt, guess, &[]));
    let runs = [open, &others[0], &others[1]];
    let weigh = |finding: &Finding| {
        // Three guesses do not cover every value of an option, nor every mix of options.
        let is_certain = !open.doubts.contains(&Doubt::no_config())
            && runs
                .iter()
                .all(|run| run.findings.iter().any(|other| other.is_like(finding)));
        let doubts =
            open.doubts.iter().take(3).filter(|_| {
                !is_certain && matches!(finding.verdict, Verdict::Warn | Verdict::Fail)
            });
        doubts.fold(finding.clone(), |finding, doubt| doubt.soften(finding))
    };
    runs.iter()
        .flat_map(|run| &run.findings)
        .map(weigh)
        .collect()
}

/// Warns of each failure that only the values of the globals keep the program from.
fn with_other_globals(attempt: &Attempt<'_>, usual: &Run) -> Vec<Finding> {
    let (object, world) = (attempt.load.object, World::new(attempt, Guess::Most, &[]));
    let code = object
        .functions_of(attempt.program)
        .into_iter()
        .flat_map(|function| function.code.clone());
    let mut unreached = code.filter(|at| usual.reached.binary_search(at).is_err());
    // A type or a helper that cannot be looked up may be a failure too.
    let fails = |finding: &Finding| match finding.verdict {
        Verdict::Unknown => matches!(finding.code, Code::TypeMissing | Code::HelperMissing),
        verdict => verdict == Verdict::Fail,
    };
    if usual.globals.is_empty()
        || !unreached.any(|at| if_reached(attempt, &world, at).is_some_and(|found| fails(&found)))
    {
        return Vec::new();
    }
    let failures = |free: &[usize]| {
        let mut findings = run(attempt, Guess::Most, free).findings;
        findings.retain(|finding| {
            fails(finding) && !usual.findings.iter().any(|known| known.is_like(finding))
        });
        findings
    };
    let all = failures(&(0..object.globals.len()).collect::<Vec<_>>());
    if all.is_empty() {
        return all;
    }
    let alone: Vec<_> = usual
        .globals
        .iter()
        .take(MAX_GLOBALS_TRIED)
        .map(|&index| {
            let found = failures(&[index]);
            let is_found = |failure: &Finding| found.iter().any(|other| other.is_like(failure));
            (index, all.iter().map(is_found).collect::<Vec<_>>())
        })
        .collect();
    let warn = |(position, failure): (usize, Finding)| {
        let causes = alone.iter().filter(|(_, found)| found[position]);
        let names: Vec<_> = causes
            .map(|&(index, _)| object.globals[index].name.as_str())
            .collect();
        let which = if names.is_empty() && usual.globals.len() > MAX_GLOBALS_TRIED {
            "other values of its globals".to_owned()
        } else if names.is_empty() {
            "other values of several globals".to_owned()
        } else {
            format!("another value of {}", names.join(" or "))
        };
        if failure.verdict == Verdict::Unknown {
            return Finding {
                code: Code::GlobalFails,
                message: format!("with {which} it may not load: {}", failure.message),
                ..failure
            };
        }
        Finding {
            code: Code::GlobalFails,
            verdict: Verdict::Warn,
            message: format!("with {which} it would not load: {}", failure.message),
            help: "set the values that your loader uses under [globals] in kcompat.toml".to_owned(),
            ..failure
        }
    };
    all.into_iter().enumerate().map(warn).collect()
}
