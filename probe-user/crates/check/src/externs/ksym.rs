//! `__ksym` externs: kfuncs and typed variables, which are found in the BTF, and untyped symbols,
//! which are found in kallsyms.

use kcompat_btf::{Btf, TypeId, essential_name, layout};
use kcompat_releases::feature;

use super::resolved::{ExternValue, ResolvedExtern};
use crate::{
    diagnostic::{self, Diagnostic, ExternFault, FeatureUser, MissingEvidence, Note, Problem},
    kernel::KernelFacts,
    loader::{Construct, Loader, Scope},
    program::{Extern, core_relo::are_compatible},
};

fn failure(name: &str, fault: ExternFault) -> Diagnostic {
    Problem::Extern(name.into(), fault).fail()
}

pub fn kfunc<'k>(
    facts: &KernelFacts<'k>,
    loader: Loader,
    symbol: &Extern,
    local: (&Btf, TypeId),
) -> ResolvedExtern<'k> {
    let (name, is_weak) = (essential_name(&symbol.name), symbol.is_weak);
    let refusal = |construct: fn(String) -> Construct| {
        let constructs = [construct, Construct::Extern].map(|each| each(symbol.name.clone()));
        diagnostic::refusal(loader, &constructs).filter(|_| loader.refuses(&constructs[0]))
    };
    if name != symbol.name
        && let Some(refusal) = refusal(Construct::KfuncFlavour)
    {
        return ExternValue::Absent(refusal).into();
    }
    // A loader that resolves symbols for each program takes a kernel without BTF to have no kfunc.
    let is_hidden =
        loader.rules().extern_scope == Scope::Users && facts.has_own_btf() == Some(false);
    if is_hidden {
        return ExternValue::Absent(failure(name, ExternFault::KfuncMissing { is_weak })).into();
    }
    let Some((unit, prototype)) = facts.prototype(name) else {
        let missing = facts.prototype_gap(name);
        let value = if missing.is_some() && is_likely_present(facts, name) {
            ExternValue::Fatal(failure(name, ExternFault::KfuncUndescribed))
        } else {
            ExternValue::Absent(failure(name, ExternFault::KfuncMissing { is_weak }))
        };
        return value.with_missing(missing);
    };
    if are_compatible(local, (unit.btf, prototype)).unwrap_or(false) {
        return ExternValue::Symbol(unit.module).into();
    }
    let note = Note::SymbolDeclaration(layout::declare(unit.btf, prototype, name));
    if is_weak && let Some(refusal) = refusal(Construct::MismatchedWeakKfunc) {
        return ExternValue::Fatal(refusal.with_note(note)).into();
    }
    let failure = failure(name, ExternFault::KfuncIncompatible { is_weak });
    ExternValue::Absent(failure.with_note(note)).into()
}

pub fn variable<'k>(
    facts: &KernelFacts<'k>,
    name: &str,
    local: (&Btf, TypeId),
) -> ResolvedExtern<'k> {
    let Some((unit, ty)) = facts.find(name, |btf| btf.resolve(btf.variable(name)?).ok()) else {
        let unlisted = || facts.variable_gap().and_then(|_| facts.type_gap(name));
        let missing = facts.prototype_gap(name).or_else(unlisted);
        let value = if missing.is_some() && is_likely_present(facts, name) {
            ExternValue::Fatal(failure(name, ExternFault::VariableUndescribed))
        } else {
            ExternValue::Absent(failure(name, ExternFault::VariableMissing))
        };
        return value.with_missing(missing);
    };
    if are_compatible(local, (unit.btf, ty)).unwrap_or(false) {
        return ExternValue::Symbol(unit.module).into();
    }
    let note = Note::SymbolDeclaration(layout::declare(unit.btf, ty, name));
    ExternValue::Fatal(failure(name, ExternFault::VariableIncompatible).with_note(note)).into()
}

/// Whether a symbol whose BTF is missing probably exists, so that the open question is its type.
fn is_likely_present(facts: &KernelFacts<'_>, name: &str) -> bool {
    facts.vmlinux_gap().is_some() || facts.kernel.has_symbol(name)
}

pub fn address<'k>(facts: &KernelFacts<'k>, name: &str) -> ResolvedExtern<'k> {
    let absent = || ExternValue::Absent(failure(name, ExternFault::SymbolMissing));
    let Some(list) = facts.kernel.kallsyms() else {
        return absent().with_missing(Some(MissingEvidence::Kallsyms));
    };
    // A System.map has the variables that /proc/kallsyms has only with this option.
    let hides_variables =
        (facts.kernel.config()).is_some_and(|config| !config.is_enabled("KALLSYMS_ALL"));
    let (loaded, unloaded): (Vec<_>, Vec<_>) = list
        .named(name)
        .filter(|symbol| !hides_variables || symbol.is_function() || symbol.module.is_some())
        .partition(|symbol| facts.is_loaded(symbol.module));
    match (&loaded[..], &unloaded[..]) {
        ([], []) => absent().with_missing(facts.name_gap(name)),
        ([symbol], _) | ([], [symbol, ..]) => ExternValue::Symbol(symbol.module).into(),
        _ => ExternValue::Fatal(failure(name, ExternFault::SymbolAmbiguous)).into(),
    }
}

/// Checks a reachable call of the function `name`, which the kernel has in `module`.
pub fn check_kfunc_call(
    facts: &KernelFacts<'_>,
    name: &str,
    module: Option<&str>,
) -> Option<Diagnostic> {
    let name = essential_name(name);
    let btf = facts.unit(module).map_or(facts.vmlinux(), |unit| unit.btf);
    // Newer builds tag every kfunc. The kernel makes up an untagged `_impl` twin for some.
    let mut tagged = btf.tagged("bpf_kfunc").peekable();
    if tagged.peek().is_some()
        && !tagged.any(|other| other == name || Some(other) == name.strip_suffix("_impl"))
    {
        return Some(failure(name, ExternFault::NotAKfunc));
    }
    facts
        .require_feature(feature::KFUNCS, FeatureUser::Program)
        .or_else(|| facts.require_module(name, module))
}
