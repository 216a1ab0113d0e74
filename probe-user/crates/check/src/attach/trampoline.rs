//! fentry, fexit and fmod_ret, whose targets the kernel finds in its BTF. See
//! `bpf_check_attach_target` in kernel/bpf/verifier.c.

use kcompat_btf::Type;
use kcompat_kernel::Arch;
use kcompat_releases::{feature, hooks};

use super::{
    context::{Context, Signature},
    symbol::{self, Mechanism},
};
use crate::{
    diagnostic::{Diagnostic, FeatureUser, FunctionFault, MissingEvidence, Problem},
    kernel::KernelFacts,
    program::section::{Hook, Section},
};

/// `MAX_BPF_FUNC_ARGS`.
pub const MAX_ARGUMENTS: usize = 12;
/// The arguments that amd64 passes in registers.
const MAX_REGISTER_ARGUMENTS: usize = 6;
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
        None => facts.find(|btf| btf.prototype(name)),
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
    let refuse = |fault| Some(Problem::Function(name.clone(), fault).fail());
    let require = |feature| facts.require_feature(feature, FeatureUser::Trampoline(name.clone()));
    let is_struct = |ty| {
        let resolved = btf.resolve(ty).and_then(|id| btf.get_shallow(id));
        matches!(resolved, Ok(Type::Record { .. }))
    };
    let types = || signature.parameters.iter().map(|&(_, ty)| ty);
    let (words, arch) = (signature.words().len(), facts.kernel.identity().arch);
    if signature.is_variadic {
        refuse(FunctionFault::Variadic)
    } else if is_struct(signature.returns) {
        refuse(FunctionFault::ReturnsStruct)
    } else if types().any(|ty| btf.size_of(ty).is_ok_and(|size| size.0 > MAX_ARGUMENT_SIZE)) {
        refuse(FunctionFault::LargeStructArgument)
    } else if words > MAX_ARGUMENTS {
        refuse(FunctionFault::TooManyArguments)
    } else if words > MAX_REGISTER_ARGUMENTS && arch.is_none_or(|arch| arch == Arch::Amd64) {
        let missing = arch.is_none().then_some(MissingEvidence::Arch);
        Some(require(feature::MANY_ARGUMENTS)?.with_missing(missing))
    } else if types().any(is_struct) {
        require(feature::STRUCT_ARGUMENTS)
    } else {
        None
    }
}

fn check_deny_lists(facts: &KernelFacts<'_>, section: &Section, name: &str) -> Option<Diagnostic> {
    let problem = |fault| Problem::Function(name.into(), fault);
    if hooks::USED_BY_TRAMPOLINES.contains(&name)
        && let has_list = facts.has_feature(feature::TRAMPOLINE_DENY_LIST)
        && let Some(denied) = problem(FunctionFault::UsedByTrampolines).fail_if(has_list)
    {
        return Some(denied);
    }
    if section.hook() != Hook::Fentry
        && let is_denied = facts.denies(&hooks::NORETURN, name)
        && let Some(denied) = problem(FunctionFault::Noreturn).fail_if(is_denied)
    {
        return Some(denied);
    }
    let needs_injection = section.is_sleepable()
        || (section.hook() == Hook::ModifyReturn && !name.starts_with("security_"));
    let prefix = section.prefix;
    let is_allowed = needs_injection.then(|| facts.allows_error_injection(name))?;
    problem(FunctionFault::NoErrorInjection { prefix }).fail_unless(is_allowed)
}
