//! LSM hooks and iterators. The kernel finds each by a stub function in the BTF of vmlinux.

use kcompat_btf::{Kind, TypeId};
use kcompat_kernel::Unit;
use kcompat_releases::lists::{self, IdSet};

use super::context::{Context, Signature};
use crate::{
    diagnostic::{Diagnostic, HookFault, MissingEvidence, Problem},
    kernel::KernelFacts,
    program::{core_relo, section::Section},
};

const STUB_PREFIX: &str = "bpf_lsm_";

pub fn check_hook<'k>(
    facts: &KernelFacts<'k>,
    section: &Section,
    name: &str,
    found: &mut Vec<Diagnostic>,
) -> Option<Context<'k>> {
    let problem = |fault| Problem::Hook(name.into(), fault);
    let stub = stub_of(name);
    let (unit, prototype) = match find_stub(facts, &stub) {
        Ok(stub) => stub,
        Err(gap) => {
            found.push(problem(HookFault::LsmMissing).fail().with_missing(gap));
            return None;
        }
    };
    let is_disabled = facts.is_in_set(IdSet::DisabledLsmHooks, &stub);
    found.extend(problem(HookFault::LsmDisabled).fail_if(is_disabled.clone()));
    if section.is_sleepable() && is_disabled != Ok(true) {
        let may_sleep = facts.is_in_set(IdSet::SleepableLsmHooks, &stub);
        found.extend(problem(HookFault::LsmNotSleepable).fail_unless(may_sleep));
    }
    found.extend(check_active(facts));
    let signature = Signature::new(name, unit.btf, prototype)?;
    Some(Context::TypedArguments {
        has_return_value: signature.returns_value(),
        signature,
    })
}

/// Returns the function that the programs on the LSM hook `name` are attached to.
pub fn stub_of(name: &str) -> String {
    format!("{STUB_PREFIX}{name}")
}

/// Warns if `function` is an LSM hook's stub, which nothing calls unless the BPF LSM is active.
pub fn check_stub_is_called(facts: &KernelFacts<'_>, function: &str) -> Option<Diagnostic> {
    let hook = function.strip_prefix(STUB_PREFIX)?;
    let btf = facts.vmlinux();
    let hooks = btf.find(Kind::Union, "security_list_options").next()?;
    core_relo::find_member(btf, hooks, hook).ok()??;
    check_active(facts)
}

pub fn check_iterator(
    facts: &KernelFacts<'_>,
    section: &Section,
    name: &str,
) -> Option<Diagnostic> {
    let problem = |fault| Problem::Hook(name.into(), fault);
    if let Err(gap) = find_stub(facts, &format!("bpf_iter_{name}")) {
        return Some(problem(HookFault::IteratorMissing).fail().with_missing(gap));
    }
    let may_sleep = lists::is_sleepable_iterator(facts.releases, name);
    // The program still loads, and an iterator is attached only when it is to be read.
    (section.is_sleepable() && may_sleep != Some(true)).then(|| {
        let missing = may_sleep.is_none().then(|| facts.table_gap());
        problem(HookFault::IteratorNotSleepable)
            .warn()
            .with_missing(missing)
    })
}

/// Returns the stub's prototype, or else why the kernel may still have the stub.
fn find_stub<'k>(
    facts: &KernelFacts<'k>,
    stub: &str,
) -> Result<(Unit<'k>, TypeId), Option<MissingEvidence>> {
    facts.prototype(stub).ok_or_else(|| {
        // Stubs are in vmlinux, so its symbols can stand in for its BTF.
        let may_exist = facts.kernel.kallsyms().is_none() || facts.kernel.has_symbol(stub);
        facts.vmlinux_gap().filter(|_| may_exist)
    })
}

/// Warns if the BPF LSM is not among those that the kernel enables by default.
fn check_active(facts: &KernelFacts<'_>) -> Option<Diagnostic> {
    let Some(config) = facts.kernel.config() else {
        return Some(Problem::LsmUnknown.uncertain(MissingEvidence::Config));
    };
    let is_active = config.value("LSM")?.split(',').any(|lsm| lsm == "bpf");
    (!is_active).then(|| Problem::LsmInactive.warn())
}
