//! Enumerators that a program uses without CO-RE, and whose values differ in the kernel.
//!
//! The code has only the number, so a use is found by the enumerator's name in its source line.

use foldhash::{HashMap, HashSet};
use kcompat_btf::{Btf, Kind, Type, essential_name};

use crate::{
    diagnostic::{Diagnostic, Problem, TypeFault},
    kernel::ChangedEnumerators,
    load::ProgramLoad,
    program::{flow::Reachability, section::Hook},
};

pub fn check(load: &ProgramLoad<'_>, reachability: &Reachability) -> Vec<Diagnostic> {
    let object = load.object;
    let Some(local) = &object.btf else {
        return Vec::new();
    };
    if let Some(gap) = load.facts.vmlinux_gap() {
        let names = maybe_internal(local).filter(|_| reads_kernel_memory(load));
        let names: HashSet<_> = names.collect();
        return uses(load, reachability, !names.is_empty(), |word| {
            let problem = Problem::Type(names.get(word)?.to_string(), TypeFault::EnumUnchecked);
            Some(problem.uncertain(gap.clone()))
        });
    }
    let changed = (load.facts).changed_enumerators(local, || {
        let mut changed = compare(local, load.facts.vmlinux());
        for relocation in &object.relocations {
            changed.remove(relocation.path.rsplit(':').next().unwrap_or_default());
        }
        changed
    });
    uses(load, reachability, !changed.is_empty(), |word| {
        let &(program, kernel) = changed.get(word)?;
        Some(Problem::Type(word.into(), TypeFault::EnumValueChanged { kernel, program }).warn())
    })
}

/// Returns what `diagnose` makes of each word in the reachable source lines, if it `may_find` any.
fn uses(
    load: &ProgramLoad<'_>,
    reachability: &Reachability,
    may_find: bool,
    diagnose: impl Fn(&str) -> Option<Diagnostic>,
) -> Vec<Diagnostic> {
    if !may_find {
        return Vec::new();
    }
    let mut lines: Vec<_> = (reachability.instructions.iter())
        .filter_map(|&at| load.object.location(at))
        .collect();
    lines.dedup_by_key(|line| line.line);
    let mut found = Vec::new();
    for line in lines {
        let code = line.text.split("//").next().unwrap_or_default();
        let code = code.split("/*").next().unwrap_or_default();
        let words = code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        found.extend(
            words
                .filter_map(&diagnose)
                .map(|it| it.at(Some(line.clone()))),
        );
    }
    found
}

/// The other programs see only user ABIs, whose values never change.
fn reads_kernel_memory(load: &ProgramLoad<'_>) -> bool {
    !matches!(load.section.hook(), Hook::Runtime | Hook::Uprobe)
}

/// Returns the enumerators that may be the kernel's own: those of named enums, less eBPF's ABI.
fn maybe_internal(local: &Btf) -> impl Iterator<Item = &str> {
    let values = local.enums().filter_map(|id| match local.get(id).ok()? {
        Type::Enum { name, values, .. } if !name.is_empty() && !name.starts_with("bpf_") => {
            Some(values)
        }
        _ => None,
    });
    values.flatten().map(|(enumerator, _)| enumerator)
}

/// Compares each named enum of `local` with those of its name in `kernel`.
fn compare(local: &Btf, kernel: &Btf) -> ChangedEnumerators {
    let mut changed = HashMap::default();
    for id in local.enums() {
        let Ok(Type::Enum { name, values, .. }) = local.get(id) else {
            continue;
        };
        if name.is_empty() {
            continue;
        }
        let namesakes = kernel.find(Kind::Enum, essential_name(name));
        let theirs = namesakes.filter_map(|id| match kernel.get(id).ok()? {
            Type::Enum { values, .. } => Some(values),
            _ => None,
        });
        let theirs: HashMap<_, _> = theirs.flatten().collect();
        for (enumerator, value) in values {
            // Older BTF has only 32 bits of a value, and no sign.
            let other = theirs.get(essential_name(enumerator));
            if let Some(&other) = other.filter(|&&other| other as u32 != value as u32) {
                changed.insert(enumerator.to_owned(), (value, other));
            }
        }
    }
    changed
}
