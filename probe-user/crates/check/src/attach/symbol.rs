//! Whether a function's symbol exists, is unique and may be hooked. See
//! `kernel/trace/trace_kprobe.c`.

use kcompat_btf::layout;
use kcompat_kernel::{Extent, FunctionStatus, Symbol, Symbols};
use kcompat_releases::{feature, hooks};
use kcompat_report::Code;

use crate::{
    diagnostic::{Diagnostic, FunctionFault, MissingEvidence, Note, Problem},
    kernel::KernelFacts,
};

const MAX_SIMILAR_NAMES: usize = 3;

/// How a function is hooked.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Mechanism {
    Kprobe,
    Trampoline,
}

fn problem(name: &str, fault: FunctionFault) -> Problem {
    Problem::Function(name.into(), fault)
}

/// Splits `[MODULE:]FUNCTION`.
pub fn split_module(target: &str) -> (Option<&str>, &str) {
    (target.split_once(':')).map_or((None, target), |(module, name)| (Some(module), name))
}

/// Returns the symbol that a hook on the function `name` goes on.
pub fn find<'k>(facts: &KernelFacts<'k>, name: &str, module: Option<&str>) -> Option<Symbol<'k>> {
    preferred(facts, &namesakes(facts, name, module)).copied()
}

/// Returns the symbols called `name`, in `module` if one is given.
fn namesakes<'k>(facts: &KernelFacts<'k>, name: &str, module: Option<&str>) -> Vec<Symbol<'k>> {
    let mut symbols = facts.symbols_named(name);
    symbols.retain(|symbol| module.is_none() || symbol.module == module);
    symbols
}

fn preferred<'a, 'k>(
    facts: &KernelFacts<'_>,
    namesakes: &'a [Symbol<'k>],
) -> Option<&'a Symbol<'k>> {
    let functions = namesakes.iter().filter(|symbol| symbol.is_function());
    functions.min_by_key(|symbol| (!facts.is_loaded(symbol.module), symbol.module.is_some()))
}

/// Returns the worst obstacle to hooking the function `name`.
pub fn check(
    facts: &KernelFacts<'_>,
    name: &str,
    module: Option<&str>,
    mechanism: Mechanism,
) -> Option<Diagnostic> {
    let namesakes = namesakes(facts, name, module);
    let Some(symbol) = preferred(facts, &namesakes) else {
        return check_unlisted(facts, name);
    };
    let visible: Vec<_> = (namesakes.iter())
        .filter(|other| other.module == symbol.module || facts.is_loaded(other.module))
        .collect();
    let all = [
        facts.require_module(name, symbol.module),
        (mechanism == Mechanism::Kprobe)
            .then(|| check_blacklist(facts, name))
            .flatten(),
        // The list of traceable functions shows neither every namesake nor the kprobe blacklist.
        (facts.kernel.kallsyms().is_none()).then(|| {
            problem(name, FunctionFault::SymbolUnchecked).uncertain(MissingEvidence::Kallsyms)
        }),
        check_traceable(facts, symbol, mechanism),
        (visible.len() > 1).then(|| ambiguous(facts, name, &visible, mechanism)),
    ];
    // Of equal verdicts the last wins, but the blacklist says more than the lack of a call site.
    let rank = |found: &Diagnostic| (found.verdict, found.problem.code() == Code::FunctionRefused);
    all.into_iter().flatten().max_by_key(rank)
}

/// Checks a function that no list of symbols has.
fn check_unlisted(facts: &KernelFacts<'_>, name: &str) -> Option<Diagnostic> {
    let gap = facts.function_gap(name);
    let Some((unit, _)) = facts.prototype(name) else {
        return Some(missing(facts, name, gap));
    };
    if facts.kernel.symbols().is_none() {
        return Some(problem(name, FunctionFault::TraceabilityUnknown).unknown());
    }
    match (facts.require_module(name, unit.module), gap) {
        // A running system lists nothing of a module that it has not loaded.
        (Some(unloaded), _) if facts.kernel.files().extent == Extent::Running => Some(unloaded),
        (_, Some(gap)) => Some(problem(name, FunctionFault::OnlyInBtf).uncertain(gap)),
        (unloaded, None) => unloaded.or_else(|| Some(missing(facts, name, None))),
    }
}

