//! What a load of the object requires, whichever of its programs are loaded.

use kcompat_kernel::Coverage;
use kcompat_releases::config;
use kcompat_report::Verdict;

use super::{constructs, defects, floats};
use crate::{
    attach,
    diagnostic::{Diagnostic, LoaderNote, MissingEvidence, Note, ObjectFault, Problem},
    kernel::KernelFacts,
    load::ObjectLoad,
    loader::Scope,
    program::{Extern, ExternKind},
    verifier,
};

pub fn check_object(load: &ObjectLoad<'_>) -> impl Iterator<Item = Diagnostic> {
    let (facts, object) = (load.facts, load.object);
    let rules = object.loader.rules();
    let shares_externs = rules.extern_scope == Scope::Object;
    let fatal = object.fatal_defect();
    let has_only_subprograms = object.programs.is_empty() && !object.functions.is_empty();
    let structure = match fatal {
        Some(defect) => Some(defects::report(object, defect)),
        None => (has_only_subprograms && !object.is_built_by_rustc)
            .then(|| Problem::Object(ObjectFault::NoPrograms).warn()),
    };
    let maps = (object.maps.iter().zip(&load.left_out_maps))
        .filter(|(_, left_out)| left_out.is_none())
        .flat_map(|(map, _)| verifier::check_map_creation(facts, map));
    let has_relocations = !object.relocations.is_empty();
    let kernel_btf =
        shares_externs.then(|| check_kernel_btf(load, object.externs.iter(), has_relocations));
    // A call of an undeclared function is already reported as the fatal defect.
    let externs = (object.externs.iter().zip(&load.externs))
        .filter(move |_| shares_externs)
        .filter(move |(symbol, _)| fatal.is_none() || symbol.kind != ExternKind::Undeclared)
        .filter_map(|(symbol, resolved)| resolved.load_failure(symbol));
    let relocations = (object.functions.iter())
        .filter(|function| rules.relocation_scope(function.is_program) == Scope::Object)
        .flat_map(|function| load.relocations.check_function(function));
    (structure.into_iter())
        .chain(constructs::check(load))
        .chain(floats::check_object(load))
        .chain(check_byte_order(facts))
        .chain(check_bpf_syscall(facts))
        .chain(maps)
        .chain(kernel_btf.flatten())
        .chain(attach::check_data_only(facts, object))
        .chain(externs)
        .chain(relocations)
}

fn check_byte_order(facts: &KernelFacts<'_>) -> Option<Diagnostic> {
    let kernel = facts.kernel;
    (kernel.identity().arch.is_none() && kernel.coverage() == Coverage::Missing)
        .then(|| Problem::Object(ObjectFault::ByteOrderUnknown).uncertain(MissingEvidence::Arch))
}

/// Complete BTF that has the enums of the eBPF API proves that the kernel has the system call.
fn check_bpf_syscall(facts: &KernelFacts<'_>) -> Option<Diagnostic> {
    let option = || facts.require_option(config::BPF_SYSCALL);
    if facts.kernel.coverage() != Coverage::Whole {
        return option();
    }
    (!facts.lists_uapi()).then(|| {
        let is_off = option().filter(|found| found.verdict == Verdict::Fail);
        is_off.unwrap_or_else(|| Problem::Object(ObjectFault::UapiUnlisted).unknown())
    })
}

/// Checks for the BTF that `externs` and CO-RE need. An application can supply BTF for CO-RE, and
/// for nothing else.
pub(super) fn check_kernel_btf<'a>(
    load: &ObjectLoad<'_>,
    mut externs: impl Iterator<Item = &'a Extern>,
    has_relocations: bool,
) -> Option<Diagnostic> {
    let (facts, loader) = (load.facts, load.object.loader);
    let is_typed = |kind| matches!(kind, ExternKind::Kfunc(_) | ExternKind::Variable(_));
    if let Some(symbol) = externs.find(|symbol| is_typed(symbol.kind)) {
        let note = Note::KsymNeedsBtf(symbol.name.clone());
        Some(facts.require_own_btf()?.with_note(note))
    } else if !has_relocations {
        None
    } else if facts.has_own_btf() == Some(false) {
        let warning = Problem::Object(ObjectFault::ExternalBtf).warn();
        Some(match loader.rules().skips_core_without_btf {
            true => warning.with_loader_note(LoaderNote::SkipsRelocation(loader)),
            false => warning,
        })
    } else {
        facts.require_own_btf()
    }
}
