//! Infers which types belong to a *foreign* module, one that has no BTF and may redefine them.
//!
//! BTF does not say which header declared a type: vmlinux has `ib_device` only because one of its
//! files includes the RDMA headers. What is known of such a module, wherever it comes from, is its
//! name and its symbols. The kernel names a subsystem's types and functions with one prefix, so:
//!
//! 1. A module owns the types that share a prefix with its functions, unless vmlinux or a module
//!    that has BTF has more functions with that prefix, or a longer one.
//! 2. It also owns what those types hold or point to, unless vmlinux's functions reach that too
//!    by another way, as they do `task_struct`.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use kcompat_btf::{Btf, Kind, TypeId};

use super::{Kernel, Unit};
use crate::evidence::Symbol;

/// How many functions a module's own name counts for, as its symbols may be missing. It outweighs
/// the few functions of vmlinux that take a subsystem's types without implementing it.
const NAME_WEIGHT: usize = 8;

/// Returns each type and enumerator that one of the `foreign` modules owns, with that module.
pub fn owners(kernel: &Kernel, foreign: &[&str]) -> BTreeMap<String, String> {
    let mut owners = BTreeMap::new();
    if foreign.is_empty() {
        return owners;
    }
    let units = kernel.units();
    let prefixes = PrefixCounts::new(kernel, &units, foreign);
    let vmlinux = kernel.vmlinux().btf;
    let uses = uses_by_functions(vmlinux);
    let claim = |name: &str| prefixes.claim(name, uses.get(name).copied().unwrap_or(0));
    let core = core_names(vmlinux, &claimed(vmlinux, claim));

    for btf in units.iter().map(|unit| unit.btf) {
        let (mut pending, mut seen) = (claimed(btf, claim), HashSet::default());
        while let Some((id, module)) = pending.pop() {
            let name = btf.name_of(id);
            if !seen.insert(id) || core.contains(name) || claim(name) == Claim::ModuleWithBtf {
                continue;
            }
            let names = btf.enumerator_names(id).chain([name]);
            for name in names.filter(|name| !name.is_empty()) {
                owners
                    .entry(name.to_owned())
                    .or_insert_with(|| module.to_owned());
            }
            pending.extend(btf.referenced(id).map(|inner| (inner, module)));
        }
        let anonymous = btf.enums().filter(|&id| btf.is_anonymous(id));
        for name in anonymous.flat_map(|id| btf.enumerator_names(id)) {
            if let Claim::Foreign(module) = claim(&name.to_ascii_lowercase()) {
                owners.insert(name.to_owned(), module.to_owned());
            }
        }
    }
    owners
}

/// The owner of a type, judging by its name.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Claim<'a> {
    Foreign(&'a str),
    /// A module that has BTF, and functions that begin with the type's whole name.
    ModuleWithBtf,
    /// vmlinux, nobody, or a module with BTF that matches only part of the name.
    Other,
}

/// Returns the types of `btf` that foreign modules claim.
fn claimed<'a>(btf: &Btf, claim: impl Fn(&str) -> Claim<'a>) -> Vec<(TypeId, &'a str)> {
    let types = btf
        .definitions()
        .filter(|found| found.kind != Kind::Function);
    let each = types.filter_map(|found| match claim(btf.name_of(found.id)) {
        Claim::Foreign(module) => Some((found.id, module)),
        _ => None,
    });
    each.collect()
}

/// How many functions each unit has under each prefix that a foreign module uses.
struct PrefixCounts<'a> {
    kernel: &'a Kernel,
    foreign: HashSet<&'a str>,
    /// By prefix, and then by module; `None` is vmlinux.
    counts: HashMap<&'a str, BTreeMap<Option<&'a str>, usize>>,
}

impl<'a> PrefixCounts<'a> {
    fn new(kernel: &'a Kernel, units: &[Unit<'a>], foreign: &[&'a str]) -> Self {
        let symbols = kernel.symbols().into_iter().flat_map(|list| list.all());
        let mut functions: HashSet<_> = symbols
            .filter(Symbol::is_function)
            .map(|symbol| (symbol.module, symbol.stem()))
            .collect();
        for unit in units {
            let own = unit.btf.definitions();
            let own = own.filter(|found| found.kind == Kind::Function);
            functions.extend(own.map(|found| (unit.module, unit.btf.name_of(found.id))));
        }
        let foreign: HashSet<_> = foreign.iter().copied().collect();
        let weighted = || {
            let modules = foreign.iter().map(|&name| (Some(name), name, NAME_WEIGHT));
            modules.chain(functions.iter().map(|&(module, name)| (module, name, 1)))
        };
        let first_words: HashSet<_> = weighted()
            .filter(|(module, ..)| module.is_some_and(|module| foreign.contains(module)))
            .filter_map(|(_, name, _)| prefixes(name).next())
            .collect();
        let mut counts = HashMap::<_, BTreeMap<_, _>>::default();
        for (module, name, weight) in weighted() {
            if prefixes(name)
                .next()
                .is_some_and(|word| first_words.contains(word))
            {
                for prefix in prefixes(name) {
                    *counts.entry(prefix).or_default().entry(module).or_default() += weight;
                }
            }
        }
        Self {
            kernel,
            foreign,
            counts,
        }
    }

