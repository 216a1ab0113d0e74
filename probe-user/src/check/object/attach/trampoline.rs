//! fentry and its kin, which the kernel finds in its BTF. See `bpf_check_attach_target`.

use super::{Context, Signature, kprobe};
use crate::{
    btf::Type,
    check::{
        Code, Finding,
        facts::{hooks, releases},
        object::{
            Target,
            target::{Doubt, GIVE_MORE},
        },
    },
    program::section::{Hook, Section},
    source::Arch,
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
        findings.push(undescribed(target, name));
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

fn undescribed(target: &Target<'_>, name: &str) -> Finding {
    let symbol = target
        .kernel
        .symbols()
        .and_then(|list| list.named(name).find(|one| one.is_function()));
    let Some(symbol) = symbol else {
        return kprobe::missing(target, name, target.unseen_type(name));
    };
    let hidden = symbol.module.filter(|&module| {
        target.kernel.module(module).is_none()
            && !target.kernel.files().modules_without_btf.contains(module)
            && target.modules_have_btf()
    });
    let doubt = hidden.map(|module| Doubt {
        why: format!("the BTF of the module {module} is not at hand"),
        help: GIVE_MORE,
    });
    Finding::fail(
        Code::FunctionRefused,
        format!("{name} exists, and no BTF describes it"),
        USE_KPROBE,
    )
    .unless(doubt)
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
    let kernel = target.kernel;
    let refuse = |why: &str| {
        Finding::fail(
            Code::FunctionRefused,
            format!("{name} {why}"),
            "hook another function, or use a plain fentry or a kprobe",
        )
    };
    let is_in = |list| hooks::is_in(list, name);
    if is_in(hooks::USED_BY_TRAMPOLINES) && target.level.has(releases::DENY_LIST) == Some(true) {
        return Some(refuse("is called by trampolines, so none can go on it"));
    }
    if section.hook() != Hook::Fentry
        && is_in(hooks::NEVER_RETURN)
        && kernel.has_symbol("noreturn_deny")
    {
        return Some(refuse(
            "never returns, so the kernel refuses a hook on its return",
        ));
    }
    let is_restricted = section.is_sleepable()
        || (section.hook() == Hook::ModifyReturn && !name.starts_with("security_"));
    let allows = is_restricted
        .then(|| target.allows_injection(name))
        .filter(|&allows| allows != Some(true))?;
    let doubt = Doubt {
        why: "the symbols that would tell are not at hand".to_owned(),
        help: GIVE_MORE,
    };
    let why = format!(
        "does not allow error injection, which {} needs",
        section.prefix
    );
    Some(refuse(&why).unless(allows.is_none().then_some(doubt)))
}

fn security_refusal(target: &Target<'_>, name: &str, section: &Section) -> Option<Finding> {
    let refuse = |why: &str, help| {
        Finding::fail(
            Code::FunctionRefused,
            format!("the security hook {name} {why}"),
            help,
        )
    };
    if hooks::is_in(hooks::DISABLED_SECURITY_HOOKS, name)
        && target.kernel.has_symbol("bpf_lsm_disabled_hooks")
    {
        return Some(refuse(
            "takes no eBPF program on this kernel",
            "use another hook",
        ));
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
        findings.push(Finding::fail(
            Code::HookMissing,
            format!("the kernel has no {what} {name}"),
            "skip the program on this kernel",
        ));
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
    }
    let signature = Signature::new(name, unit.btf, prototype)?;
    Some(Context::Typed {
        has_result: signature.has_result(),
        signature,
    })
}
