//! The verdict on each program of an eBPF object.
//!
//! `needs`, `externs` and `attach` find what a load takes whatever the program does. `paths` finds
//! what matters only where the program gets to it.

mod arguments;
mod attach;
mod bounded;
mod compiled;
mod data_ops;
mod defects;
mod externs;
mod functions;
mod helpers;
mod instructions;
mod maps;
mod near;
mod needs;
mod paths;
mod record;
mod registers;
mod relocations;
mod target;
mod world;

use kcompat_report::{CheckResult, Code, Finding, RelocationResult, Verdict};
use rayon::prelude::*;

pub use self::target::Target;
use self::{attach::Context, externs::Linked, registers::Fit, relocations::Resolved};
use crate::{
    Policy,
    program::{ExternKind, Object, Program, Reference, section::Section},
};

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

impl<'a> Attempt<'a> {
    /// Also gives the findings on its attach target.
    fn new(load: &'a Load<'a>, program: &'a Program, policy: &Policy) -> (Self, Vec<Finding>) {
        let mut section = program.section.clone();
        section.target = policy.target_of(load.object, program).or(section.target);
        let (context, findings) = attach::check(load, program, &section);
        let attempt = Self {
            load,
            program,
            section,
            context,
        };
        (attempt, findings)
    }
}

/// Judges every program of `object`, as if each were loaded alone. An object with none gets one
/// result, for its maps and external symbols.
pub fn judge(target: &Target<'_>, object: &Object, policy: &Policy) -> Vec<CheckResult> {
    let limit = bounded::share_of(object.programs.len());
    let verdict = |program: Option<&Program>, findings| {
        let name = program.map_or(Object::NO_PROGRAM, |program| &program.name);
        CheckResult {
            section: program.map(|program| program.section.name.clone()),
            ..CheckResult::new(&object.name, name, target.kernel, findings)
        }
    };
    let for_all = |findings: Vec<Finding>| {
        let whole = object.programs.is_empty().then_some(None);
        let rows = object.programs.iter().map(Some).chain(whole);
        rows.map(|row| verdict(row, findings.clone())).collect()
    };
    if let Some(finding) = why_not(target, object) {
        return for_all(vec![finding]);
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
    let doubts = match registers::fit(&load, policy) {
        Fit::Not(finding) => return for_all(vec![finding]),
        Fit::Judged(doubts) => doubts,
    };
    if target.kernel.files().left_out.is_excerpt {
        return for_all(vec![Finding::unknown(
            Code::FixturePartial,
            "the fixture has only some of the kernel's names",
            "import the kernel without --names",
        )]);
    }
    let shared = bounded::distinct(of_object(&load), limit);
    if object.programs.is_empty() {
        return for_all(shared);
    }

    let judge = |(index, program): (usize, &Program)| {
        let (attempt, mut findings) = Attempt::new(&load, program, policy);
        findings.extend(defects::of_program(object, program));
        if defects::in_code(object, program).next().is_none() {
            findings.extend(doubts.get(index).cloned().flatten());
            findings.extend(needs::of_program(&attempt));
            findings.extend(relocations::errors(
                &load,
                &object.functions[program.function],
            ));
            findings.extend(paths::check(&attempt));
        }
        let findings = findings.into_iter().chain(shared.iter().cloned());
        let mut judgement = verdict(Some(program), bounded::distinct(findings, limit));
        if policy.lists_relocations {
            judgement.relocations = listed(&load, program);
        }
        judgement
    };
    object.programs.par_iter().enumerate().map(judge).collect()
}

/// What a load of the object takes, whichever of its programs are loaded.
fn of_object<'a>(load: &'a Load<'a>) -> impl Iterator<Item = Finding> {
    let object = load.object;
    let fatal = defects::of_object(object);
    // A call of an undeclared function is that defect.
    let has_fatal = fatal.is_some();
    let externs = object.externs.iter().zip(&load.externs);
    let externs =
        externs.filter(move |(one, _)| !(has_fatal && one.kind == ExternKind::Undeclared));
    let subprograms = object.functions.iter().filter(|one| !one.is_program);
    let is_unplaced = object.programs.is_empty() && !object.functions.is_empty();
    let unplaced = (is_unplaced && !object.is_rust && !has_fatal).then(|| {
        Finding::warn(
            Code::SectionUnknown,
            "the object has functions and no program, so its code is not checked",
            "give each program a section, as SEC(\"kprobe/vfs_read\") does",
        )
    });
    (fatal.into_iter().chain(unplaced))
        .chain(needs::of_object(load))
        .chain(data_ops::check(load))
        .chain(externs.filter_map(|(_, linked)| Linked::objection(linked)))
        .chain(subprograms.flat_map(|function| relocations::errors(load, function)))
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
    if is_big_endian != object.is_big_endian {
        let (own, other) = (order(object.is_big_endian), order(is_big_endian));
        return Some(Finding::new(
            Verdict::Skipped,
            Code::ArchOther,
            format!("the object is {own}, and the kernel {other}"),
            "build the object for this architecture too",
        ));
    }
    let help = "split it into smaller objects";
    let unread = |limit| Finding::unknown(Code::AnalysisIncomplete, format!("{limit}"), help);
    object.too_large.map(unread)
}

fn listed(load: &Load<'_>, program: &Program) -> Vec<RelocationResult> {
    let object = load.object;
    let functions = object.functions_of(program).into_iter();
    let places = functions.flat_map(|function| function.code.clone().enumerate());
    let list = places.filter_map(|(instruction, at)| {
        let Reference::Relocation(index) = object.references[at] else {
            return None;
        };
        let relocation = &object.relocations[index];
        Some(RelocationResult {
            instruction,
            kind: relocation.kind.libbpf_name(),
            path: relocation.path.clone(),
            access: relocation.access.clone(),
            found: matches!(load.relocations[index], Resolved::Found { .. }),
            value: relocations::patched(load, at, index),
        })
    });
    list.collect()
}
