//! What a load of the object requires, whichever of its programs are loaded.

use kcompat_kernel::Coverage;
use kcompat_releases::config;
use kcompat_report::Verdict;

use super::defects;
use crate::{
    attach,
    diagnostic::{Diagnostic, MissingEvidence, Note, ObjectFault, Problem},
    kernel::KernelFacts,
    load::ObjectLoad,
    program::{ExternKind, Object},
    verifier,
};

pub fn check_object(load: &ObjectLoad<'_>) -> impl Iterator<Item = Diagnostic> {
    let (facts, object) = (load.facts, load.object);
    let fatal = object.fatal_defect();
    let has_only_subprograms = object.programs.is_empty() && !object.functions.is_empty();
    let structure = match fatal {
        Some(defect) => Some(defects::report(object, defect)),
        None => (has_only_subprograms && object.loader.relies_on_section_names())
            .then(|| Problem::Object(ObjectFault::NoPrograms).warn()),
    };
    let maps = (object.maps.iter()).flat_map(|map| verifier::check_map_creation(facts, map));
    // A call of an undeclared function is already reported as the fatal defect.
    let externs = (object.externs.iter().zip(&load.externs))
        .filter(move |(symbol, _)| fatal.is_none() || symbol.kind != ExternKind::Undeclared)
        .filter_map(|(symbol, resolved)| resolved.load_failure(symbol));
    let relocations = (object.functions.iter())
        .filter(|function| !function.is_program)
        .flat_map(|function| load.relocations.check_function(function));
    (structure.into_iter())
        .chain(check_byte_order(facts))
        .chain(check_bpf_syscall(facts))
        .chain(maps)
        .chain(check_kernel_btf(facts, object))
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

/// `obj_needs_vmlinux_btf` in libbpf. A loader can supply BTF for CO-RE, and for nothing else.
fn check_kernel_btf(facts: &KernelFacts<'_>, object: &Object) -> Option<Diagnostic> {
    let is_typed = |kind| matches!(kind, ExternKind::Kfunc(_) | ExternKind::Variable(_));
    if let Some(symbol) = object.externs.iter().find(|symbol| is_typed(symbol.kind)) {
        let note = Note::KsymNeedsBtf(symbol.name.clone());
        Some(facts.require_own_btf()?.with_note(note))
    } else if object.relocations.is_empty() {
        None
    } else if facts.has_own_btf() == Some(false) {
        Some(Problem::Object(ObjectFault::ExternalBtf).warn())
    } else {
        facts.require_own_btf()
    }
}
