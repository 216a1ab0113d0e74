//! Enumerators that a program uses without CO-RE, and whose values differ in the kernel.
//!
//! The code has only the number, so a use is found by the enumerator's name in its source line.

use foldhash::HashMap;
use kcompat_btf::{Btf, Kind, Type, essential_name};

use crate::{
    diagnostic::{Diagnostic, Problem, TypeFault},
    kernel::ChangedEnumerators,
    load::ProgramLoad,
    program::flow::Reachability,
};

pub fn check(load: &ProgramLoad<'_>, reachability: &Reachability) -> Vec<Diagnostic> {
    let object = load.object;
    let Some(local) = &object.btf else {
        return Vec::new();
    };
    let changed = (load.facts).changed_enumerators(local, || {
        let mut changed = compare(local, load.facts.vmlinux());
        for relocation in &object.relocations {
            changed.remove(relocation.path.rsplit(':').next().unwrap_or_default());
        }
        changed
    });
    if changed.is_empty() {
        return Vec::new();
    }
    let mut lines: Vec<_> = (reachability.instructions.iter())
        .filter_map(|&at| object.location(at))
        .collect();
    lines.dedup_by_key(|line| line.line);
    let mut found = Vec::new();
    for line in lines {
        let code = line.text.split("//").next().unwrap_or_default();
        let code = code.split("/*").next().unwrap_or_default();
        for word in code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
            if let Some(&(program, kernel)) = changed.get(word) {
                let fault = TypeFault::EnumValueChanged { kernel, program };
                found.push(
                    Problem::Type(word.into(), fault)
                        .warn()
                        .at(Some(line.clone())),
                );
            }
        }
    }
    found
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
