//! Comparing all that two kernels define.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};
use foldhash::HashMap;
use kcompat_btf::{Kind, layout::ShapeBuilder};
use kcompat_kernel::{
    Kernel,
    lookup::{self, Definition, ItemKind},
    tracepoint::CALLBACK,
};
use rayon::prelude::*;

use super::{
    Diff, Entry, EntryKind, Unknown,
    catalogue::{self, Listed},
    no_btf_for,
};
use crate::type_diff::{ChangeKind, Limits};

/// The definitions of one name and kind, in each kernel.
type Pair<'a, 'k> = [&'a [Listed<'k>]; 2];

pub fn compare(kernels: &[Kernel; 2], limits: Limits) -> Result<Diff> {
    let (old, new) = rayon::join(
        || catalogue::list(&kernels[0]),
        || catalogue::list(&kernels[1]),
    );
    let (mut both, mut lonely, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
    for kernel in kernels {
        let each = kernel.foreign_modules().into_iter();
        unknown.extend(
            each.map(|name| Unknown::new(name, EntryKind::Module, kernel, &no_btf_for(name))),
        );
    }
    unknown.dedup_by(|one, other| one.name == other.name);
    let incomplete = kernels
        .each_ref()
        .map(|kernel| kernel.coverage().why_incomplete());
    for pair in pairs(&old, &new) {
        let Some((name, kind)) = pair.iter().find_map(|side| Some(side.first()?.key())) else {
            continue;
        };
        let untrusted = (0..2).find_map(|side| {
            // Trimming leaves an enum whole.
            let is_whole = kind == ItemKind::Named(Kind::Enum) && !pair[side].is_empty();
            let is_type = !matches!(kind, ItemKind::Named(Kind::Function) | ItemKind::Tracepoint);
            let why = (incomplete[side].filter(|_| !is_whole).map(str::to_owned))
                .or_else(|| is_type.then(|| lookup::why_replaced(&kernels[side], name))?)?;
            Some(Unknown::new(
                name,
                EntryKind::Item(kind),
                &kernels[side],
                &why,
            ))
        });
        if untrusted.is_some() {
            unknown.extend(untrusted);
            continue;
        }
        match pair {
            [[], [first, ..]] => lonely.push((1, first, pair[1])),
            [[first, ..], []] => lonely.push((0, first, pair[0])),
            _ if is_unchanged(pair) => {}
            _ => both.push(pair),
        }
    }
    let (changed, came_or_went) = rayon::join(
        || changed(kernels, &both, limits),
        || came_or_went(kernels, &lonely),
    );
    let mut diff = changed?;
    diff.append(came_or_went);
    diff.unknown.extend(unknown);
    Ok(diff)
}

/// Whether the digests show that both kernels have the same definitions.
fn is_unchanged(pair: Pair<'_, '_>) -> bool {
    if let [[old], [new]] = pair {
        return old.digest.is_some() && old.digest == new.digest;
    }
    let [old, new] = pair.map(|side| {
        let digests = side.iter().map(|one| one.digest);
        digests.collect::<Option<BTreeSet<_>>>()
    });
    old.is_some() && old == new
}

fn pairs<'a, 'k>(
    old: &'a [Listed<'k>],
    new: &'a [Listed<'k>],
) -> impl Iterator<Item = Pair<'a, 'k>> {
    let mut rest = [old, new];
    std::iter::from_fn(move || {
        let key = rest
            .iter()
            .filter_map(|side| Some(side.first()?.key()))
            .min()?;
        Some(rest.each_mut().map(|side| {
            let count = side.iter().take_while(|one| one.key() == key).count();
            side.split_off(..count).unwrap_or_default()
        }))
    })
}

fn changed(kernels: &[Kernel; 2], pairs: &[Pair<'_, '_>], limits: Limits) -> Result<Diff> {
    let build = |side: usize| definitions(&kernels[side], pairs, side);
    let (old, new) = rayon::join(|| build(0), || build(1));
    let all = pairs.par_iter().zip(old?).zip(new?);
    let each = all
        .map(|((pair, old), new)| Diff::between(kernels, pair[0][0].key(), [&old, &new], limits));
    let mut diff = Diff::default();
    for one in each.collect::<Vec<_>>() {
        diff.append(one);
    }
    Ok(diff)
}

