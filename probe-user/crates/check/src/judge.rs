//! Runs the rules on every program of the objects, and makes a result of each.

use kcompat_kernel::Kernel;
use kcompat_report::{CheckResult, RelocationResult, Verdict};
use rayon::prelude::*;

use crate::{
    access::registers::ArchMatch,
    boot::{Plan, Row, Runner},
    core_relo::Resolution,
    diagnostic::{self, Diagnostic, ObjectFault, Problem},
    kernel::KernelFacts,
    load::{ObjectLoad, ProgramLoad},
    policy::Policy,
    program::{Object, Program, Reference},
    requirements, verifier, wording,
};

/// What is known of one object on one kernel.
struct Judgement<'a> {
    object: &'a Object,
    /// One for each program, or a single one if the object has none.
    rows: Vec<Row>,
    /// The relocations of each program, if the policy lists them.
    relocations: Vec<Vec<RelocationResult>>,
    /// What to ask a guest, if the kernel boots and the object can run on it.
    plan: Option<Plan>,
}

/// Returns a result for every program of `objects` on `kernel`, as if each were loaded alone. An
/// object without programs gets one result, for its maps and externs.
///
/// With a `runner`, the programs are loaded on the kernel itself. If it does not boot, the results
/// are predicted, and [`Runner::into_failure`] says why.
pub fn judge(
    kernel: &Kernel,
    objects: &[Object],
    policy: &Policy,
    runner: Option<&mut Runner<'_>>,
) -> Vec<CheckResult> {
    let Some(first) = objects.first() else {
        return Vec::new();
    };
    let facts = KernelFacts::new(kernel);
    let at_boot = runner.is_some().then(|| KernelFacts::at_boot(kernel));
    let predict = |object| predict(&facts, at_boot.as_ref(), object, policy);
    let mut judgements: Vec<_> = objects.par_iter().map(predict).collect();
    if let Some(runner) = runner {
        ask_kernel(runner, &mut judgements);
    }

    let results = judgements
        .into_par_iter()
        .flat_map_iter(|judgement| results(kernel, judgement));
    let mut results: Vec<_> = results.collect();
    if results
        .iter()
        .all(|result| result.verdict == Verdict::Skipped)
    {
        let finding = wording::finding(Problem::Object(ObjectFault::NothingApplies).fail());
        results.push(CheckResult::new(&first.name, "*", kernel, vec![finding]));
    }
    results
}

fn ask_kernel(runner: &mut Runner<'_>, judgements: &mut [Judgement<'_>]) {
    let mut planned: Vec<_> = (judgements.iter_mut())
        .filter_map(|judgement| Some((judgement.plan.take()?, judgement)))
        .collect();
    // Objects that need the same modules share a guest.
    planned.sort_by(|(left, _), (right, _)| left.experiment.modules.cmp(&right.experiment.modules));
    for (plan, judgement) in planned {
        if let Some(answers) = runner.run(&judgement.object.name, &plan.experiment) {
            plan.merge(judgement.object, &answers, &mut judgement.rows);
        }
        if !runner.keeps_whole_logs() {
            judgement
                .rows
                .iter_mut()
                .for_each(|row| row.verifier_log = None);
        }
    }
}

