//! Compares everything that two kernels define. Only the types whose digests differ are decoded.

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
    inventory::{self, Listed},
    named, renames,
    result::{Diff, Entry, EntryKind},
};
use crate::{
    missing::Missing,
    type_diff::{ChangeKind, Limits, NEW, OLD, opposite},
};

/// The definitions of one name and kind, in the old and in the new kernel.
type Sides<'a, 'k> = [&'a [Listed<'k>]; 2];

pub fn compare(kernels: &[Kernel; 2], limits: Limits) -> Result<Diff> {
    let (old, new) = rayon::join(
        || inventory::list(&kernels[OLD]),
        || inventory::list(&kernels[NEW]),
    );
    let mut unseen = modules_without_btf(kernels);
    let why_incomplete = (kernels.each_ref()).map(|kernel| kernel.coverage().why_incomplete());
    let (mut changed, mut one_sided) = (Vec::new(), Vec::new());
    for ((name, kind), sides) in merge_by_name(&old, &new) {
        let untrusted = [OLD, NEW].into_iter().find_map(|side| {
            // Trimming leaves an enum whole.
            let is_whole = kind == ItemKind::Named(Kind::Enum) && !sides[side].is_empty();
            let is_type = !matches!(kind, ItemKind::Named(Kind::Function) | ItemKind::Tracepoint);
            let why = match why_incomplete[side] {
                Some(why) if !is_whole => why.to_owned(),
                _ if is_type => lookup::why_replaced(&kernels[side], name)?,
                _ => return None,
            };
            Some((&kernels[side], why))
        });
        match (untrusted, sides) {
            (Some((kernel, why)), _) => {
                unseen.add_unknown(name, EntryKind::Item(kind), kernel, Missing::Other(&why));
            }
            (None, [[], added]) => one_sided.push((NEW, added)),
            (None, [removed, []]) => one_sided.push((OLD, removed)),
            _ if is_unchanged(sides) => {}
            _ => changed.push(sides),
        }
    }
    let (changed, one_sided) = rayon::join(
        || compare_changed(kernels, &changed, limits),
        || compare_one_sided(kernels, &one_sided),
    );
    let mut diff = changed?;
    diff.append(one_sided);
    diff.append(unseen);
    Ok(diff)
}

fn modules_without_btf(kernels: &[Kernel; 2]) -> Diff {
    let mut diff = Diff::default();
    for kernel in kernels {
        for name in kernel.foreign_modules() {
            diff.add_unknown(name, EntryKind::Module, kernel, Missing::ModuleBtf(name));
        }
    }
    diff.unknown.dedup_by(|left, right| left.name == right.name);
    diff
}