fn check_blacklist(facts: &KernelFacts<'_>, name: &str) -> Option<Diagnostic> {
    let problem = problem(name, FunctionFault::Nokprobe);
    // NOKPROBE_SYMBOL leaves this symbol.
    match facts.has_variable(&format!("_kbl_addr_{name}")) {
        Ok(true) => Some(problem.fail()),
        Err(missing) if hooks::may_be_nokprobe(name) => Some(problem.uncertain(missing)),
        _ => None,
    }
}

fn check_traceable(
    facts: &KernelFacts<'_>,
    symbol: &Symbol<'_>,
    mechanism: Mechanism,
) -> Option<Diagnostic> {
    let (kernel, name) = (facts.kernel, symbol.name);
    let needs_ftrace = match facts.releases.has(feature::NOTRACE_CHECK) {
        _ if mechanism == Mechanism::Trampoline => Some(true),
        Some(false) if !kernel.has_notrace_check() => Some(false),
        _ => kernel.refuses_notrace_kprobes(),
    };
    if needs_ftrace == Some(false) {
        return None;
    }
    // A kprobe on a compiler's clone is allowed if the function itself is traceable.
    let is_traceable_clone = || {
        let has_stem = |list: &Symbols| list.named(symbol.stem()).next().is_some();
        name != symbol.stem() && kernel.traceable().is_some_and(has_stem)
    };
    match kernel.traceability(symbol) {
        FunctionStatus::Traceable => None,
        FunctionStatus::Notrace if mechanism == Mechanism::Kprobe && is_traceable_clone() => None,
        FunctionStatus::Notrace => {
            let missing = needs_ftrace.is_none().then_some(MissingEvidence::Config);
            Some(
                problem(name, FunctionFault::Notrace)
                    .fail()
                    .with_missing(missing),
            )
        }
        _ => Some(problem(name, FunctionFault::TraceabilityUnknown).unknown()),
    }
}

fn ambiguous(
    facts: &KernelFacts<'_>,
    name: &str,
    symbols: &[&Symbol<'_>],
    mechanism: Mechanism,
) -> Diagnostic {
    let in_vmlinux = symbols.iter().filter(|symbol| symbol.module.is_none());
    let vmlinux_wins = match in_vmlinux.count() {
        1 => facts.has_feature(feature::VMLINUX_SYMBOL_FIRST),
        _ => Ok(false),
    };
    let is_refused = mechanism == Mechanism::Kprobe
        && vmlinux_wins != Ok(true)
        && facts.kernel.has_function(hooks::AMBIGUITY_CHECK);
    let count = symbols.len();
    let problem = problem(name, FunctionFault::Ambiguous { count, is_refused });
    if is_refused {
        problem.fail().with_missing(vmlinux_wins.err())
    } else {
        problem.warn()
    }
}

/// Reports that no list has the function `name`. `gap` says why the kernel may still have it.
pub fn missing(facts: &KernelFacts<'_>, name: &str, gap: Option<MissingEvidence>) -> Diagnostic {
    let kernel = facts.kernel;
    let failure = match kernel
        .symbols()
        .and_then(|list| list.clones_of(name).next())
    {
        Some(clone) => {
            let (symbol, module) = (clone.name.into(), clone.module.map(str::to_owned));
            problem(name, FunctionFault::Suffixed { symbol, module }).fail()
        }
        None => {
            let may_be_unloaded = kernel.files().extent == Extent::Running;
            let failure = problem(name, FunctionFault::Missing { may_be_unloaded }).fail();
            failure.with_notes(similar_functions(facts, name))
        }
    };
    failure.with_missing(gap)
}

fn similar_functions(facts: &KernelFacts<'_>, name: &str) -> Option<Note> {
    let stem = Some(name.trim_start_matches('_')).filter(|stem| stem.len() > 3)?;
    let mut similar: Vec<_> = (facts.kernel.traceable()?.mentioning(stem))
        .map(|other| other.name)
        .filter(|&other| other != name && layout::are_similar_names(name, other))
        .collect();
    similar.sort_by_key(|other| (other.len(), *other));
    similar.dedup();
    let names = similar
        .iter()
        .take(MAX_SIMILAR_NAMES)
        .map(|&name| name.into());
    (!similar.is_empty()).then(|| Note::SimilarNames(names.collect()))
}
