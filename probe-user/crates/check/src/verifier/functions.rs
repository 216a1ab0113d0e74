//! What the verifier demands of global functions and of a program's return value.

use kcompat_btf::Type;
use kcompat_releases::feature;

use crate::{
    diagnostic::{self, Diagnostic, FeatureUser, Problem, ProgramFault},
    load::ProgramLoad,
    program::{Function, flow::Reachability, section::Hook},
};

pub fn check(load: &ProgramLoad<'_>, reachability: &Reachability) -> Vec<Diagnostic> {
    let object = load.object;
    let is_reached = |at| reachability.instructions.binary_search(&at).is_ok();
    (object.functions.iter())
        .filter(|function| {
            function.is_global && !function.is_program && is_reached(function.code.start)
        })
        .filter_map(|function| {
            Some(check_prototype(load, function)?.at(object.location(function.code.start)))
        })
        .chain(check_return_value(load, reachability))
        .collect()
}

/// A global function is verified by its prototype. See `btf_prepare_func_args` in kernel/bpf/btf.c.
fn check_prototype(load: &ProgramLoad<'_>, function: &Function) -> Option<Diagnostic> {
    let btf = load.object.btf.as_ref()?;
    let Type::Prototype {
        returns,
        parameters,
        ..
    } = btf.get(btf.prototype(&function.name)?).ok()?
    else {
        return None;
    };
    let returns_void = btf.resolve(returns).ok()?.number() == 0;
    let takes_plain_pointer = parameters.iter().any(|&(_, ty)| {
        let pointee = btf.pointee(ty).and_then(|id| btf.resolve(id).ok());
        pointee.is_some_and(|id| !may_be_context(btf.name_of(id)))
    });
    let needed = [
        returns_void.then_some(feature::VOID_GLOBAL_FUNCTIONS),
        takes_plain_pointer.then_some(feature::GLOBAL_FUNCTION_POINTER_ARGUMENTS),
    ];
    diagnostic::worst(needed.into_iter().flatten().filter_map(|feature| {
        let user = FeatureUser::GlobalFunction(function.name.clone());
        load.facts.require_feature(feature, user)
    }))
}

/// Whether a struct of this name is the context of some program type.
fn may_be_context(name: &str) -> bool {
    name.starts_with("bpf_")
        || name.ends_with("_md")
        || name.ends_with("pt_regs")
        || name.ends_with("_regs_struct")
        || name == "__sk_buff"
}

/// `check_return_code` in kernel/bpf/verifier.c.
fn check_return_value(load: &ProgramLoad<'_>, reachability: &Reachability) -> Option<Diagnostic> {
    if !matches!(load.section.hook(), Hook::Fentry | Hook::Fexit) {
        return None;
    }
    let entry = &load.object.functions[load.program.function].code;
    let (at, value) = (reachability.return_values.iter())
        .map(|&(at, value)| (at, value as i32))
        .find(|(at, value)| entry.contains(at) && *value != 0)?;
    let prefix = load.section.prefix;
    let problem = Problem::Program(ProgramFault::NonzeroReturn { value, prefix });
    Some(problem.fail().at(load.object.location(at)))
}
