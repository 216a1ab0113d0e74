//! fentry, fexit and fmod_ret, whose targets the kernel finds in its BTF. See
//! `bpf_check_attach_target` in kernel/bpf/verifier.c.

use kcompat_btf::{Kind, Type};
use kcompat_kernel::Arch;
use kcompat_releases::{feature, kfuncs::KfuncFlags, lists::IdSet};

use super::{
    context::{Context, Signature},
    lsm,
    symbol::{self, Mechanism},
};
use crate::{
    diagnostic::{self, Diagnostic, FeatureUser, FunctionFault, MissingEvidence, Problem},
    kernel::KernelFacts,
    program::section::{Hook, Section},
};

/// `MAX_BPF_FUNC_ARGS`.
pub const MAX_ARGUMENTS: usize = 12;
/// The arguments that each architecture passes in registers.
const AMD64_REGISTER_ARGUMENTS: usize = 6;
const ARM64_REGISTER_ARGUMENTS: usize = 8;
const MAX_ARGUMENT_SIZE: u64 = 16;

/// `target` is `[MODULE:]FUNCTION`.
pub fn check<'k>(
    facts: &KernelFacts<'k>,
    section: &Section,
    target: &str,
    found: &mut Vec<Diagnostic>,
) -> Option<Context<'k>> {
    let (module, name) = symbol::split_module(target);
    let module = module.filter(|&module| module != "vmlinux");
    let described = match module {
        Some(_) => (facts.unit(module)).and_then(|unit| Some((unit, unit.btf.prototype(name)?))),
        None => facts.prototype(name),
    };
    let Some((unit, prototype)) = described else {
        found.push(undescribed(facts, name, module));
        return None;
    };
    found.extend(symbol::check(
        facts,
        name,
        unit.module,
        Mechanism::Trampoline,
    ));
    let signature = Signature::new(name, unit.btf, prototype)?;
    let unfit = check_prototype(facts, &signature);
    found.extend(unfit.map(|unfit| unfit.with_note(signature.note())));
    found.extend(check_deny_lists(facts, section, name));
    found.extend(check_modifiable(facts, section, name));
    found.extend(lsm::check_stub_is_called(facts, name));
    Some(Context::TypedArguments {
        has_return_value: section.hook() != Hook::Fentry && signature.returns_value(),
        signature,
    })
}

/// Reports a function that no BTF has.
fn undescribed(facts: &KernelFacts<'_>, name: &str, module: Option<&str>) -> Diagnostic {
    let failure = |fault| Problem::Function(name.into(), fault).fail();
    let module_gap = || facts.btf_gap(module).and(facts.module_gap(module?));
    let gap = facts.prototype_gap(name).or_else(module_gap);
    if facts
        .symbols_named(name)
        .iter()
        .any(|symbol| symbol.is_function())
    {
        failure(FunctionFault::NoPrototype).with_missing(gap)
    } else if gap.is_none() && facts.function_gap(name).is_some() {
        // It may be in a module without BTF, where no trampoline can go either.
        failure(FunctionFault::NotInBtf)
    } else {
        symbol::missing(facts, name, gap)
    }
}

