//! The features that a program's code needs even where it is unreachable.

use std::ops::Range;

use kcompat_releases::{feature, jit::JitFeature};

use super::{instructions, maps};
use crate::{
    diagnostic::{self, Diagnostic, FeatureUser},
    externs::ExternValue,
    kernel::KernelFacts,
    load::ProgramLoad,
    program::{ExternKind, Object, Reference},
};

pub fn check_all_code(load: &ProgramLoad<'_>) -> Vec<Diagnostic> {
    let object = load.object;
    let require = |feature| load.facts.require_feature(feature, FeatureUser::Program);
    let functions = object.functions_of(load.program);
    let code = || functions.iter().map(|function| function.code.clone());

    let each = (code().flatten())
        .filter_map(|at| Some(check_instruction(load, at)?.at(object.location(at))));
    let mut found = diagnostic::distinct(each, diagnostic::MAX_PER_PROGRAM);
    if code().map(|range| range.len()).sum::<usize>() > feature::MAX_SMALL_PROGRAM {
        found.extend(require(feature::LARGE_PROGRAMS));
    }
    if let Some(no_loops) = require(feature::LOOPS)
        && let Some(at) = code().find_map(|range| find_back_edge(object, range))
    {
        found.push(no_loops.at(object.location(at)));
    }
    found
}

fn check_instruction(load: &ProgramLoad<'_>, at: usize) -> Option<Diagnostic> {
    let (facts, object, insn) = (load.facts, load.object, load.object.code[at]);
    let require = |feature| facts.require_feature(feature, FeatureUser::Program);
    match object.references[at] {
        Reference::Function(_) if insn.is_call() => require(feature::SUBPROGRAMS),
        Reference::Function(_) => require(feature::CALLBACKS),
        Reference::Data { section, .. } => maps::check_data_section(facts, &object.data[section]),
        Reference::Map(index) => maps::check_use(load, &object.maps[index]),
        Reference::Extern(index) => {
            let resolved = &load.resolved.externs[index];
            match (object.externs[index].kind, &resolved.value) {
                (ExternKind::Kconfig(_), _) => {
                    facts.require_feature(feature::GLOBAL_DATA, FeatureUser::Kconfig)
                }
                (ExternKind::Kfunc(_), ExternValue::Symbol(_)) if insn.is_call() => {
                    check_kfunc_call(facts, &object.externs[index].name)
                }
                (ExternKind::Kfunc(_), _) if insn.is_call() => None,
                (ExternKind::Kfunc(_), ExternValue::Symbol(_)) => require(feature::KFUNC_ADDRESSES),
                // The address of an absent kfunc is a plain zero, so this matters only if it may exist.
                (ExternKind::Kfunc(_), ExternValue::Absent(_)) => {
                    let missing = resolved.missing.clone()?;
                    Some(require(feature::KFUNC_ADDRESSES)?.with_missing([missing]))
                }
                (ExternKind::Variable(_), ExternValue::Symbol(_)) => require(feature::TYPED_KSYMS),
                _ => None,
            }
        }
        Reference::None | Reference::Relocation(_) => instructions::if_present(facts, insn),
    }
}

/// `add_kfunc_call` in kernel/bpf/verifier.c asks the JIT before anything is verified.
fn check_kfunc_call(facts: &KernelFacts<'_>, name: &str) -> Option<Diagnostic> {
    // A kernel without kfuncs refuses the call itself.
    facts.has_feature(feature::KFUNCS).ok().filter(|&has| has)?;
    let exceptions = || (name == "bpf_throw").then(|| facts.require_jit(JitFeature::Exceptions))?;
    facts.require_jit(JitFeature::KfuncCall).or_else(exceptions)
}

/// Returns a jump that closes a loop, by a depth-first search. Not every backward jump does.
fn find_back_edge(object: &Object, code: Range<usize>) -> Option<usize> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        Unvisited,
        OnPath,
        Done,
    }
    let mut marks = vec![Mark::Unvisited; code.len()];
    let mut path = vec![code.start];
    while let Some(&at) = path.last() {
        marks[at - code.start] = Mark::OnPath;
        let insn = object.code[at];
        let fallthrough = Some(at + 1).filter(|next| !insn.ends_block() && code.contains(next));
        let mut successors = fallthrough.into_iter().chain(insn.target(at));
        match successors.find(|next| marks[next - code.start] != Mark::Done) {
            Some(next) if marks[next - code.start] == Mark::OnPath => return Some(at),
            Some(next) => path.push(next),
            None => {
                marks[at - code.start] = Mark::Done;
                path.pop();
            }
        }
    }
    None
}
