//! Tracepoints, as events with a record and as calls with arguments.

use crate::object::target::Unless as _;
use kcompat_btf::Kind;
use kcompat_kernel::{
    Extent,
    tracepoint::{CALLBACK, ITERATOR, SYSCALLS},
};
use kcompat_releases::releases;
use kcompat_report::{Code, Finding};

use super::{Context, Signature};
use crate::{
    object::{
        Target,
        record::Event,
        target::{Doubt, GIVE_MORE},
    },
    program::section::{Hook, Section},
};

fn missing(name: &str) -> Finding {
    let help =
        "hook another tracepoint on this kernel, and list the two as alternatives in kcompat.toml";
    Finding::fail(
        Code::TracepointMissing,
        format!("the kernel has no tracepoint {name}"),
        help,
    )
}

fn no_list(name: &str) -> Finding {
    Finding::unknown(
        Code::EventsUnknown,
        format!("no list of events (available_events) shows whether the kernel has {name}"),
        GIVE_MORE,
    )
}

/// `place` is `SYSTEM/EVENT`. There is no context if the kernel is known to lack the event.
pub(super) fn check_event<'k>(
    target: &Target<'k>,
    place: &str,
    findings: &mut Vec<Finding>,
) -> Option<Context<'k>> {
    let kernel = target.kernel;
    let (system, event) = place.split_once(['/', ':']).unwrap_or(("", place));
    let (name, callback) = (format!("{system}:{event}"), format!("{CALLBACK}{event}"));
    let is_call = system == SYSCALLS;
    let home = target.find(|btf| {
        btf.find(Kind::Typedef, &callback)
            .next()
            .filter(|_| !is_call)
    });
    let module = home.and_then(|(unit, _)| unit.module);
    let systems: Option<Vec<_>> = kernel
        .events()
        .map(|events| events.groups_of(event).collect());
    let format = || kernel.event_format(system, event);
    let systems = systems.or_else(|| format().map(|_| vec![system]));
    let is_missing = (systems.as_ref()).is_some_and(|systems| !systems.contains(&system));
    findings.extend(match systems {
        Some(systems) if systems.contains(&system) => {
            target.needs_module(&name, module).or_else(|| {
                let may_be_unloaded = home.is_none()
                    && !is_call
                    && target.vmlinux_gap().is_none()
                    && kernel.files().extent != Extent::Running
                    && target.level.has(releases::TRACEPOINT_TYPES) == Some(true);
                let message = format!("{name} is in a module, which has to be loaded first");
                may_be_unloaded.then(|| {
                    Finding::warn(
                        Code::ModuleNotLoaded,
                        message,
                        "load the module before the program",
                    )
                })
            })
        }
        Some(systems) if !systems.is_empty() => {
            Some(missing(&name).note(format!("it has {}:{event}", systems[0])))
        }
        Some(_) if !target.is_there(module) => target.needs_module(&name, module),
        Some(_) => Some(missing(&name).unless(target.unseen(&callback).filter(|_| !is_call))),
        None => Some(no_list(&name)),
    });
    let is_in_unloaded_module = home.is_some() && !target.is_there(module);
    (!is_missing || is_in_unloaded_module).then(|| {
        let unit = home.map(|(unit, _)| unit);
        Context::Record(Event::new(system, event, unit))
    })
}

pub(super) fn check_raw<'k>(
    target: &Target<'k>,
    name: &str,
    section: &Section,
    findings: &mut Vec<Finding>,
) -> Option<Context<'k>> {
    let (callback, is_typed) = (
        format!("{CALLBACK}{name}"),
        section.hook() == Hook::BtfTracepoint,
    );
    let Some((unit, id)) = target.find(|btf| btf.find(Kind::Typedef, &callback).next()) else {
        findings.extend(without_type(target, name, is_typed));
        return None;
    };
    findings.extend(target.needs_module(name, unit.module));
    // The iterator has the names of the arguments too.
    let named = unit.btf.prototype(&format!("{ITERATOR}{name}"));
    let mut signature = Signature::new(name, unit.btf, named.unwrap_or(id))?;
    signature
        .parameters
        .drain(..signature.parameters.len().min(1));
    match section.program_type() {
        "TRACING" => Some(Context::Typed {
            signature,
            has_result: false,
        }),
        "RAW_TRACEPOINT" => Some(Context::Words(signature)),
        _ => None,
    }
}

/// A raw tracepoint needs no BTF, so one in a module that has none is still there.
fn without_type(target: &Target<'_>, name: &str, is_typed: bool) -> Option<Finding> {
    let (kernel, callback) = (target.kernel, format!("{CALLBACK}{name}"));
    let probe = format!("__bpf_trace_tp_map_{name}");
    let symbol = kernel.kallsyms().and_then(|list| list.named(&probe).next());
    let is_listed = kernel
        .events()
        .is_some_and(|events| events.groups_of(name).any(|system| system != SYSCALLS));
    // Bare tracepoints (DECLARE_TRACE) are no events, so the event list decides only beside whole BTF.
    let is_ruled_out =
        target.lists_data() || (kernel.events().is_some() && target.vmlinux_gap().is_none());
    match (symbol.is_some() || is_listed, is_typed) {
        (true, false) => target.needs_module(name, symbol.and_then(|symbol| symbol.module)),
        (true, true) => {
            let doubt = Doubt {
                why: "it is in a module whose BTF is not at hand".to_owned(),
                help: GIVE_MORE,
            };
            let finding = Finding::fail(
                Code::TracepointMissing,
                format!("no BTF describes the tracepoint {name}"),
                "use raw_tp on this kernel",
            );
            Some(
                finding.unless(
                    target
                        .vmlinux_gap()
                        .or(target.modules_have_btf().then_some(doubt)),
                ),
            )
        }
        (false, false) if is_ruled_out => Some(missing(name).unless(target.unseen(&callback))),
        (false, false)
            if kernel.events().is_none()
                && target.level.has(releases::TRACEPOINT_TYPES) != Some(true) =>
        {
            Some(no_list(name))
        }
        (false, true) if is_ruled_out => {
            let doubt = target
                .unseen(&callback)
                .filter(|_| target.modules_have_btf());
            Some(missing(name).unless(doubt))
        }
        (false, false) => Some(
            missing(name).unless(
                target
                    .unseen(&callback)
                    .or_else(|| target.unseen_type(&callback)),
            ),
        ),
        (false, true) => Some(missing(name).unless(target.unseen_type(&callback))),
    }
}
