//! Giving a kernel its modules, with their shares of its lists.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use kcompat_btf::blob::Blob;

use super::{
    BtfOrigin, Evidence, FileData, KernelFiles, installed,
    part::{Content, Part},
    piece::Piece,
};

/// The modules among `pieces` by name, each from the file that `modprobe` would load.
pub fn choose<'a>(pieces: impl Iterator<Item = Piece<'a>>) -> BTreeMap<&'a str, &'a Part> {
    let ranked = |piece: Piece<'a>| match &piece.part.content {
        Content::Module { name, .. } => {
            let rank = (
                installed::rank(&piece.full_path()),
                !piece.part.own_bytes().is_empty(),
            );
            Some((rank, (name.as_str(), piece.part)))
        }
        _ => None,
    };
    let mut modules: Vec<_> = pieces.filter_map(ranked).collect();
    modules.sort_by_key(|&(rank, _)| rank);
    modules.into_iter().map(|(_, module)| module).collect()
}

/// Adds the types of `modules`, in place of any that have their names.
pub fn add_types(kernel: &mut KernelFiles, modules: &BTreeMap<&str, &Part>) {
    for (&name, part) in modules {
        kernel.modules.remove(name);
        for set in [
            &mut kernel.modules_without_btf,
            &mut kernel.out_of_tree,
            &mut kernel.left_out.modules,
        ] {
            set.remove(name);
        }
        let types = part.own_bytes();
        // A module's types refer to its vmlinux's.
        if types.is_empty() || kernel.btf_origin == BtfOrigin::Missing {
            kernel.modules_without_btf.insert(name.to_owned());
        } else {
            kernel
                .modules
                .insert(name.to_owned(), FileData::Ready(types));
        }
        if matches!(
            part.content,
            Content::Module {
                out_of_tree: true,
                ..
            }
        ) {
            kernel.out_of_tree.insert(name.to_owned());
        }
    }
}

/// Adds each list that was recovered from `image`, with the modules' shares, unless the kernel
/// has that list from a running system.
pub fn add_recovered(kernel: &mut KernelFiles, image: &Part, modules: &BTreeMap<&str, &Part>) {
    for evidence in Evidence::ALL {
        if let Some(own) = image.recovered(evidence) {
            add_list(kernel, evidence, own, modules);
        }
    }
}

/// Adds the vmlinux's `own` list, followed by the modules' shares, unless the kernel has one.
pub fn add_list(
    kernel: &mut KernelFiles,
    evidence: Evidence,
    own: Blob,
    modules: &BTreeMap<&str, &Part>,
) {
    let shares = modules.values().filter_map(|part| part.recovered(evidence));
    let joined = || FileData::Joined([own].into_iter().chain(shares).collect());
    kernel.evidence.entry(evidence).or_insert_with(joined);
}

/// Notes which of the modules in `loaded`, a `/proc/modules`, are out of tree or lack BTF.
pub fn add_loaded(kernel: &mut KernelFiles, loaded: &str) {
    for line in loaded.lines() {
        let Some(name) = line.split_whitespace().next() else {
            continue;
        };
        // A module's taints come last, as in `(OE)`.
        if line
            .rsplit_once(" (")
            .is_some_and(|(_, taints)| taints.contains('O'))
        {
            kernel.out_of_tree.insert(name.to_owned());
        }
        if !kernel.modules.contains_key(name) {
            kernel.modules_without_btf.insert(name.to_owned());
        }
    }
}

/// Lays `modules` over a kernel that is complete without them.
pub fn overlay(kernel: &mut KernelFiles, modules: &BTreeMap<&str, &Part>) -> Result<()> {
    let is_there = |name: &&str| {
        kernel.modules.contains_key(*name)
            || kernel.modules_without_btf.contains(*name)
            || kernel.left_out.modules.contains(*name)
    };
    // These lists do not say which events a replaced module brought.
    if modules.keys().any(is_there) {
        kernel.evidence.remove(&Evidence::AvailableEvents);
        kernel.evidence.remove(&Evidence::EventClasses);
        kernel.evidence.remove(&Evidence::EventFormats);
    }
    add_types(kernel, modules);
    let replaced: HashSet<_> = modules.keys().map(|name| format!("[{name}]")).collect();
    for (&evidence, data) in &mut kernel.evidence {
        if evidence == Evidence::Config {
            continue;
        }
        let old = data.load()?;
        let is_kept = |line: &&[u8]| {
            let last = line.trim_ascii_end().rsplit(u8::is_ascii_whitespace).next();
            !last.is_some_and(|word| replaced.contains(&*String::from_utf8_lossy(word)))
        };
        let lines = old.split(|&byte| byte == b'\n').filter(is_kept);
        let mut text: Vec<u8> = lines
            .flat_map(|line| line.iter().chain(b"\n"))
            .copied()
            .collect();
        for share in modules.values().filter_map(|part| part.recovered(evidence)) {
            text.extend(share.iter());
        }
        *data = FileData::Ready(text.into());
    }
    Ok(())
}