/// One side of each pair, decoded, with each distinct definition once.
fn definitions<'k>(
    kernel: &Kernel,
    pairs: &[Pair<'_, 'k>],
    side: usize,
) -> Result<Vec<Vec<Definition>>> {
    let mut builders = HashMap::default();
    let mut build = |one: &Listed<'k>| {
        let member = match one.kind {
            ItemKind::Tracepoint => lookup::tracepoint_arguments(one.unit, one.name, one.id),
            _ => builders
                .entry(one.unit.module)
                .or_insert_with(|| ShapeBuilder::new(one.unit.btf))
                .definition(one.name, one.id),
        };
        member.with_context(|| format!("{}: {}", kernel.files().source, one.name))
    };
    let mut decode = |pair: &Pair<'_, 'k>| {
        let (mut found, mut by_digest) = (Vec::<Definition>::new(), HashMap::default());
        for one in pair[side] {
            let index = match one.digest.and_then(|digest| by_digest.get(&digest)) {
                Some(&index) => index,
                None => {
                    let member = build(one)?;
                    let mut known = found.iter();
                    let same =
                        known.position(|other| other.member.shape.digest == member.shape.digest);
                    same.unwrap_or_else(|| {
                        found.push(Definition::of(one.unit, member));
                        found.len() - 1
                    })
                }
            };
            by_digest.extend(one.digest.map(|digest| (digest, index)));
            // vmlinux's come first, and a module that repeats one of those is not listed.
            let homes = &mut found[index].modules;
            if let Some((module, last)) = one.unit.module.zip(homes.last())
                && module != last
            {
                homes.push(module.to_owned());
            }
        }
        Ok(found)
    };
    pairs.iter().map(&mut decode).collect()
}

/// A name that only one side has: that side, its first definition, and all of them.
type Lonely<'a, 'k> = (usize, &'a Listed<'k>, &'a [Listed<'k>]);

fn came_or_went(kernels: &[Kernel; 2], lonely: &[Lonely<'_, '_>]) -> Diff {
    let (mut diff, mut certain) = (Diff::default(), Vec::new());
    for &(side, first, all) in lonely {
        match doubt(&kernels[1 - side], all) {
            Some(why) => {
                let kind = EntryKind::Item(first.kind);
                diff.unknown
                    .push(Unknown::new(first.name, kind, &kernels[1 - side], &why));
            }
            None => certain.push((side, first)),
        }
    }
    let renamed = renamings(&certain);
    let new_names: BTreeSet<_> = renamed.iter().map(|(&(_, kind), &to)| (to, kind)).collect();
    for (side, one) in certain {
        let what = match (side, renamed.get(&one.key())) {
            (0, Some(&to)) => ChangeKind::Renamed { to: to.to_owned() },
            (0, None) => ChangeKind::Removed,
            _ if new_names.contains(&one.key()) => continue,
            _ => ChangeKind::Added { instead_of: None },
        };
        diff.entries.push(Entry::whole(
            one.name,
            EntryKind::Item(one.kind),
            one.unit.module,
            what,
        ));
    }
    diff
}

/// Why `kernel` may have what the other one defines as `all`.
fn doubt(kernel: &Kernel, all: &[Listed<'_>]) -> Option<String> {
    let (name, kind) = all.first()?.key();
    let type_name = if kind == ItemKind::Tracepoint {
        &format!("{CALLBACK}{name}")
    } else {
        name
    };
    if kernel.files().left_out.names.may_contain(type_name) {
        return Some("the fixture left it out".to_owned());
    }
    let mut homes = all.iter().filter_map(|one| one.unit.module);
    if let Some(module) = homes.find(|module| kernel.may_hide_module(module)) {
        return Some(no_btf_for(module));
    }
    let is_listed = match kind {
        ItemKind::Named(Kind::Function) => kernel.symbols().is_some_and(|list| {
            list.named(name)
                .chain(list.clones_of(name))
                .next()
                .is_some()
        }),
        ItemKind::Tracepoint => kernel
            .events()
            .is_some_and(|list| list.groups_of(name).next().is_some()),
        _ => false,
    };
    is_listed.then(|| "no BTF describes it".to_owned())
}

/// A name that went is one that came, renamed, if only those two have their layout, and their
/// names are the more alike the fewer names that layout has in it.
fn renamings<'k>(lonely: &[(usize, &Listed<'k>)]) -> HashMap<(&'k str, ItemKind), &'k str> {
    let (mut by_layout, mut by_name) = (
        HashMap::<_, [Vec<&Listed<'k>>; 2]>::default(),
        HashMap::<_, [Vec<&Listed<'k>>; 2]>::default(),
    );
    for &(side, one) in lonely.iter().filter(|(_, one)| one.digest.is_some()) {
        by_layout.entry((one.kind, one.digest)).or_default()[side].push(one);
        by_name
            .entry((one.kind, one.digest, one.name.trim_matches('_')))
            .or_default()[side]
            .push(one);
    }
    let pairs = by_layout
        .values()
        .chain(by_name.values())
        .filter_map(|[old, new]| {
            let ([old], [new]) = (&old[..], &new[..]) else {
                return None;
            };
            let is_record = matches!(
                old.kind,
                ItemKind::Named(Kind::Struct | Kind::Union | Kind::Enum)
            );
            let members = if is_record {
                old.unit.btf.member_count(old.id)
            } else {
                0
            };
            let [from, to] = [old.name, new.name].map(|name| name.trim_matches('_'));
            let shares_a_word = || {
                from.split('_')
                    .any(|word| word.len() > 2 && to.split('_').any(|other| other == word))
            };
            let is_renamed = members > 3
                || (members > 1 && shares_a_word())
                || strsim::normalized_levenshtein(from, to) >= 0.7;
            is_renamed.then_some((old.key(), new.name))
        });
    pairs.collect()
}
