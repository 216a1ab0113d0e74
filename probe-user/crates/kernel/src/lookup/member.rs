//! The one place of a member in a kernel, for a loader that will read memory there.

use std::slice;

use anyhow::{Result, anyhow, bail, ensure};
use kcompat_btf::layout::{Member, locate};

use super::{Presence, Query, presence::why_replaced};
use crate::Kernel;

/// The member at `path`. Modules are searched if vmlinux has none.
pub fn find_member(kernel: &Kernel, path: &str) -> Result<Member> {
    let query = Query::parse(path)?;
    let path = &query.text;
    if let Some(why) = why_replaced(kernel, &query.root) {
        bail!("{path} is unknown on {}: {why}", kernel.label());
    }
    let mut found = Vec::from_iter(locate(kernel.vmlinux().btf, path)?);
    // A vendor's module can have its own layout of a type that vmlinux has too.
    let modules = if found.is_empty() {
        kernel.units()
    } else {
        let names = kernel.files().out_of_tree.iter();
        names.filter_map(|name| kernel.module(name)).collect()
    };
    for unit in modules {
        found.extend(locate(unit.btf, path)?);
    }
    let member = found.pop().ok_or_else(|| not_found(kernel, &query))?;
    ensure!(
        found.iter().all(|other| other.offset == member.offset),
        "{path} is ambiguous: modules have it at different offsets"
    );
    Ok(member)
}

fn not_found(kernel: &Kernel, query: &Query) -> anyhow::Error {
    let (label, path) = (kernel.label(), &query.text);
    let kernels = slice::from_ref(kernel);
    if let Some(note) = super::suggest::suggest(kernels, query).note {
        return anyhow!("{label} has no {path}: {note}");
    }
    let lookup = super::presence::Lookup {
        index: 0,
        query,
        name: path,
        kind: None,
    };
    let searched = [super::search::search(kernel, slice::from_ref(query))];
    match &lookup.resolve(kernels, &searched).0[..] {
        [Presence::Unknown { why }] => anyhow!("{path} is unknown on {label}: {why}"),
        _ => anyhow!("{label} has no {path}"),
    }
}