/// `btf_distill_func_proto` in kernel/bpf/btf.c.
fn check_prototype(facts: &KernelFacts<'_>, signature: &Signature<'_>) -> Option<Diagnostic> {
    let (btf, name) = (signature.btf, &signature.name);
    let kind_of = |ty| match btf.resolve(ty).and_then(|id| btf.get_shallow(id)) {
        Ok(Type::Record { kind, .. }) => Some(kind),
        _ => None,
    };
    let types = || signature.parameters.iter().map(|&(_, ty)| ty);
    let words = signature.words().len();
    let fault = if signature.is_variadic {
        Some(FunctionFault::Variadic)
    } else if kind_of(signature.returns).is_some() {
        Some(FunctionFault::ReturnsStruct)
    } else if types().any(|ty| btf.size_of(ty).is_ok_and(|size| size.0 > MAX_ARGUMENT_SIZE)) {
        Some(FunctionFault::LargeStructArgument)
    } else {
        (words > MAX_ARGUMENTS).then_some(FunctionFault::TooManyArguments)
    };
    if let Some(fault) = fault {
        let failure = Problem::Function(name.clone(), fault).fail();
        return Some(failure.with_missing(facts.release_gap()));
    }

    // The rest is up to each architecture's `arch_prepare_bpf_trampoline`.
    let takes = |kind| types().any(|ty| kind_of(ty) == Some(kind));
    let (amd64, arm64) = (Some(Arch::Amd64), Some(Arch::Arm64));
    let needs = [
        (takes(Kind::Struct), None, feature::STRUCT_ARGUMENTS),
        (takes(Kind::Struct), arm64, feature::ARM64_STRUCT_ARGUMENTS),
        (takes(Kind::Union), None, feature::UNION_ARGUMENTS),
        (
            words > AMD64_REGISTER_ARGUMENTS,
            amd64,
            feature::MANY_ARGUMENTS,
        ),
        (
            words > ARM64_REGISTER_ARGUMENTS,
            arm64,
            feature::ARM64_MANY_ARGUMENTS,
        ),
    ];
    let arch = facts.kernel.identity().arch;
    let unmet = needs
        .into_iter()
        .filter_map(|(is_needed, only_on, feature)| {
            if !is_needed
                || only_on
                    .zip(arch)
                    .is_some_and(|(only_on, arch)| only_on != arch)
            {
                return None;
            }
            let unmet = facts.require_feature(feature, FeatureUser::Trampoline(name.clone()))?;
            Some(unmet.with_missing(
                (only_on.is_some() && arch.is_none()).then_some(MissingEvidence::Arch),
            ))
        });
    diagnostic::worst(unmet.rev())
}

/// `check_attach_btf_id` in kernel/bpf/verifier.c.
fn check_deny_lists(facts: &KernelFacts<'_>, section: &Section, name: &str) -> Option<Diagnostic> {
    let check =
        |set, fault| Problem::Function(name.into(), fault).fail_if(facts.is_in_set(set, name));
    let hooks_return = section.hook() != Hook::Fentry;
    let noreturn = hooks_return.then(|| check(IdSet::Noreturn, FunctionFault::Noreturn));
    let denied = check(IdSet::UsedByTrampolines, FunctionFault::UsedByTrampolines);
    diagnostic::worst([noreturn.flatten(), denied].into_iter().flatten())
}

/// `check_attach_sleepable` and `check_attach_modify_return` in kernel/bpf/verifier.c.
fn check_modifiable(facts: &KernelFacts<'_>, section: &Section, name: &str) -> Option<Diagnostic> {
    let flags = match section.hook() {
        _ if section.is_sleepable() => KfuncFlags::SLEEPABLE,
        Hook::ModifyReturn if !name.starts_with("security_") => KfuncFlags::empty(),
        _ => return None,
    };
    let problem = |fault| Problem::Function(name.into(), fault);
    let is_injectable = facts.allows_error_injection(name);
    if is_injectable == Ok(true) {
        let is_atomic = || facts.is_in_set(IdSet::NonSleepableInjection, name);
        let failure = || problem(FunctionFault::NotSleepable).fail_if(is_atomic());
        return section.is_sleepable().then(failure)?;
    }
    // With error injection, every system call allows it.
    let on_syscall = if is_syscall_wrapper(facts, name) {
        facts.has_feature(feature::SYSCALL_HOOKS)
    } else {
        Ok(false)
    };
    let answers = [is_injectable, on_syscall, facts.is_modifiable(name, flags)];
    (!answers.contains(&Ok(true))).then(|| {
        let prefix = section.prefix;
        let failure = problem(FunctionFault::NoErrorInjection { prefix }).fail();
        failure.with_missing(answers.into_iter().filter_map(Result::err))
    })
}

/// `has_arch_syscall_prefix` in kernel/bpf/verifier.c.
fn is_syscall_wrapper(facts: &KernelFacts<'_>, name: &str) -> bool {
    name.starts_with(match facts.kernel.identity().arch {
        Some(Arch::Amd64) => "__x64_",
        Some(Arch::Arm64) => "__arm64_",
        Some(Arch::I386) => "__ia32_",
        Some(Arch::Ppc64el) => "sys_",
        Some(Arch::Riscv64) => "__riscv_",
        Some(Arch::S390x) => "__s390x_",
        Some(Arch::Armhf) | None => return false,
    })
}
