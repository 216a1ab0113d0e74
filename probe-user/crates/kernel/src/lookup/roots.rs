//! Expands globs to the names that they match, without decoding any type.

use foldhash::HashSet;
use kcompat_btf::Kind;
use rayon::prelude::*;

use super::query::Query;
use crate::{
    kernel::{Kernel, Unit},
    tracepoint::CALLBACK,
};

/// The classes of the events `sys_enter_*` and `sys_exit_*` begin with this.
const SYSTEM_CALL_CLASS: &str = "syscall_e";

/// The name of a type, a function, a tracepoint or an enumerator to look up for a query.
#[derive(Debug)]
pub struct Root {
    /// The index of the query.
    pub query: usize,
    /// Only damaged BTF has a name that is not UTF-8.
    pub name: Vec<u8>,
}

/// Returns the names that `queries` may match in any of `kernels`, sorted by query and then by
/// name. Each query has at least one.
pub fn all(kernels: &[Kernel], queries: &[Query]) -> Vec<Root> {
    let mut roots = Vec::new();
    for (index, query) in queries.iter().enumerate() {
        let mut names = match query.plain_root() {
            Some(_) => Vec::new(),
            None => Vec::from_iter(matches_in_all(kernels, query)),
        };
        if names.is_empty() {
            names.push(query.root.clone().into_bytes());
        }
        names.par_sort_unstable();
        roots.extend(names.into_iter().map(|name| Root { query: index, name }));
    }
    roots
}

fn matches_in_all(kernels: &[Kernel], glob: &Query) -> HashSet<Vec<u8>> {
    let add_kernel = |mut names: HashSet<_>, kernel: &Kernel| {
        let mut add = |name: &[u8]| {
            if !names.contains(name) {
                names.insert(name.to_vec());
            }
        };
        kernel.visit(|kernel| {
            for unit in kernel.units() {
                matches_in_unit(unit, glob, &mut add);
            }
            for (class, event) in kernel.event_classes().iter().flat_map(|list| list.all()) {
                if class.starts_with(SYSTEM_CALL_CLASS) && glob.matches_tracepoint(event) {
                    add(event.as_bytes());
                }
            }
        });
        names
    };
    let sets = kernels.par_iter().fold(HashSet::default, add_kernel);
    sets.reduce(HashSet::default, |mut first, second| {
        first.extend(second);
        first
    })
}

fn matches_in_unit(unit: Unit<'_>, glob: &Query, add: &mut impl FnMut(&[u8])) {
    for found in unit.btf.definitions() {
        let name = String::from_utf8_lossy(found.name);
        if glob.matches(&name, found.kind) {
            add(found.name);
        }
        if let Some(event) = name.strip_prefix(CALLBACK)
            && found.kind == Kind::Typedef
            && glob.matches_tracepoint(event)
        {
            add(event.as_bytes());
        }
    }
    if glob.lists_constants() {
        let names = (unit.btf.enums()).flat_map(|id| unit.btf.enumerator_names(id));
        (names.filter(|name| glob.matches_name(name))).for_each(|name| add(name.as_bytes()));
    }
}

/// Whether the kernel has `event` as the entry to a system call, or as the exit from one.
pub(super) fn is_system_call(kernel: &Kernel, event: &str) -> bool {
    event.starts_with("sys_e")
        && (kernel.event_classes()).is_some_and(|list| {
            (list.groups_of(event)).any(|class| class.starts_with(SYSTEM_CALL_CLASS))
        })
}
