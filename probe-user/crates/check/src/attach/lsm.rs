//! LSM hooks and iterators. The kernel finds each by a stub function in the BTF of vmlinux.

use kcompat_btf::TypeId;
use kcompat_kernel::Unit;
use kcompat_releases::hooks;

use super::context::{Context, Signature};
use crate::{
    diagnostic::{Diagnostic, HookFault, MissingEvidence, Problem},
    kernel::KernelFacts,
    program::section::Section,
};

pub fn check_hook<'k>(
    facts: &KernelFacts<'k>,
    section: &Section,
    name: &str,
    found: &mut Vec<Diagnostic>,
) -> Option<Context<'k>> {
    let problem = |fault| Problem::Hook(name.into(), fault);
    let (unit, prototype) = match find_stub(facts, &format!("bpf_lsm_{name}")) {
        Ok(stub) => stub,
        Err(gap) => {
            found.push(problem(HookFault::LsmMissing).fail().with_missing(gap));
            return None;
        }
    };
    let is_disabled = facts.denies(&hooks::DISABLED_LSM_HOOKS, name);
    if let Some(disabled) = problem(HookFault::LsmDisabled).fail_if(is_disabled) {
        found.push(disabled);
    } else if section.is_sleepable() {
        let may_sleep = hooks::is_sleepable_lsm_hook(facts.releases, name);
        let may_sleep = may_sleep.ok_or(MissingEvidence::TableEntry);
        found.extend(problem(HookFault::LsmNotSleepable).fail_unless(may_sleep));
    }
    found.extend(check_active(facts));
    let signature = Signature::new(name, unit.btf, prototype)?;
    Some(Context::TypedArguments {
        has_return_value: signature.returns_value(),
        signature,
    })
}

pub fn check_iterator(facts: &KernelFacts<'_>, name: &str) -> Option<Diagnostic> {
    let gap = find_stub(facts, &format!("bpf_iter_{name}")).err()?;
    let problem = Problem::Hook(name.into(), HookFault::IteratorMissing);
    Some(problem.fail().with_missing(gap))
}

/// Returns the stub's prototype, or else why the kernel may still have the stub.
fn find_stub<'k>(
    facts: &KernelFacts<'k>,
    stub: &str,
) -> Result<(Unit<'k>, TypeId), Option<MissingEvidence>> {
    facts.find(|btf| btf.prototype(stub)).ok_or_else(|| {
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
