//! The kernel modules that have to be loaded before an object is.

use std::collections::BTreeSet;

use crate::{
    attach,
    core_relo::Resolution,
    diagnostic::Problem,
    externs::ExternValue,
    kernel::KernelFacts,
    load::{ObjectLoad, ProgramLoad},
    program::section::Hook,
};

/// Returns the modules that have the object's CO-RE types, kfuncs and ksyms.
pub fn of_object(load: &ObjectLoad<'_>) -> BTreeSet<String> {
    let types = (load.relocations.resolutions.iter()).filter_map(|resolution| match resolution {
        Resolution::Found { module, .. } => *module,
        _ => None,
    });
    let symbols = load.externs.iter().filter_map(|symbol| match symbol.value {
        ExternValue::Symbol(module) => module,
        _ => None,
    });
    types.chain(symbols).map(str::to_owned).collect()
}

/// Returns the modules that have a program's attach target. `at_boot` describes the kernel with no
/// module loaded, which the program's own facts do not if they come from a running system.
pub fn of_target(load: &ProgramLoad<'_>, at_boot: &KernelFacts<'_>) -> BTreeSet<String> {
    let (_, diagnostics) = attach::check(at_boot, load.object, load.program, &load.section);
    let named = diagnostics
        .into_iter()
        .filter_map(|found| match found.problem {
            Problem::ModuleNotLoaded { module, .. } => Some(module),
            _ => None,
        });
    named.chain(tracepoint_module(load)).collect()
}

/// Finds a tracepoint's module by its symbols, since no module has BTF before Linux 5.11.
fn tracepoint_module(load: &ProgramLoad<'_>) -> Option<String> {
    let is_tracepoint = matches!(load.section.hook(), Hook::Tracepoint | Hook::RawTracepoint);
    let target = load.section.target.as_deref().filter(|_| is_tracepoint)?;
    let event = target.rsplit(['/', ':']).next()?;
    let names = ["__tracepoint_", "__traceiter_"].map(|prefix| format!("{prefix}{event}"));
    let mut symbols = names.iter().flat_map(|name| load.facts.symbols_named(name));
    symbols.next()?.module.map(str::to_owned)
}
