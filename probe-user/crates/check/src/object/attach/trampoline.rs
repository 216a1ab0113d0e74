//! fentry and its kin, which the kernel finds in its BTF. See `bpf_check_attach_target`.

use crate::object::target::Unless as _;
use kcompat_btf::Type;
use kcompat_kernel::Arch;
use kcompat_releases::{hooks, releases};
use kcompat_report::{Code, Finding};

use super::{Context, Signature, kprobe};
use crate::{
    object::{Target, target::Doubt},
    program::section::{Hook, Section},
};

const USE_KPROBE: &str =
    "use a kprobe on this kernel, and list the two as alternatives in kcompat.toml";
const MAX_ARGUMENTS: usize = 12;

pub(super) fn check<'k>(
    target: &Target<'k>,
    place: &str,
    section: &Section,
    findings: &mut Vec<Finding>,
) -> Option<Context<'k>> {
    let (module, name) = place
        .split_once(':')
        .map_or((None, place), |(module, name)| (Some(module), name));
    let module = module.filter(|&module| module != "vmlinux");
    let found = match module {
        Some(module) => target
            .kernel
            .module(module)
            .and_then(|unit| Some((unit, unit.btf.prototype(name)?))),
        None => target.find(|btf| btf.prototype(name)),
    };
    let Some((unit, prototype)) = found else {
        findings.push(undescribed(target, name, module));
        return None;
    };
    findings.extend(kprobe::symbol_finding(target, name, unit.module, false));
    let signature = Signature::new(name, unit.btf, prototype)?;
    findings.extend(
        unfit_prototype(target, &signature).map(|finding| finding.note(signature.describe())),
    );
    findings.extend(refusal(target, name, section));
    Some(Context::Typed {
        has_result: section.hook() != Hook::Fentry && signature.has_result(),
        signature,
    })
}

fn undescribed(target: &Target<'_>, name: &str, module: Option<&str>) -> Finding {
    let mut symbols = target
        .kernel
        .symbols()
        .into_iter()
        .flat_map(|list| list.named(name));
    let exists = symbols.any(|symbol| symbol.is_function());
    let unseen = || target.btf_gap(module).and(target.unseen_module(module?));
    match (exists, target.unseen_prototype(name).or_else(unseen)) {
        (true, Some(doubt)) => doubt.finding(
            Code::FunctionRefused,
            format!("{name} exists, and no BTF at hand describes it"),
        ),
        (true, None) => Finding::fail(
            Code::FunctionRefused,
            format!("{name} exists, and no BTF describes it"),
            USE_KPROBE,
        ),
        // No trampoline can go on it, though it may be in a module without BTF.
        (false, None) if target.unseen_function(name).is_some() => Finding::fail(
            Code::FunctionMissing,
            format!("the kernel has no function {name} in its BTF"),
            USE_KPROBE,
        ),
        (false, doubt) => kprobe::missing(target, name, doubt),
    }
}

/// `btf_distill_func_proto` in kernel/bpf/btf.c.
fn unfit_prototype(target: &Target<'_>, signature: &Signature<'_>) -> Option<Finding> {
    let btf = signature.btf;
    let is_struct = |ty| {
        matches!(
            btf.resolve(ty).and_then(|id| btf.get(id)),
            Ok(Type::Record { .. })
        )
    };
    let refuse = |why: &str| {
        Some(Finding::fail(
            Code::FunctionRefused,
            format!("{} {why}, so no trampoline can go on it", signature.name),
            USE_KPROBE,
        ))
    };
    let types = || signature.parameters.iter().map(|&(_, ty)| ty);
    let words = signature.words().len();
    if signature.is_variadic {
        refuse("takes any number of arguments")
    } else if is_struct(signature.returns) {
        refuse("returns a struct")
    } else if types().any(|ty| btf.size_of(ty).is_ok_and(|size| size.0 > 16)) {
        refuse("takes a struct of more than 16 bytes")
    } else if words > MAX_ARGUMENTS {
        refuse("takes more than 12 arguments")
    } else if words > 6 && target.kernel.identity().arch == Some(Arch::Amd64) {
        target.require(releases::MANY_ARGUMENTS, Code::FunctionRefused, USE_KPROBE)
    } else if words > 6 && target.kernel.identity().arch.is_none() {
        let failure =
            target.require(releases::MANY_ARGUMENTS, Code::FunctionRefused, USE_KPROBE)?;
        Some(Doubt::no_arch().soften(failure))
    } else if types().any(is_struct) {
        target.require(
            releases::STRUCT_ARGUMENTS,
            Code::FunctionRefused,
            USE_KPROBE,
        )
    } else {
        None
    }
}

