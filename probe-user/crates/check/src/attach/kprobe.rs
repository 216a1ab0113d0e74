//! The attach targets of kprobes: a function, a system call, or a glob of functions.

use kcompat_btf::{Btf, Kind};
use kcompat_releases::uapi::ProgramType;

use super::{
    context::{Context, Signature},
    lsm, offset,
    symbol::{self, Mechanism},
};
use crate::{
    diagnostic::{Diagnostic, FunctionFault, MissingEvidence, Problem},
    kernel::KernelFacts,
    program::section::{Hook, Section},
};

/// Splits `FUNCTION[+OFFSET]` into the function, and the offset if that is a number.
pub fn split_offset(target: &str) -> (&str, Option<u64>) {
    let (function, offset) = target.split_once('+').unwrap_or((target, "0"));
    (function, offset::parse(offset))
}

/// `target` is `[MODULE:]FUNCTION[+OFFSET]`.
pub fn check<'k>(
    facts: &KernelFacts<'k>,
    section: &Section,
    target: &str,
    found: &mut Vec<Diagnostic>,
) -> Option<Context<'k>> {
    let (function, offset) = split_offset(target);
    let (module, name) = symbol::split_module(function);
    found.extend(symbol::check(facts, name, module, Mechanism::Kprobe));
    found.extend(lsm::check_stub_is_called(facts, name));
    if let (Hook::Kprobe, Some(offset)) = (section.hook(), offset) {
        let problem = Problem::Function(name.into(), FunctionFault::InsideInstruction(offset));
        found.extend(problem.fail_unless(offset::is_at_instruction(facts, offset)));
    }
    if section.hook() != Hook::Kprobe || offset != Some(0) {
        return None;
    }
    // Where the symbol is listed, only the BTF of its own module describes it, and not a namesake's.
    let described = match symbol::find(facts, name, module) {
        Some(symbol) => {
            (facts.unit(symbol.module)).and_then(|unit| Some((unit, unit.btf.prototype(name)?)))
        }
        None => facts.prototype(name),
    };
    match described {
        Some((unit, prototype)) => {
            Signature::new(name, unit.btf, prototype).map(Context::Registers)
        }
        None => Some(Context::undescribed(facts, name, facts.prototype_gap(name))),
    }
}

pub fn check_syscall(facts: &KernelFacts<'_>, name: &str) -> Option<Diagnostic> {
    match facts.syscall_wrapper_prefix() {
        Ok(prefix) => {
            let function = format!("{}{name}", prefix.as_deref().unwrap_or("__se_sys_"));
            symbol::check(facts, &function, None, Mechanism::Kprobe)
        }
        Err(missing) => {
            let problem = Problem::Function(name.into(), FunctionFault::SyscallEntryUnknown);
            Some(problem.uncertain(missing))
        }
    }
}

/// Checks that the glob of a `*.multi` or `*.session` program matches a traceable function.
pub fn check_multi(facts: &KernelFacts<'_>, section: &Section, target: &str) -> Option<Diagnostic> {
    // libbpf's `attach_kprobe_multi` takes no module, and reads the pattern only up to a colon.
    let pattern = match target.split_once(':') {
        Some((start, _)) if section.program_type() == Some(ProgramType::Kprobe) => start,
        Some((_, functions)) => functions,
        None => target,
    };
    let problem = |fault| Problem::Function(pattern.into(), fault);
    let Some(traceable) = facts.kernel.traceable() else {
        return Some(problem(FunctionFault::TraceabilityUnknown).unknown());
    };
    let glob = glob::Pattern::new(pattern).ok();
    let matches =
        |name: &str| name == pattern || glob.as_ref().is_some_and(|glob| glob.matches(name));
    let literal = pattern.split(['*', '?']).max_by_key(|part| part.len());
    let literal = literal.unwrap_or_default();

    let listed = (traceable.mentioning(literal))
        .filter(|symbol| matches(symbol.name))
        .min_by_key(|symbol| !facts.is_loaded(symbol.module));
    if let Some(symbol) = listed {
        return facts.require_module(pattern, symbol.module);
    }
    let has_match = |btf: &Btf| {
        (btf.definitions())
            .filter(|definition| definition.kind == Kind::Function)
            .any(|function| matches(&String::from_utf8_lossy(function.name)))
    };
    let modules = facts.kernel.files().modules.keys();
    let unlisted = (modules.filter(|name| !traceable.has_module(name)))
        .filter_map(|name| facts.kernel.module(name))
        .find(|unit| has_match(unit.btf));
    if let Some(unit) = unlisted {
        return facts.require_module(pattern, unit.module);
    }
    // A fixture records the names that it left out by their hashes, which no glob can search.
    let may_be_left_out = literal != pattern && !facts.kernel.files().left_out.modules.is_empty();
    let missing =
        (facts.name_gap(pattern)).or(may_be_left_out.then_some(MissingEvidence::LeftOutMatch));
    Some(problem(FunctionFault::NoMatch).fail().with_missing(missing))
}
