//! Runs the rules on every program of the objects, and makes a result of each.

use kcompat_kernel::Kernel;
use kcompat_report::{CheckResult, RelocationResult, Verdict};
use rayon::prelude::*;

use crate::{
    access::registers::ArchMatch,
    core_relo::Resolution,
    diagnostic::{self, Diagnostic, ObjectFault, Problem},
    kernel::KernelFacts,
    load::{ObjectLoad, ProgramLoad},
    policy::Policy,
    program::{Object, Program, Reference},
    requirements, verifier, wording,
};

/// Returns a result for every program of `objects` on `kernel`, as if each were loaded alone. An
/// object without programs gets one result, for its maps and externs.
pub fn judge(kernel: &Kernel, objects: &[Object], policy: &Policy) -> Vec<CheckResult> {
    let Some(first) = objects.first() else {
        return Vec::new();
    };
    let facts = KernelFacts::new(kernel);
    let judge = |object| judge_object(&facts, object, policy);
    let mut results: Vec<_> = objects.par_iter().flat_map_iter(judge).collect();
    if results
        .iter()
        .all(|result| result.verdict == Verdict::Skipped)
    {
        let finding = wording::finding(Problem::Object(ObjectFault::NothingApplies).fail());
        results.push(CheckResult::new(&first.name, "*", kernel, vec![finding]));
    }
    results
}

fn judge_object<'a>(
    facts: &'a KernelFacts<'a>,
    object: &'a Object,
    policy: &Policy,
) -> Vec<CheckResult> {
    let kernel = facts.kernel;
    let same_for_all = |diagnostics: &[Diagnostic]| {
        let whole = object.programs.is_empty().then_some(None);
        let rows = object.programs.iter().map(Some).chain(whole);
        rows.map(|row| result(kernel, object, row, diagnostics.to_vec()))
            .collect()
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
    if kernel.files().left_out.is_excerpt {
        return same_for_all(&[Problem::Object(ObjectFault::ExcerptKernel).unknown()]);
    }
    let limit = diagnostic::limit_per_program(object.programs.len());
    let shared = diagnostic::distinct(requirements::check_object(&resolved), limit);
    if object.programs.is_empty() {
        return same_for_all(&shared);
    }

    let judge_program = |(index, loads): (usize, &Vec<ProgramLoad<'_>>)| {
        let program = &object.programs[index];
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
        let diagnostics = diagnostic::distinct(own.chain(shared.iter().cloned()), limit);
        let mut result = result(kernel, object, Some(program), diagnostics);
        if policy.lists_relocations {
            result.relocations = list_relocations(&resolved, program);
        }
        result
    };
    programs.par_iter().enumerate().map(judge_program).collect()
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

fn result(
    kernel: &Kernel,
    object: &Object,
    program: Option<&Program>,
    diagnostics: Vec<Diagnostic>,
) -> CheckResult {
    let name = program.map_or(Object::NO_PROGRAM, |program| &program.name);
    let findings = diagnostics.into_iter().map(wording::finding).collect();
    CheckResult {
        section: program.map(|program| program.section.name.clone()),
        ..CheckResult::new(&object.name, name, kernel, findings)
    }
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