fn refusal(target: &Target<'_>, name: &str, section: &Section) -> Option<Finding> {
    let refuse = |why: &str| {
        Finding::fail(
            Code::FunctionRefused,
            format!("{name} {why}"),
            "hook another function, or use a plain fentry or a kprobe",
        )
    };
    let is_in = |list| hooks::is_in(list, name);
    if is_in(hooks::USED_BY_TRAMPOLINES)
        && let denies = target.level.has(releases::DENY_LIST)
        && denies != Some(false)
    {
        let failure = refuse("is called by trampolines, so none can go on it");
        return Some(failure.unless(denies.is_none().then(Target::level_doubt)));
    }
    if section.hook() != Hook::Fentry && is_in(hooks::NEVER_RETURN) {
        match target.has_variable("noreturn_deny") {
            Ok(true) => {
                return Some(refuse(
                    "never returns, so the kernel refuses a hook on its return",
                ));
            }
            Ok(false) => {}
            Err(doubt) => {
                let message =
                    format!("{name} never returns, so the kernel may refuse a hook on its return");
                return Some(doubt.finding(Code::FunctionRefused, message));
            }
        }
    }
    let is_restricted = section.is_sleepable()
        || (section.hook() == Hook::ModifyReturn && !name.starts_with("security_"));
    let needed = format!("allow error injection, which {} needs", section.prefix);
    match is_restricted.then(|| target.allows_injection(name))? {
        Ok(true) => None,
        Ok(false) => Some(refuse(&format!("does not {needed}"))),
        Err(doubt) => {
            Some(doubt.finding(Code::FunctionRefused, format!("{name} may not {needed}")))
        }
    }
}

fn security_refusal(target: &Target<'_>, name: &str, section: &Section) -> Option<Finding> {
    let refuse = |why: &str, help| {
        Finding::fail(
            Code::FunctionRefused,
            format!("the security hook {name} {why}"),
            help,
        )
    };
    if hooks::is_in(hooks::DISABLED_SECURITY_HOOKS, name) {
        match target.has_variable("bpf_lsm_disabled_hooks") {
            Ok(true) => {
                return Some(refuse(
                    "takes no eBPF program on this kernel",
                    "use another hook",
                ));
            }
            Ok(false) => {}
            Err(doubt) => {
                let message =
                    format!("the security hook {name} may take no eBPF program on this kernel");
                return Some(doubt.finding(Code::FunctionRefused, message));
            }
        }
    }
    let may_sleep = hooks::may_sleep(target.level, name);
    let failure = refuse(
        "is not one on which a program may sleep",
        "name the section lsm/, and not lsm.s/",
    );
    (section.is_sleepable() && may_sleep != Some(true))
        .then(|| failure.unless(may_sleep.is_none().then(Target::table_doubt)))
}

/// A security hook or an iterator, each of which has a function of its own to be found by.
pub(super) fn check_named<'k>(
    target: &Target<'k>,
    name: &str,
    section: &Section,
    findings: &mut Vec<Finding>,
) -> Option<Context<'k>> {
    let is_lsm = section.hook() == Hook::Lsm;
    let (start, what) = if is_lsm {
        ("bpf_lsm_", "security hook")
    } else {
        ("bpf_iter_", "iterator")
    };
    let function = format!("{start}{name}");
    let Some((unit, prototype)) = target.find(|btf| btf.prototype(&function)) else {
        // Both kinds are in vmlinux, so its symbols can stand in for its BTF.
        let may_exist = target.kernel.kallsyms().is_none() || target.kernel.has_symbol(&function);
        let failure = Finding::fail(
            Code::HookMissing,
            format!("the kernel has no {what} {name}"),
            "skip the program on this kernel",
        );
        findings.push(failure.unless(target.vmlinux_gap().filter(|_| may_exist)));
        return None;
    };
    if !is_lsm {
        return None;
    }
    findings.extend(security_refusal(target, name, section));
    let modules = target
        .kernel
        .config()
        .and_then(|config| config.value("LSM"));
    if modules.is_some_and(|list| !list.split(',').any(|module| module == "bpf")) {
        let message = "bpf is not in CONFIG_LSM, so the program attaches and may never run";
        findings.push(Finding::warn(
            Code::LsmInactive,
            message,
            "boot with bpf in the lsm= parameter",
        ));
    } else if target.kernel.config().is_none() {
        let message = "bpf may not be in CONFIG_LSM, and the program then never runs";
        findings.push(Doubt::no_config().finding(Code::ConfigUnknown, message));
    }
    let signature = Signature::new(name, unit.btf, prototype)?;
    Some(Context::Typed {
        has_result: signature.has_result(),
        signature,
    })
}