/// Merges two sorted inventories.
fn merge_by_name<'a, 'k>(
    old: &'a [Listed<'k>],
    new: &'a [Listed<'k>],
) -> impl Iterator<Item = ((&'k str, ItemKind), Sides<'a, 'k>)> {
    let mut rest = [old, new];
    std::iter::from_fn(move || {
        let next_keys = rest.iter().filter_map(|side| Some(side.first()?.order()));
        let key @ (_, name, kind) = next_keys.min()?;
        let sides = rest.each_mut().map(|side| {
            let count = side
                .iter()
                .take_while(|listed| listed.order() == key)
                .count();
            side.split_off(..count).unwrap_or_default()
        });
        Some(((name, kind), sides))
    })
}

/// Whether the digests show that both kernels have the same definitions.
fn is_unchanged(sides: Sides<'_, '_>) -> bool {
    if let [[old], [new]] = sides {
        return old.digest.is_some() && old.digest == new.digest;
    }
    let [old, new] = sides.map(|side| {
        let digests = side.iter().map(|listed| listed.digest);
        digests.collect::<Option<BTreeSet<_>>>()
    });
    old.is_some() && old == new
}

fn compare_changed(kernels: &[Kernel; 2], names: &[Sides<'_, '_>], limits: Limits) -> Result<Diff> {
    let decode_side = |side: usize| -> Result<Vec<_>> {
        let mut builders = HashMap::default();
        (names.iter())
            .map(|sides| decode(&kernels[side], sides[side], &mut builders))
            .collect()
    };
    let (old, new) = rayon::join(|| decode_side(OLD), || decode_side(NEW));
    let parts: Vec<_> = (names.par_iter().zip(old?).zip(new?))
        .map(|((sides, old), new)| {
            named::compare_definitions(kernels, sides[OLD][0].key(), [&old, &new], limits)
        })
        .collect();
    let mut diff = Diff::default();
    for part in parts {
        diff.append(part);
    }
    Ok(diff)
}

/// Decodes the distinct definitions of one name. `builders` has one builder for each module.
fn decode<'k>(
    kernel: &Kernel,
    all: &[Listed<'k>],
    builders: &mut HashMap<Option<&'k str>, ShapeBuilder<'k>>,
) -> Result<Vec<Definition>> {
    let mut build = |&Listed {
                         name,
                         kind,
                         unit,
                         id,
                         ..
                     }: &Listed<'k>| {
        let member = match kind {
            ItemKind::Tracepoint => lookup::tracepoint_arguments(unit, name, id),
            _ => builders
                .entry(unit.module)
                .or_insert_with(|| ShapeBuilder::new(unit.btf))
                .definition(name, id),
        };
        member.with_context(|| format!("{}: {name}", kernel.files().source))
    };
    if let [only] = all {
        return Ok(vec![Definition::of(only.unit, build(only)?)]);
    }
    let (mut distinct, mut by_digest) = (Vec::<Definition>::new(), HashMap::default());
    for listed in all {
        let index = match listed.digest.and_then(|digest| by_digest.get(&digest)) {
            Some(&index) => index,
            None => {
                let member = build(listed)?;
                let is_same = |other: &Definition| other.member.shape.digest == member.shape.digest;
                distinct.iter().position(is_same).unwrap_or_else(|| {
                    distinct.push(Definition::of(listed.unit, member));
                    distinct.len() - 1
                })
            }
        };
        by_digest.extend(listed.digest.map(|digest| (digest, index)));
        // vmlinux's definitions come first, and a module that repeats one of them is not listed.
        let modules = &mut distinct[index].modules;
        if let Some((module, last)) = listed.unit.module.zip(modules.last())
            && module != last
        {
            modules.push(module.to_owned());
        }
    }
    Ok(distinct)
}

/// Reports each name that only one side has as added, removed, renamed or unknown. `names` holds
/// that side and its definitions, of which there is at least one.
fn compare_one_sided(kernels: &[Kernel; 2], names: &[(usize, &[Listed<'_>])]) -> Diff {
    let (mut diff, mut certain) = (Diff::default(), Vec::new());
    for &(side, all) in names {
        let (first, other) = (&all[0], &kernels[opposite(side)]);
        match why_unseen(other, all) {
            Some(why) => diff.add_unknown(first.name, EntryKind::Item(first.kind), other, why),
            None => certain.push((side, first)),
        }
    }
    let renames = renames::find(&certain);
    let new_names: BTreeSet<_> = renames.iter().map(|(&(_, kind), &to)| (to, kind)).collect();
    for (side, listed) in certain {
        let change = match (side, renames.get(&listed.key())) {
            (OLD, Some(&to)) => ChangeKind::Renamed { to: to.to_owned() },
            (OLD, None) => ChangeKind::Removed,
            _ if new_names.contains(&listed.key()) => continue,
            _ => ChangeKind::ADDED,
        };
        let kind = EntryKind::Item(listed.kind);
        (diff.entries).push(Entry::whole(listed.name, kind, listed.unit.module, change));
    }
    diff
}

/// Returns why `kernel` may have a name that its BTF lacks. `all` are the other kernel's definitions.
fn why_unseen<'k>(kernel: &Kernel, all: &[Listed<'k>]) -> Option<Missing<'k>> {
    let (name, kind) = all.first()?.key();
    let type_name = match kind {
        ItemKind::Tracepoint => &format!("{CALLBACK}{name}"),
        _ => name,
    };
    if kernel.files().left_out.names.may_contain(type_name) {
        return Some(Missing::LeftOutOfFixture);
    }
    let mut modules = all.iter().filter_map(|listed| listed.unit.module);
    if let Some(module) = modules.find(|module| kernel.may_hide_module(module)) {
        return Some(Missing::ModuleBtf(module));
    }
    let is_listed = match kind {
        ItemKind::Named(Kind::Function) => {
            let symbols = kernel.symbols()?;
            symbols
                .named(name)
                .chain(symbols.clones_of(name))
                .next()
                .is_some()
        }
        ItemKind::Tracepoint => kernel.events()?.groups_of(name).next().is_some(),
        _ => false,
    };
    is_listed.then_some(Missing::NotInBtf)
}
