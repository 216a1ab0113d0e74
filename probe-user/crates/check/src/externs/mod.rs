//! Kconfig variables, kfuncs and ksyms, as libbpf's `bpf_object__resolve_externs` resolves them.

mod kconfig;
mod ksym;
mod resolved;

pub use self::{
    ksym::check_kfunc_call,
    resolved::{ExternValue, ResolvedExtern},
};
use crate::{
    diagnostic::{ExternFault, Problem},
    kernel::KernelFacts,
    program::{Extern, ExternKind, Object},
};

pub fn resolve<'k>(
    facts: &KernelFacts<'k>,
    object: &Object,
    symbol: &Extern,
) -> ResolvedExtern<'k> {
    match (symbol.kind, &object.btf) {
        (ExternKind::Kconfig(ty), Some(local)) => kconfig::resolve(facts, symbol, local, ty),
        (ExternKind::Kfunc(ty), Some(local)) => ksym::kfunc(facts, symbol, (local, ty)),
        (ExternKind::Variable(ty), Some(local)) => ksym::variable(facts, &symbol.name, (local, ty)),
        (ExternKind::Address, _) => ksym::address(facts, &symbol.name),
        _ => {
            let problem = Problem::Extern(symbol.name.clone(), ExternFault::Undeclared);
            ExternValue::Fatal(problem.fail()).into()
        }
    }
}
