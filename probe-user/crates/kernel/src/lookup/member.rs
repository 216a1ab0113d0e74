//! Finds the one offset of a member, for a loader whose program will read memory there.

use std::slice;

use kcompat_btf::layout::{Member, locate, path::AmbiguousPath};

use super::{
    presence::{Lookup, Presence, why_replaced},
    query::Query,
    search::search,
    suggest::suggest,
};
use crate::kernel::Kernel;

/// Why [`find_member`] has no answer.
#[derive(Debug)]
pub enum MemberError {
    /// The kernel has no such member. `note` says more, where there is more to say.
    Absent {
        note: Option<String>,
    },
    /// The kernel's files do not show whether or where it has the member.
    Unknown {
        why: String,
    },
    /// The path leads to members at different places.
    Ambiguous,
    DamagedBtf(anyhow::Error),
}

/// Returns the member that `query` names. Modules are searched if vmlinux has no such member.
pub fn find_member(kernel: &Kernel, query: &Query) -> Result<Member, MemberError> {
    if let Some(why) = why_replaced(kernel, &query.root) {
        return Err(MemberError::Unknown { why });
    }
    let find_in = |btf| {
        locate(btf, &query.text).map_err(|error| match error.downcast::<AmbiguousPath>() {
            Ok(_) => MemberError::Ambiguous,
            Err(error) => MemberError::DamagedBtf(error),
        })
    };
    let mut found = Vec::from_iter(find_in(kernel.vmlinux().btf)?);
    let modules: Vec<_> = if found.is_empty() {
        kernel.modules_defining(query.root.as_bytes()).collect()
    } else {
        // A vendor's module can have its own layout of a type that vmlinux has too.
        kernel
            .files()
            .out_of_tree
            .iter()
            .filter_map(|name| kernel.module(name))
            .collect()
    };
    for unit in modules {
        found.extend(find_in(unit.btf)?);
    }
    match found.pop() {
        None => Err(why_not_found(kernel, query)),
        Some(member) if found.iter().all(|other| other.offset == member.offset) => Ok(member),
        Some(_) => Err(MemberError::Ambiguous),
    }
}

fn why_not_found(kernel: &Kernel, query: &Query) -> MemberError {
    let kernels = slice::from_ref(kernel);
    if let Some(note) = suggest(kernels, query).note {
        return MemberError::Absent { note: Some(note) };
    }
    let lookup = Lookup {
        index: 0,
        query,
        name: &query.text,
        kind: None,
    };
    let (mut presence, _) = lookup.resolve(kernels, &[search(kernel, slice::from_ref(query))]);
    match presence.pop() {
        Some(Presence::Unknown { why }) => MemberError::Unknown { why },
        _ => MemberError::Absent { note: None },
    }
}
