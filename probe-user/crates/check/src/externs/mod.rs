//! Kconfig variables, kfuncs and ksyms, as the loader resolves them.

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
    loader::Scope,
    program::{Extern, ExternKind, Object},
};

pub fn resolve<'k>(
    facts: &KernelFacts<'k>,
    object: &Object,
    symbol: &Extern,
) -> ResolvedExtern<'k> {
    match (symbol.kind, &object.btf) {
        (ExternKind::Kconfig(ty), Some(local)) => {
            kconfig::resolve(facts, object.loader, symbol, (local, ty))
        }
        (ExternKind::Kfunc(ty), Some(local)) => {
            ksym::kfunc(facts, object.loader, symbol, (local, ty))
        }
        (ExternKind::Variable(ty), Some(local)) => ksym::variable(facts, &symbol.name, (local, ty)),
        (ExternKind::Address, _) => ksym::address(facts, &symbol.name),
        // Such a loader leaves the instruction for the application to patch.
        _ if object.loader.rules().extern_scope == Scope::Users => ExternValue::Number(0, 0).into(),
        _ => {
            let problem = Problem::Extern(symbol.name.clone(), ExternFault::Undeclared);
            ExternValue::Fatal(problem.fail()).into()
        }
    }
}
