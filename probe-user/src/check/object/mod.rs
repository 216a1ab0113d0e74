//! The verdict on each program of an eBPF object.
//!
//! `needs`, `externs` and `attach` find what a load takes whatever the program does. `paths` finds
//! what matters only where the program gets to it.

mod arguments;
mod attach;
mod compiled;
mod externs;
mod functions;
mod helpers;
mod instructions;
mod maps;
mod near;
mod needs;
mod paths;
mod record;
mod relocations;
mod target;
mod world;

use rayon::prelude::*;

pub use self::target::Target;
use self::{attach::Context, externs::Linked, relocations::Resolved};
use super::{Code, Finding, Judgement, Policy, Verdict, judgement::Relocated};
use crate::program::{Link, Object, Program, section::Section};

/// One object on one kernel.
struct Load<'a> {
    target: &'a Target<'a>,
    object: &'a Object,
    /// One for each of the object's relocations.
    relocations: Vec<Resolved<'a>>,
    /// One for each of its external symbols.
    externs: Vec<Linked<'a>>,
    /// The bytes that the config gives each of its globals, if any.
    globals: Vec<Option<Vec<u8>>>,
}

/// One program of that object.
struct Attempt<'a> {
    load: &'a Load<'a>,
    program: &'a Program,
    section: Section,
    context: Context<'a>,
}

/// Judges every program of `object`, as if each were loaded alone.
pub fn judge(target: &Target<'_>, object: &Object, policy: &Policy) -> Vec<Judgement> {
    let verdict = |program: &Program, findings| Judgement {
        section: Some(program.section.name.clone()),
        ..Judgement::new(&object.name, &program.name, target.kernel, findings)
    };
    if let Some(finding) = why_not(target, object) {
        return object
            .programs
            .iter()
            .map(|one| verdict(one, vec![finding.clone()]))
            .collect();
    }
    let load = Load {
        target,
        object,
        relocations: relocations::resolve(target, object),
        externs: object
            .externs
            .iter()
            .map(|one| externs::link(target, object, one))
            .collect(),
        globals: object
            .globals
            .iter()
            .map(|one| policy.value_of(object, one))
            .collect(),
    };
    let mut shared = needs::of_object(&load);
    shared.extend(load.externs.iter().filter_map(Linked::objection));
    let subprograms = object
        .functions
        .iter()
        .filter(|function| !function.is_program);
    shared.extend(subprograms.flat_map(|function| relocations::errors(&load, function)));

    let judge = |program: &Program| {
        let mut section = program.section.clone();
        section.target = policy.target_of(object, program).or(section.target);
        let (context, mut findings) = attach::check(&load, program, &section);
        let attempt = Attempt {
            load: &load,
            program,
            section,
            context,
        };
        findings.extend(needs::of_program(&attempt));
        findings.extend(relocations::errors(
            &load,
            &object.functions[program.function],
        ));
        findings.extend(paths::check(&attempt));
        findings.extend(shared.iter().cloned());
        let mut judgement = verdict(program, findings);
        if policy.lists_relocations {
            judgement.relocations = listed(&load, program);
        }
        judgement
    };
    object.programs.par_iter().map(judge).collect()
}

/// Why the object cannot be judged on the kernel at all.
fn why_not(target: &Target<'_>, object: &Object) -> Option<Finding> {
    let kernel = target.kernel;
    let order = |is_big| {
        if is_big {
            "big-endian"
        } else {
            "little-endian"
        }
    };
    let is_big_endian = kernel.vmlinux().btf.is_big_endian();
    let arches = object.arch().zip(kernel.identity().arch);
    let message = if is_big_endian != object.is_big_endian {
        format!(
            "the object is {}, and the kernel {}",
            order(object.is_big_endian),
            order(is_big_endian)
        )
    } else if let Some((own, other)) = arches.filter(|(own, other)| own != other) {
        format!("the object was built for {own}, and the kernel is {other}")
    } else {
        return kernel
            .files()
            .left_out
            .is_excerpt
            .then(super::builtin::partial_fixture);
    };
    Some(Finding::new(
        Verdict::Skipped,
        Code::ArchOther,
        message,
        "build the object for this architecture too",
    ))
}

fn listed(load: &Load<'_>, program: &Program) -> Vec<Relocated> {
    let object = load.object;
    let functions = object.functions_of(program).into_iter();
    let places = functions.flat_map(|function| function.code.clone().enumerate());
    let list = places.filter_map(|(instruction, at)| {
        let Link::Relocation(index) = object.links[at] else {
            return None;
        };
        let relocation = &object.relocations[index];
        Some(Relocated {
            instruction,
            kind: relocation.ask.word(),
            path: relocation.path.clone(),
            access: relocation.access.clone(),
            found: matches!(load.relocations[index], Resolved::Found { .. }),
            value: relocations::patched(load, at, index),
        })
    });
    list.collect()
}
