//! Kprobes, which the kernel finds by their symbols. See `kernel/trace/trace_kprobe.c`.

use crate::object::target::Unless as _;
use kcompat_btf::{Btf, Kind, layout};
use kcompat_kernel::{Extent, FunctionStatus, Symbol, Symbols};
use kcompat_releases::{hooks, releases};
use kcompat_report::{Code, Finding};

use super::{Context, Signature};
use crate::{
    object::{
        Target,
        target::{Doubt, GIVE_MORE},
    },
    program::section::Section,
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
    if !is_entry || !matches!(offset, "0" | "0x0") {
        return None;
    }
    // Where the function is listed, only that unit's BTF describes it, and not a namesake's.
    let found = match hooked(target, &namesakes(target, name, module)) {
        Some(symbol) => symbol
            .module
            .map_or(Some(target.kernel.vmlinux()), |module| {
                target.kernel.module(module)
            })
            .and_then(|unit| Some((unit, unit.btf.prototype(name)?))),
        None => target.find(|btf| btf.prototype(name)),
    };
    let Some((unit, prototype)) = found else {
        return Some(Context::undescribed(
            target,
            name,
            target.unseen_prototype(name),
        ));
    };
    Signature::new(name, unit.btf, prototype).map(Context::Registers)
}

pub(super) fn check_syscall<'k>(
    target: &Target<'k>,
    name: &str,
    findings: &mut Vec<Finding>,
) -> Option<Context<'k>> {
    let start = match target.syscall_wrapper() {
        Ok(start) => start.unwrap_or_else(|| "__se_sys_".to_owned()),
        Err(doubt) => {
            let message = format!("the function of the system call {name} is not known");
            findings.push(doubt.finding(Code::SymbolsUnknown, message));
            return None;
        }
    };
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
    section: &Section,
    findings: &mut Vec<Finding>,
) -> Option<Context<'k>> {
    // libbpf's `attach_kprobe_multi` takes no module, and reads the pattern only up to a colon.
    let pattern = match pattern.split_once(':') {
        Some((start, _)) if section.program_type() == "KPROBE" => start,
        Some((_, functions)) => functions,
        None => pattern,
    };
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
    let unloaded = || {
        let has_match = |btf: &Btf| {
            let mut functions = btf.definitions().filter(|one| one.kind == Kind::Function);
            functions.any(|one| matches(&String::from_utf8_lossy(one.name)))
        };
        let mut modules = target.modules().into_iter();
        modules.find(|unit| {
            unit.module.is_some_and(|one| !list.has_module(one)) && has_match(unit.btf)
        })
    };
    // A fixture records the names that it left out by their hashes, which no glob can search.
    let left_out = || {
        let may_match = fixed != pattern && !target.kernel.files().left_out.modules.is_empty();
        may_match.then(|| Doubt {
            why: "it may match in a module that the fixture left out".to_owned(),
            help: GIVE_MORE,
        })
    };
    let home = found.min_by_key(|symbol| !target.is_there(symbol.module));
    findings.extend(
        match home
            .map(|symbol| symbol.module)
            .or_else(|| Some(unloaded()?.module))
        {
            Some(module) => target.needs_module(pattern, module),
            None => {
                let message =
                    format!("the kernel has no traceable function that matches {pattern}");
                let failure = Finding::fail(Code::FunctionMissing, message, OTHER_HOOK);
                Some(failure.unless(target.unseen(pattern).or_else(left_out)))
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

/// The symbols called `name`, in `module` if one is given.
fn namesakes<'k>(target: &Target<'k>, name: &str, module: Option<&str>) -> Vec<Symbol<'k>> {
    let symbols = target
        .kernel
        .symbols()
        .into_iter()
        .flat_map(|list| list.named(name));
    symbols
        .filter(|symbol| module.is_none() || symbol.module == module)
        .collect()
}

/// The one of `namesakes` that a hook goes on.
fn hooked<'a, 'k>(target: &Target<'_>, namesakes: &'a [Symbol<'k>]) -> Option<&'a Symbol<'k>> {
    let functions = namesakes.iter().filter(|symbol| symbol.is_function());
    functions.min_by_key(|symbol| (!target.is_there(symbol.module), symbol.module.is_some()))
}

/// What stands between the name of a function and a kprobe on it, or else a trampoline.
pub(super) fn symbol_finding(
    target: &Target<'_>,
    name: &str,
    module: Option<&str>,
    is_kprobe: bool,
) -> Option<Finding> {
    let kernel = target.kernel;
    let namesakes = namesakes(target, name, module);
    let Some(symbol) = hooked(target, &namesakes) else {
        return without_symbol(target, name);
    };
    let rivals: Vec<_> = namesakes
        .iter()
        .filter(|other| other.module == symbol.module || target.is_there(other.module))
        .collect();
    let ambiguity = (rivals.len() > 1).then(|| ambiguous(target, &rivals, is_kprobe));
    // The list of traceable functions shows neither every namesake nor the kprobe blacklist.
    let unchecked = kernel.kallsyms().is_none().then(|| {
        let message = format!("nothing shows that {name} is unique, and not barred from hooks");
        Doubt::no_kallsyms().finding(Code::SymbolsUnknown, message)
    });
    let all = [
        target.needs_module(name, symbol.module),
        is_kprobe.then(|| blacklisted(target, name)).flatten(),
        unchecked,
        untraceable(target, symbol, is_kprobe),
        ambiguity,
    ];
    // Of equal verdicts the last wins, and the blacklist says more than the lack of a call site.
    let rank = |finding: &Finding| (finding.verdict, finding.code == Code::FunctionRefused);
    all.into_iter().flatten().max_by_key(rank)
}

/// What follows if no list at hand has the function `name`.
fn without_symbol(target: &Target<'_>, name: &str) -> Option<Finding> {
    let kernel = target.kernel;
    let Some((unit, _)) = target.find(|btf| btf.prototype(name)) else {
        return Some(missing(target, name, target.unseen_function(name)));
    };
    match target.unseen_function(name) {
        _ if kernel.symbols().is_none() => Some(unlisted(name)),
        // A running system lists nothing of a module that it has not loaded.
        _ if kernel.files().extent == Extent::Running && !target.is_there(unit.module) => {
            target.needs_module(name, unit.module)
        }
        Some(doubt) => {
            let message = format!("{name} is in the BTF, and in no list of symbols at hand");
            Some(doubt.finding(Code::SymbolsUnknown, message))
        }
        None => {
            (target.needs_module(name, unit.module)).or_else(|| Some(missing(target, name, None)))
        }
    }
}

fn blacklisted(target: &Target<'_>, name: &str) -> Option<Finding> {
    // NOKPROBE_SYMBOL leaves this symbol.
    match target.has_variable(&format!("_kbl_addr_{name}")) {
        Ok(true) => Some(Finding::fail(
            Code::FunctionRefused,
            format!("{name} is barred from kprobes"),
            OTHER_HOOK,
        )),
        Err(doubt) if hooks::may_be_nokprobe(name) => {
            let message = format!("{name} may be barred from kprobes, as it is on other kernels");
            Some(doubt.finding(Code::FunctionRefused, message))
        }
        _ => None,
    }
}

fn untraceable(target: &Target<'_>, symbol: &Symbol<'_>, is_kprobe: bool) -> Option<Finding> {
    let (kernel, name) = (target.kernel, symbol.name);
    let is_refused = match target.level.has(releases::NOTRACE_CHECK) {
        _ if !is_kprobe => Some(true),
        Some(false) if !kernel.has_notrace_check() => Some(false),
        _ => kernel.refuses_notrace_kprobes(),
    };
    // A kprobe on a compiler's copy is let through if the function itself is traceable.
    let is_let_through = || {
        let has_stem = |list: &Symbols| list.named(symbol.stem()).next().is_some();
        is_kprobe && name != symbol.stem() && kernel.traceable().is_some_and(has_stem)
    };
    match kernel.traceability(symbol) {
        _ if is_refused == Some(false) => None,
        FunctionStatus::Traceable => None,
        FunctionStatus::Notrace if is_let_through() => None,
        FunctionStatus::Notrace if is_refused.is_none() => {
            let message =
                format!("{name} is not traceable, and the kernel may refuse a kprobe on it");
            Some(Doubt::no_config().finding(Code::FunctionNotrace, message))
        }
        FunctionStatus::Notrace => Some(Finding::fail(
            Code::FunctionNotrace,
            format!("{name} exists, and is not traceable"),
            OTHER_HOOK,
        )),
        _ => Some(unlisted(name)),
    }
}

fn ambiguous(target: &Target<'_>, rivals: &[&Symbol<'_>], is_kprobe: bool) -> Finding {
    let start = format!("{} symbols are called {}", rivals.len(), rivals[0].name);
    let help = "attach by address, or hook a function whose name is unique";
    let is_alone_in_vmlinux = rivals
        .iter()
        .filter(|symbol| symbol.module.is_none())
        .count()
        == 1;
    let is_preferred = match is_alone_in_vmlinux {
        true => target.level.has(releases::VMLINUX_WINS),
        false => Some(false),
    };
    // The check was backported widely, and this is the function that it counts with.
    if is_kprobe && is_preferred != Some(true) && target.kernel.has_function("count_symbols") {
        Finding::fail(
            Code::FunctionAmbiguous,
            format!("{start}, and this kernel refuses a kprobe on such a name"),
            help,
        )
        .unless(is_preferred.is_none().then(Target::level_doubt))
    } else {
        Finding::warn(
            Code::FunctionAmbiguous,
            format!("{start}, and only the first gets the hook"),
            help,
        )
    }
}

/// No list has a function of that name. `doubt` says why the kernel may have one all the same.
pub(super) fn missing(target: &Target<'_>, name: &str, doubt: Option<Doubt>) -> Finding {
    let list = target.kernel.symbols();
    let mut clones = list.into_iter().flat_map(|list| list.clones_of(name));
    if let Some(clone) = clones.next() {
        let home = clone
            .module
            .map(|module| format!(" in the module {module}"))
            .unwrap_or_default();
        let message = format!(
            "{name} {} only as {}{home}, whose arguments may differ",
            if doubt.is_some() {
                "is listed"
            } else {
                "exists"
            },
            clone.name
        );
        return Finding::fail(
            Code::FunctionSuffixed,
            message,
            "find the suffixed name in the loader and attach a kprobe to that, or use kprobe.multi with a glob",
        ).unless(doubt);
    }
    let cause = match target.kernel.files().extent {
        _ if doubt.is_some() => "",
        Extent::Running => ": it is inlined, removed, or in a module that is not loaded",
        _ => ": it is inlined or removed",
    };
    let finding = Finding::fail(
        Code::FunctionMissing,
        format!("the kernel has no function {name}{cause}"),
        OTHER_HOOK,
    );
    let core = name.trim_start_matches('_');
    let traceable = target
        .kernel
        .traceable()
        .filter(|_| core.len() > 3)
        .into_iter();
    let mut near: Vec<_> = (traceable.flat_map(|list| list.mentioning(core)))
        .filter(|other| other.name != name && layout::are_similar_names(name, other.name))
        .map(|other| other.name)
        .collect();
    near.sort_by_key(|other| (other.len(), *other));
    near.dedup();
    near.truncate(3);
    let note = (!near.is_empty()).then(|| format!("it has {}", near.join(", ")));
    finding.notes(note).unless(doubt)
}
