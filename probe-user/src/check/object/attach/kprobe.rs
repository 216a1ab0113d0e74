//! Kprobes, which the kernel finds by their symbols. See `kernel/trace/trace_kprobe.c`.

use super::{Context, Signature};
use crate::{
    check::{
        Code, Finding,
        facts::releases,
        object::{
            Target,
            target::{Doubt, GIVE_MORE},
        },
    },
    kernel::{Status, Symbol},
    layout,
};

const OTHER_HOOK: &str =
    "hook a caller or a tracepoint instead, and list the two as alternatives in kcompat.toml";

pub(super) fn check<'k>(
    target: &Target<'k>,
    place: &str,
    is_entry: bool,
    findings: &mut Vec<Finding>,
) -> Option<Context<'k>> {
    let (function, offset) = place.split_once('+').unwrap_or((place, "0"));
    let (module, name) = function
        .split_once(':')
        .map_or((None, function), |(module, name)| (Some(module), name));
    findings.extend(symbol_finding(target, name, module, true));
    let is_start = is_entry && matches!(offset, "0" | "0x0");
    let (unit, prototype) = target.find(|btf| btf.prototype(name).filter(|_| is_start))?;
    Signature::new(name, unit.btf, prototype).map(Context::Registers)
}

pub(super) fn check_syscall<'k>(
    target: &Target<'k>,
    name: &str,
    findings: &mut Vec<Finding>,
) -> Option<Context<'k>> {
    let start = target
        .syscall_wrapper()
        .unwrap_or_else(|| "__se_sys_".to_owned());
    findings.extend(symbol_finding(
        target,
        &format!("{start}{name}"),
        None,
        true,
    ));
    None
}

pub(super) fn check_many<'k>(
    target: &Target<'k>,
    pattern: &str,
    findings: &mut Vec<Finding>,
) -> Option<Context<'k>> {
    let pattern = pattern.rsplit(':').next().unwrap_or(pattern);
    let Some(list) = target.kernel.traceable() else {
        findings.push(unlisted(pattern));
        return None;
    };
    let matches = |name: &str| {
        name == pattern || glob::Pattern::new(pattern).is_ok_and(|glob| glob.matches(name))
    };
    let fixed = pattern
        .split(['*', '?'])
        .max_by_key(|part| part.len())
        .unwrap_or_default();
    let found = list.mentioning(fixed).filter(|symbol| matches(symbol.name));
    findings.extend(
        match found.min_by_key(|symbol| !target.is_there(symbol.module)) {
            Some(symbol) => target.needs_module(pattern, symbol.module),
            None => {
                let failure = Finding::fail(
                    Code::FunctionMissing,
                    format!("no traceable function matches {pattern}"),
                    OTHER_HOOK,
                );
                Some(failure.unless(target.unseen(pattern)))
            }
        },
    );
    None
}

fn unlisted(name: &str) -> Finding {
    let message =
        format!("no list of traceable functions (available_filter_functions) covers {name}");
    Finding::unknown(Code::TraceableUnknown, message, GIVE_MORE)
}