/// `at_boot` is given if the object is to be tried in a guest as well.
fn predict<'a>(
    facts: &KernelFacts<'_>,
    at_boot: Option<&KernelFacts<'_>>,
    object: &'a Object,
    policy: &Policy,
) -> Judgement<'a> {
    let same_for_all = |diagnostics: &[Diagnostic]| Judgement {
        object,
        rows: object
            .row_names()
            .map(|_| Row::predicted(diagnostics.to_vec()))
            .collect(),
        relocations: Vec::new(),
        plan: None,
    };
    if let Some(reason) = why_unchecked(facts, object) {
        return same_for_all(&[reason]);
    }
    let resolved = ObjectLoad::new(facts, object, policy);
    let attach = |program| resolved.attach(program, policy);
    let programs: Vec<_> = object.programs.par_iter().map(attach).collect();
    let arch = ArchMatch::of(&resolved, &programs);
    if let ArchMatch::Other(mismatch) = arch {
        return same_for_all(&[*mismatch]);
    }
    if facts.kernel.files().left_out.is_excerpt {
        return same_for_all(&[Problem::Object(ObjectFault::ExcerptKernel).unknown()]);
    }
    let limit = diagnostic::limit_per_program(object.programs.len());
    let shared = diagnostic::distinct(requirements::check_object(&resolved), limit);
    if object.programs.is_empty() {
        return same_for_all(&shared);
    }

    let judge_program = |(index, loads): (usize, &Vec<ProgramLoad<'_>>)| {
        let own = loads.iter().enumerate().flat_map(|(target, load)| {
            let mut found = check_program(load, arch.undecided(index, target));
            if loads.len() > 1 {
                for diagnostic in &mut found {
                    diagnostic
                        .attach_targets
                        .extend(load.section.target.clone());
                }
            }
            found
        });
        Row::predicted(diagnostic::distinct(
            own.chain(shared.iter().cloned()),
            limit,
        ))
    };
    let listed = object.programs.iter().filter(|_| policy.lists_relocations);
    Judgement {
        object,
        rows: programs.par_iter().enumerate().map(judge_program).collect(),
        relocations: listed
            .map(|program| list_relocations(&resolved, program))
            .collect(),
        plan: at_boot.map(|at_boot| Plan::new(&resolved, &programs, at_boot, policy)),
    }
}

/// Returns why no rule can run on the object.
fn why_unchecked(facts: &KernelFacts<'_>, object: &Object) -> Option<Diagnostic> {
    let is_big_endian = object.is_big_endian;
    if facts.vmlinux().is_big_endian() != is_big_endian {
        let problem = Problem::Object(ObjectFault::OtherByteOrder { is_big_endian });
        return Some(problem.with_verdict(Verdict::Skipped));
    }
    (object.too_large).map(|_| Problem::Object(ObjectFault::TooLarge).unknown())
}

fn check_program(load: &ProgramLoad<'_>, undecided_arch: Option<Diagnostic>) -> Vec<Diagnostic> {
    let (object, program) = (load.object, load.program);
    let mut found = load.attach_diagnostics.clone();
    found.extend(requirements::program_defects(object, program));
    // The other rules rely on well-formed code.
    if object.defects_of(program).next().is_none() {
        found.extend(undecided_arch);
        found.extend(requirements::check_section(load));
        found.extend(verifier::check_all_code(load));
        let entry = &object.functions[program.function];
        let errors = load.resolved.relocations.check_function(entry);
        found.extend(diagnostic::distinct(errors, diagnostic::MAX_PER_PROGRAM));
        found.extend(verifier::check_reachable_code(load));
    }
    found
}

fn results(kernel: &Kernel, judgement: Judgement<'_>) -> impl Iterator<Item = CheckResult> {
    let (object, mut relocations) = (judgement.object, judgement.relocations.into_iter());
    judgement
        .rows
        .into_iter()
        .enumerate()
        .map(move |(index, row)| {
            let program = object.programs.get(index);
            let name = program.map_or(Object::NO_PROGRAM, |program| &program.name);
            let findings = row.diagnostics.into_iter().map(wording::finding).collect();
            CheckResult {
                section: program.map(|program| program.section.name.clone()),
                basis: row.basis,
                load: row.load,
                verifier_log: row.verifier_log,
                relocations: relocations.next().unwrap_or_default(),
                ..CheckResult::new(&object.name, name, kernel, findings)
            }
        })
}

fn list_relocations(resolved: &ObjectLoad<'_>, program: &Program) -> Vec<RelocationResult> {
    let (object, relocations) = (resolved.object, &resolved.relocations);
    let functions = object.functions_of(program).into_iter();
    let instructions = functions.flat_map(|function| function.code.clone().enumerate());
    let list = instructions.filter_map(|(instruction, at)| {
        let Reference::Relocation(index) = object.references[at] else {
            return None;
        };
        let relocation = &object.relocations[index];
        Some(RelocationResult {
            instruction,
            kind: relocation.kind.libbpf_name(),
            path: relocation.path.clone(),
            access: relocation.access.clone(),
            found: matches!(relocations.resolutions[index], Resolution::Found { .. }),
            value: relocations.patched_value(at, index),
        })
    });
    list.collect()
}