    /// The longest prefix of `name` that any function has decides, and then the number of
    /// functions. `uses` is how many of vmlinux's functions take or return the type.
    fn claim(&self, name: &str, uses: usize) -> Claim<'a> {
        let mut levels = prefixes(name).map_while(|prefix| self.counts.get(prefix));
        let Some(first) = levels.next() else {
            return Claim::Other;
        };
        let is_foreign = |module: &str| self.foreign.contains(module);
        let threshold = uses.max(first.get(&None).copied().unwrap_or(0));
        let is_candidate = |module: &str| {
            is_foreign(module)
                && first
                    .get(&Some(module))
                    .is_some_and(|&count| count > threshold)
        };
        let levels: Vec<_> = [first].into_iter().chain(levels).collect();
        let words = prefixes(name).count();
        for (depth, level) in levels.into_iter().enumerate().rev() {
            let ranked = level.iter().filter_map(|(&module, &count)| {
                let claim = match module {
                    Some(module) if is_candidate(module) => Claim::Foreign(module),
                    Some(module) if self.kernel.module(module).is_none() => return None,
                    Some(_) if depth + 1 == words => Claim::ModuleWithBtf,
                    _ => Claim::Other,
                };
                // Modules that build on a subsystem use its first word too, so there the foreign
                // module that is named after it wins.
                let is_named_after_prefix = matches!(claim, Claim::Foreign(module)
                    if depth == 0 && prefixes(module).next() == prefixes(name).next());
                Some((
                    (
                        is_named_after_prefix,
                        count,
                        matches!(claim, Claim::Foreign(_)),
                    ),
                    claim,
                ))
            });
            if let Some((_, claim)) = ranked.max_by_key(|&(rank, _)| rank) {
                return claim;
            }
        }
        Claim::Other
    }
}

/// Returns `ib`, `ib_mad` and `ib_mad_agent` for `__ib_mad_agent`.
fn prefixes(name: &str) -> impl Iterator<Item = &str> {
    let name = name.trim_start_matches('_');
    let ends = name.match_indices('_').map(|(at, _)| at);
    ends.chain([name.len()])
        .map(|end| &name[..end])
        .filter(|prefix| !prefix.is_empty())
}

fn functions(btf: &Btf) -> impl Iterator<Item = TypeId> {
    let all = btf
        .definitions()
        .filter(|found| found.kind == Kind::Function);
    all.map(|found| found.id)
}

/// Counts, for each type, the parameters and results of `btf`'s functions that are it or point to
/// it.
fn uses_by_functions(btf: &Btf) -> HashMap<&str, usize> {
    let prototypes = functions(btf).flat_map(|function| btf.referenced(function));
    let mut uses = HashMap::default();
    for id in prototypes.flat_map(|prototype| btf.referenced(prototype)) {
        if let Ok(id) = btf.resolve(btf.pointee(id).unwrap_or(id)) {
            *uses.entry(btf.name_of(id)).or_default() += 1;
        }
    }
    uses
}

/// Returns the names of the types that vmlinux's own code depends on: all that its functions reach
/// without entering a `claimed` type. A type that is embedded in one of those counts, claimed or
/// not.
fn core_names<'a>(vmlinux: &'a Btf, claimed: &[(TypeId, &str)]) -> HashSet<&'a str> {
    let claimed: HashSet<_> = claimed.iter().map(|&(id, _)| id).collect();
    let mut roots: Vec<_> = functions(vmlinux).collect();
    // Old BTF has no functions, so every type that nothing claimed leads to stands in for them.
    if roots.is_empty() {
        let reached = reachable(vmlinux, claimed.iter().copied(), &HashSet::default());
        let all = vmlinux.definitions().map(|found| found.id);
        roots.extend(all.filter(|id| !reached.contains(id)));
    }
    let types = reachable(vmlinux, roots.iter().copied(), &claimed).into_iter();
    let functions: HashSet<_> = functions(vmlinux).collect();
    let names = types
        .filter(|id| !functions.contains(id))
        .map(|id| vmlinux.name_of(id));
    names.filter(|name| !name.is_empty()).collect()
}

/// Returns the types that `roots` lead to. Those in `excluded` are entered only where they are
/// embedded by value.
fn reachable(
    btf: &Btf,
    roots: impl Iterator<Item = TypeId>,
    excluded: &HashSet<TypeId>,
) -> HashSet<TypeId> {
    let mut pending: Vec<_> = roots.map(|id| (id, false)).collect();
    let mut seen = HashSet::default();
    while let Some((id, is_by_value)) = pending.pop() {
        if (is_by_value || !excluded.contains(&id)) && seen.insert((id, is_by_value)) {
            let embeds = btf.is_composite(id) || (is_by_value && btf.pointee(id).is_none());
            pending.extend(btf.referenced(id).map(|inner| (inner, embeds)));
        }
    }
    seen.into_iter().map(|(id, _)| id).collect()
}
