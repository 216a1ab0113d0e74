//! Tracepoints: as trace events, which pass a record, and as raw tracepoints, which pass arguments.

use kcompat_btf::Kind;
use kcompat_kernel::{
    Extent,
    tracepoint::{CALLBACK, ITERATOR, SYSCALLS},
};
use kcompat_releases::{feature, hooks, uapi::ProgramType};

use super::{
    context::{Context, Signature},
    event::Event,
};
use crate::{
    diagnostic::{Diagnostic, MissingEvidence, Note, Problem, TracepointFault},
    kernel::KernelFacts,
    program::section::{Hook, Section},
};

/// A program may sleep only on the tracepoints of system calls, which may fault.
pub fn check_sleepable(facts: &KernelFacts<'_>, section: &Section) -> Option<Diagnostic> {
    let target = section
        .target
        .as_deref()
        .filter(|_| section.is_sleepable())?;
    let is_faultable = match section.hook() {
        Hook::Tracepoint => target.split(['/', ':']).next() == Some(SYSCALLS),
        Hook::RawTracepoint | Hook::BtfTracepoint => hooks::FAULTABLE_TRACEPOINTS.contains(&target),
        _ => return None,
    };
    // An older kernel refuses the section itself.
    let is_checked = facts.releases.has(feature::SLEEPABLE_TRACEPOINTS) != Some(false);
    (is_checked && !is_faultable).then(|| {
        let problem = Problem::Tracepoint(target.replace('/', ":"), TracepointFault::NotFaultable);
        problem.fail().with_missing(facts.release_gap())
    })
}

/// `target` is `SYSTEM/EVENT`. There is no context if the kernel is known to lack the event.
pub fn check_event<'k>(
    facts: &KernelFacts<'k>,
    target: &str,
    found: &mut Vec<Diagnostic>,
) -> Option<Context<'k>> {
    let kernel = facts.kernel;
    let (system, event) = target.split_once(['/', ':']).unwrap_or(("", target));
    let (name, callback) = (target.replacen('/', ":", 1), format!("{CALLBACK}{event}"));
    let problem = |fault| Problem::Tracepoint(name.clone(), fault);
    // A system call's events are not tracepoints, and have no callback type.
    let has_callback = system != SYSCALLS;
    let find_callback = || facts.definition(Kind::Typedef, &callback);
    let unit = has_callback
        .then(find_callback)
        .flatten()
        .map(|(unit, _)| unit);
    let unloaded = facts.require_module(&name, unit.and_then(|unit| unit.module));

    let systems: Option<Vec<_>> = match kernel.events() {
        Some(events) => Some(events.groups_of(event).collect()),
        None => kernel.event_format(system, event).map(|_| vec![system]),
    };
    let is_listed = systems.as_ref().map(|systems| systems.contains(&system));
    let may_exist = is_listed != Some(false) || unloaded.is_some();
    found.extend(match systems.as_deref() {
        None => Some(problem(TracepointFault::Unlisted).unknown()),
        Some(_) if is_listed == Some(true) => unloaded.or_else(|| {
            let is_in_module = has_callback
                && unit.is_none()
                && facts.vmlinux_gap().is_none()
                && facts.releases.has(feature::TRACEPOINT_TYPES) == Some(true);
            (is_in_module && kernel.files().extent != Extent::Running)
                .then(|| problem(TracepointFault::InUnloadedModule).warn())
        }),
        Some([other, ..]) => {
            let note = Note::SimilarNames(vec![format!("{other}:{event}")]);
            Some(problem(TracepointFault::Missing).fail().with_note(note))
        }
        Some([]) => unloaded.or_else(|| {
            let gap = facts.name_gap(&callback).filter(|_| has_callback);
            Some(problem(TracepointFault::Missing).fail().with_missing(gap))
        }),
    });
    may_exist.then(|| Context::Record(Event::new(system, event, unit)))
}

/// Checks the target of a `raw_tp` or `tp_btf` program.
pub fn check_raw<'k>(
    facts: &KernelFacts<'k>,
    section: &Section,
    name: &str,
    found: &mut Vec<Diagnostic>,
) -> Option<Context<'k>> {
    let callback = format!("{CALLBACK}{name}");
    let signature = match facts.definition(Kind::Typedef, &callback) {
        Some((unit, callback)) => {
            found.extend(facts.require_module(name, unit.module));
            // The tracepoint's iterator has the names of the arguments too.
            let named = unit.btf.prototype(&format!("{ITERATOR}{name}"));
            Signature::new(name, unit.btf, named.unwrap_or(callback)).map(without_private_data)
        }
        None => {
            let needs_btf = section.hook() == Hook::BtfTracepoint;
            found.extend(check_undescribed(facts, name, &callback, needs_btf));
            None
        }
    };
    match (section.program_type()?, signature) {
        (ProgramType::Tracing, Some(signature)) => Some(Context::TypedArguments {
            signature,
            has_return_value: false,
        }),
        (ProgramType::RawTracepoint, Some(signature)) => Some(Context::RawArguments(signature)),
        (ProgramType::RawTracepoint, None) => {
            Some(Context::undescribed(facts, name, facts.type_gap(name)))
        }
        _ => None,
    }
}

/// Drops a callback's first parameter, which the program is not given.
fn without_private_data(mut signature: Signature<'_>) -> Signature<'_> {
    signature
        .parameters
        .drain(..signature.parameters.len().min(1));
    signature
}

/// Checks a tracepoint whose `callback` type no BTF has. A raw tracepoint needs no BTF, so it still
/// works in a module that has none.
fn check_undescribed(
    facts: &KernelFacts<'_>,
    name: &str,
    callback: &str,
    needs_btf: bool,
) -> Option<Diagnostic> {
    let kernel = facts.kernel;
    let problem = |fault| Problem::Tracepoint(name.into(), fault);
    let map_entry = format!("__bpf_trace_tp_map_{name}");
    let symbol = kernel
        .kallsyms()
        .and_then(|list| list.named(&map_entry).next());
    let is_listed = (kernel.events())
        .is_some_and(|events| events.groups_of(name).any(|system| system != SYSCALLS));
    if symbol.is_some() || is_listed {
        if !needs_btf {
            return facts.require_module(name, symbol.and_then(|symbol| symbol.module));
        }
        let in_module = facts
            .modules_may_have_btf()
            .then_some(MissingEvidence::TracepointBtf);
        let gap = facts.vmlinux_gap().or(in_module);
        return Some(problem(TracepointFault::NoBtf).fail().with_missing(gap));
    }
    // Bare tracepoints (DECLARE_TRACE) are not events, so the event list decides only beside
    // complete BTF.
    let is_ruled_out =
        facts.lists_variables() || (kernel.events().is_some() && facts.vmlinux_gap().is_none());
    let may_lack_types = facts.releases.has(feature::TRACEPOINT_TYPES) != Some(true);
    let gap = match (is_ruled_out, needs_btf) {
        (true, false) => facts.name_gap(callback),
        (true, true) => facts
            .name_gap(callback)
            .filter(|_| facts.modules_may_have_btf()),
        (false, false) if kernel.events().is_none() && may_lack_types => {
            return Some(problem(TracepointFault::Unlisted).unknown());
        }
        (false, false) => facts
            .name_gap(callback)
            .or_else(|| facts.type_gap(callback)),
        (false, true) => facts.type_gap(callback),
    };
    Some(problem(TracepointFault::Missing).fail().with_missing(gap))
}
