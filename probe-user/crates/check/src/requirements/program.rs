//! What the loader resolves for one program, and not for its whole object.

use std::collections::BTreeSet;

use super::{floats, object::check_kernel_btf};
use crate::{
    diagnostic::{self, Diagnostic},
    load::ProgramLoad,
    loader::Scope,
    program::{ExternKind, Reference},
};

pub fn check_program(load: &ProgramLoad<'_>) -> Vec<Diagnostic> {
    let (object, rules) = (load.object, load.object.loader.rules());
    let relocations = (object.functions_of(load.program).into_iter())
        .filter(|function| rules.relocation_scope(function.is_program) == Scope::Users)
        .flat_map(|function| load.resolved.relocations.check_function(function));
    let externs = (rules.extern_scope == Scope::Users).then(|| check_externs(load));
    let all = relocations
        .chain(externs.into_iter().flatten())
        .chain(floats::check_program(load));
    diagnostic::distinct(all, diagnostic::MAX_PER_PROGRAM)
}

/// Also checks for the kernel's BTF, which such a loader needs only for the programs that use it.
fn check_externs(load: &ProgramLoad<'_>) -> Vec<Diagnostic> {
    let object = load.object;
    let (mut used, mut has_relocations) = (BTreeSet::new(), false);
    for (_, reference) in object.references_of(load.program) {
        match reference {
            Reference::Extern(index) => _ = used.insert(index),
            Reference::Relocation(_) => has_relocations = true,
            _ => {}
        }
    }
    // All `__kconfig` variables share one map.
    let is_kconfig = |index: &usize| matches!(object.externs[*index].kind, ExternKind::Kconfig(_));
    if used.iter().any(is_kconfig) {
        used.extend((0..object.externs.len()).filter(is_kconfig));
    }
    let symbols = || used.iter().map(|&index| &object.externs[index]);
    let strong = symbols().filter(|symbol| !symbol.is_weak);
    let failures = (used.iter().zip(symbols()))
        .filter_map(|(&index, symbol)| load.resolved.externs[index].load_failure(symbol));
    (check_kernel_btf(load.resolved, strong, has_relocations).into_iter())
        .chain(failures)
        .collect()
}