/// What stands between the name of a function and a kprobe on it, or else a trampoline.
pub(super) fn symbol_finding(
    target: &Target<'_>,
    name: &str,
    module: Option<&str>,
    is_kprobe: bool,
) -> Option<Finding> {
    let kernel = target.kernel;
    let namesakes: Vec<_> = (kernel
        .symbols()
        .into_iter()
        .flat_map(|list| list.named(name)))
    .filter(|symbol| module.is_none() || symbol.module == module)
    .collect();
    let functions = namesakes.iter().filter(|symbol| symbol.is_function());
    let Some(symbol) =
        functions.min_by_key(|symbol| (!target.is_there(symbol.module), symbol.module.is_some()))
    else {
        return Some(match target.find(|btf| btf.prototype(name)) {
            Some(_) if kernel.symbols().is_none() => unlisted(name),
            Some((unit, _)) if !target.is_there(unit.module) => {
                target.needs_module(name, unit.module)?
            }
            _ => missing(target, name, target.unseen(name)),
        });
    };
    let rivals: Vec<_> = namesakes
        .iter()
        .filter(|other| other.module == symbol.module || target.is_there(other.module))
        .collect();
    let ambiguity = (rivals.len() > 1).then(|| ambiguous(target, &rivals, is_kprobe));
    let refusal = match kernel.traceability(symbol) {
        // NOKPROBE_SYMBOL leaves this symbol.
        _ if is_kprobe && kernel.has_symbol(&format!("_kbl_addr_{name}")) => Some(Finding::fail(
            Code::FunctionRefused,
            format!("{name} is barred from kprobes"),
            OTHER_HOOK,
        )),
        _ if is_kprobe && kernel.allows_notrace_kprobes() => None,
        // A kprobe on a compiler's copy is let through if the function itself is traceable.
        Status::Notrace
            if is_kprobe
                && name != symbol.stem()
                && kernel
                    .traceable()
                    .is_some_and(|list| list.named(symbol.stem()).next().is_some()) =>
        {
            None
        }
        Status::Notrace => Some(Finding::fail(
            Code::FunctionNotrace,
            format!("{name} exists, and is not traceable"),
            OTHER_HOOK,
        )),
        Status::Traceable => None,
        _ => Some(unlisted(name)),
    };
    let all = [target.needs_module(name, symbol.module), refusal, ambiguity];
    all.into_iter()
        .flatten()
        .max_by_key(|finding| finding.verdict)
}

fn ambiguous(target: &Target<'_>, rivals: &[&Symbol<'_>], is_kprobe: bool) -> Finding {
    let start = format!("{} symbols are called {}", rivals.len(), rivals[0].name);
    let help = "attach by address, or hook a function whose name is unique";
    let is_alone_in_vmlinux = rivals
        .iter()
        .filter(|symbol| symbol.module.is_none())
        .count()
        == 1;
    let is_preferred =
        is_alone_in_vmlinux && target.level.has(releases::VMLINUX_WINS) != Some(false);
    // The check was backported widely, and this is the function that it counts with.
    if is_kprobe && !is_preferred && target.kernel.has_function("count_symbols") {
        Finding::fail(
            Code::FunctionAmbiguous,
            format!("{start}, and this kernel refuses a kprobe on such a name"),
            help,
        )
    } else {
        Finding::warn(
            Code::FunctionAmbiguous,
            format!("{start}, and only the first gets the hook"),
            help,
        )
    }
}

/// The kernel has no function of that name, or none that its BTF describes.
pub(super) fn missing(target: &Target<'_>, name: &str, doubt: Option<Doubt>) -> Finding {
    let list = target.kernel.symbols();
    let mut clones = list.into_iter().flat_map(|list| list.clones_of(name));
    if let Some(clone) = clones.next() {
        let home = clone
            .module
            .map(|module| format!(" in the module {module}"))
            .unwrap_or_default();
        let message = format!(
            "{name} exists only as {}{home}, whose arguments may differ",
            clone.name
        );
        return Finding::fail(
            Code::FunctionSuffixed,
            message,
            "find the suffixed name in the loader and attach a kprobe to that, or use kprobe.multi with a glob",
        );
    }
    let finding = Finding::fail(
        Code::FunctionMissing,
        format!("the kernel has no function {name}: it is inlined or removed"),
        OTHER_HOOK,
    );
    let core = name.trim_start_matches('_');
    let traceable = target
        .kernel
        .traceable()
        .filter(|_| core.len() > 3)
        .into_iter();
    let mut near: Vec<_> = (traceable.flat_map(|list| list.mentioning(core)))
        .filter(|other| other.name != name && layout::are_alike(name, other.name))
        .map(|other| other.name)
        .collect();
    near.sort_by_key(|other| (other.len(), *other));
    near.dedup();
    near.truncate(3);
    let note = (!near.is_empty()).then(|| format!("it has {}", near.join(", ")));
    let no_list = || {
        list.is_none().then(|| Doubt {
            why: "its symbols are not at hand, and BTF does not have every function".to_owned(),
            help: GIVE_MORE,
        })
    };
    finding
        .notes(note)
        .unless(doubt.map(|doubt| no_list().unwrap_or(doubt)))
}
