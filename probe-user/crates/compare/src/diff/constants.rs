//! The values of enums that have no name, which is how the kernel declares most constants.

use foldhash::HashMap;
use kcompat_btf::{Type, layout::EnumValue};
use kcompat_kernel::{
    Coverage, Kernel,
    lookup::{Query, why_replaced},
};

use super::{Diff, Entry, EntryKind, Unknown, no_btf_for};
use crate::type_diff::{ChangeKind, lacks_module_btf};

#[derive(Default)]
pub struct Constants<'a> {
    pub diff: Diff,
    /// The queries that match a constant.
    answered: Vec<&'a str>,
}

impl Constants<'_> {
    pub fn answers(&self, query: &str) -> bool {
        self.answered.contains(&query)
    }
}

/// One value of a name. Source files can each have their own.
#[derive(Clone, Copy)]
struct Constant<'k> {
    module: Option<&'k str>,
    value: EnumValue,
    /// An enum that gains or loses its name keeps its values.
    is_anonymous: bool,
}

/// The distinct values of each name, vmlinux's first.
fn list<'k>(kernel: &'k Kernel, queries: &[Query]) -> HashMap<&'k str, Vec<Constant<'k>>> {
    let mut all = HashMap::<_, Vec<Constant<'k>>>::default();
    let is_wanted =
        |name: &str| queries.is_empty() || queries.iter().any(|query| query.matches_constant(name));
    for unit in kernel.units() {
        for id in unit.btf.enums() {
            let Ok(Type::Enum { name, values, size }) = unit.btf.get(id) else {
                continue;
            };
            let (is_anonymous, is_signed) = (name.is_empty(), unit.btf.is_signed_enum(id));
            let names = values.iter().map(|&(name, _)| name);
            let each = names.zip(EnumValue::all(&values, size, is_signed));
            for (name, value) in each.filter(|(name, _)| is_wanted(name)) {
                let known = all.entry(name).or_insert_with(|| Vec::with_capacity(1));
                match known.iter_mut().find(|one| one.value.is_same(value)) {
                    Some(same) => same.is_anonymous |= is_anonymous,
                    None => known.push(Constant {
                        module: unit.module,
                        value,
                        is_anonymous,
                    }),
                }
            }
        }
    }
    all
}

pub fn compare<'a>(kernels: &[Kernel; 2], queries: &'a [Query]) -> Constants<'a> {
    let (old, new) = rayon::join(|| list(&kernels[0], queries), || list(&kernels[1], queries));
    let names = || {
        old.keys()
            .chain(new.keys().filter(|name| !old.contains_key(*name)))
    };
    let mut diff = Diff::default();
    for &name in names() {
        let sides = [&old, &new].map(|side| side.get(name).map_or(&[][..], Vec::as_slice));
        let is_asked = queries.iter().any(|query| query.text == name);
        compare_one(kernels, name, sides, is_asked, &mut diff);
    }
    diff.entries.sort_by(|one, other| one.name.cmp(&other.name));
    diff.unknown.sort_by(|one, other| one.name.cmp(&other.name));
    let answered =
        (queries.iter()).filter(|query| names().any(|name| query.matches_constant(name)));
    Constants {
        diff,
        answered: answered.map(|query| query.text.as_str()).collect(),
    }
}

/// Adds what became of each value of `name`. Those of named enums count only if it `is_asked` for.
fn compare_one(
    kernels: &[Kernel; 2],
    name: &str,
    sides: [&[Constant<'_>]; 2],
    is_asked: bool,
    diff: &mut Diff,
) {
    let mut replaced = kernels
        .iter()
        .filter_map(|kernel| Some((kernel, why_replaced(kernel, name)?)));
    if let Some((kernel, why)) = replaced.next() {
        if is_asked || sides.iter().copied().flatten().any(|one| one.is_anonymous) {
            diff.unknown
                .push(Unknown::new(name, EntryKind::Constant, kernel, &why));
        }
        return;
    }
    let [went, mut came] = [0, 1].map(|side| -> Vec<_> {
        let is_kept = |one: &Constant<'_>| {
            sides[1 - side]
                .iter()
                .any(|other| one.value.is_same(other.value))
        };
        sides[side].iter().filter(|one| !is_kept(one)).collect()
    });
    let entry =
        |one: &Constant<'_>, what| Entry::whole(name, EntryKind::Constant, one.module, what);
    let is_only_pair = sides.iter().all(|side| side.len() == 1);
    let mut alone = Vec::new();
    for old in went {
        let is_partner = |new: &&Constant<'_>| is_only_pair || new.module == old.module;
        match came
            .iter()
            .position(is_partner)
            .map(|index| came.remove(index))
        {
            Some(new) if is_asked || old.is_anonymous || new.is_anonymous => {
                let (from, to) = (old.value.number, new.value.number);
                diff.entries
                    .push(entry(new, ChangeKind::Renumbered { from, to }));
            }
            Some(_) => {}
            None => alone.push((old, &kernels[1], ChangeKind::Removed)),
        }
    }
    let added = ChangeKind::Added { instead_of: None };
    alone.extend(
        came.into_iter()
            .map(|new| (new, &kernels[0], added.clone())),
    );
    alone.retain(|(one, ..)| is_asked || one.is_anonymous);
    let mut unknown = None;
    for (one, other, what) in alone {
        // A fixture keeps no record of the constants that it left out.
        let why = match one.module.filter(|module| lacks_module_btf(other, module)) {
            Some(module) => no_btf_for(module),
            None if other.coverage() != Coverage::Whole => {
                "only part of its BTF is at hand".to_owned()
            }
            None => {
                diff.entries.push(entry(one, what));
                continue;
            }
        };
        unknown.get_or_insert_with(|| Unknown::new(name, EntryKind::Constant, other, &why));
    }
    diff.unknown.extend(unknown);
}
