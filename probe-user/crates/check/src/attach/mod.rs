//! Whether the kernel has a program's attach target, and which context it passes to the program.

mod context;
mod event;
mod kprobe;
mod lsm;
mod offset;
mod struct_ops;
mod symbol;
mod tracepoint;
mod trampoline;

use kcompat_releases::{
    config::{self, ConfigOption},
    helpers::is_gpl_compatible,
    jit::JitFeature,
    uapi::{AttachType, ProgramType},
};

pub use self::{
    context::{Context, Signature},
    event::{Event, RecordLayouts},
    lsm::stub_of as lsm_stub_of,
    struct_ops::check_data_only,
    trampoline::MAX_ARGUMENTS,
};
use crate::{
    diagnostic::{Diagnostic, HookFault, Problem, SectionFault},
    kernel::KernelFacts,
    program::{
        Object, Program,
        section::{Hook, Section},
    },
};

/// Checks the attach target of `section`, which stands in for the program's own section.
pub fn check<'k>(
    facts: &KernelFacts<'k>,
    object: &Object,
    program: &Program,
    section: &Section,
) -> (Context<'k>, Vec<Diagnostic>) {
    use ProgramType::*;
    let mut found = Vec::new();
    if matches!(section.program_type(), Some(Tracing | Lsm | StructOps)) {
        found.extend(facts.require_own_btf());
    }
    let options = options_of(section.hook()).iter();
    found.extend(options.filter_map(|&option| facts.require_option(option)));
    found.extend(check_target_syntax(object, section));
    found.extend(check_licence(object, program, section));
    found.extend(check_session(facts, section));
    found.extend(tracepoint::check_sleepable(facts, section));

    let context = match (section.hook(), section.target.as_deref()) {
        (Hook::StructOps, _) => struct_ops::check_program(facts, object, program, &mut found),
        (_, Some(target)) => check_target(facts, section, target, &mut found),
        (_, None) => None,
    };
    let context = context.unwrap_or(match section.program_type() {
        Some(Kprobe | Tracepoint | RawTracepoint | PerfEvent) => Context::Scalars,
        _ => Context::Opaque,
    });
    let entry = object.location(object.functions[program.function].code.start);
    for diagnostic in &mut found {
        diagnostic.location.clone_from(&entry);
    }
    (context, found)
}

/// Adds the problems of `target` to `found`, and returns the context if the target determines it.
fn check_target<'k>(
    facts: &KernelFacts<'k>,
    section: &Section,
    target: &str,
    found: &mut Vec<Diagnostic>,
) -> Option<Context<'k>> {
    match section.hook() {
        Hook::Kprobe | Hook::Kretprobe => return kprobe::check(facts, section, target, found),
        Hook::Tracepoint => return tracepoint::check_event(facts, target, found),
        Hook::RawTracepoint | Hook::BtfTracepoint => {
            return tracepoint::check_raw(facts, section, target, found);
        }
        Hook::Fentry | Hook::Fexit | Hook::ModifyReturn => {
            return trampoline::check(facts, section, target, found);
        }
        Hook::Lsm => return lsm::check_hook(facts, section, target, found),
        Hook::Iterator => found.extend(lsm::check_iterator(facts, section, target)),
        Hook::Ksyscall => found.extend(kprobe::check_syscall(facts, target)),
        Hook::Multi => found.extend(kprobe::check_multi(facts, section, target)),
        Hook::Uprobe | Hook::StructOps | Hook::Runtime => {}
    }
    None
}

fn options_of(hook: Hook) -> &'static [ConfigOption] {
    match hook {
        Hook::Kprobe | Hook::Ksyscall => &[config::KPROBE_EVENTS],
        Hook::Kretprobe => &[config::KPROBE_EVENTS, config::KRETPROBES],
        Hook::Uprobe => &[config::UPROBE_EVENTS],
        Hook::Fentry | Hook::Fexit | Hook::ModifyReturn | Hook::Lsm => {
            &[config::BPF_JIT, config::DYNAMIC_FTRACE_WITH_DIRECT_CALLS]
        }
        _ => &[],
    }
}

/// `bpf_lsm_verify_prog` in kernel/bpf/bpf_lsm.c, and `check_struct_ops_btf_id` in the verifier.
fn check_licence(object: &Object, program: &Program, section: &Section) -> Option<Diagnostic> {
    if is_gpl_compatible(&object.license) {
        return None;
    }
    let hook = match section.hook() {
        Hook::Lsm => section.target.as_deref().unwrap_or(section.prefix),
        Hook::StructOps => {
            &object
                .struct_ops
                .iter()
                .find(|ops| ops.has_member(program))?
                .kind
        }
        _ => return None,
    };
    Some(Problem::Hook(hook.into(), HookFault::GplOnly).fail())
}

fn check_session(facts: &KernelFacts<'_>, section: &Section) -> Option<Diagnostic> {
    use AttachType::*;
    let is_session = matches!(
        section.definition?.attach_type?,
        TraceFsession | TraceFsessionMulti
    );
    let exists = facts.releases.has(JitFeature::Fsession.feature()) == Some(true);
    (is_session && exists).then(|| facts.require_jit(JitFeature::Fsession))?
}

fn check_target_syntax(object: &Object, section: &Section) -> Option<Diagnostic> {
    let has_empty_target = section.name.ends_with('/').then_some("");
    let target = section.target.as_deref().or(has_empty_target)?;
    let is_malformed = match section.hook() {
        Hook::Multi => target.is_empty() && object.loader.relies_on_section_names(),
        _ if target.is_empty() => false,
        Hook::Kretprobe => kprobe::split_offset(target).1 != Some(0),
        Hook::Tracepoint => !target.contains('/') && object.loader.relies_on_section_names(),
        _ => false,
    };
    let shown = section.target.as_deref().unwrap_or(&section.name);
    is_malformed.then(|| Problem::Section(SectionFault::MalformedTarget(shown.into())).fail())
}
