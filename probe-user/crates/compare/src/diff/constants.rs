//! Compares the enumerators of anonymous enums, which is how the kernel declares most constants.

use foldhash::HashMap;
use kcompat_btf::{Type, layout::EnumValue};
use kcompat_kernel::{
    Coverage, Kernel,
    lookup::{Query, why_replaced},
};

use super::result::{Diff, Entry, EntryKind};
use crate::{
    missing::{Missing, lacks_module_btf},
    type_diff::{ChangeKind, NEW, OLD, opposite},
};

/// One value of an enumerator. Different source files can give one name different values.
#[derive(Clone, Copy)]
struct Constant<'k> {
    module: Option<&'k str>,
    value: EnumValue,
    /// Named enums are listed too, so that an enum which gains or loses its name is no change.
    is_anonymous: bool,
}

/// Returns the distinct values of each name, vmlinux's first.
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
                match known.iter_mut().find(|known| known.value.is_same(value)) {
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

/// Returns the changed constants, and the text of each query that matches a constant.
pub fn compare<'a>(kernels: &[Kernel; 2], queries: &'a [Query]) -> (Diff, Vec<&'a str>) {
    let (old, new) = rayon::join(
        || list(&kernels[OLD], queries),
        || list(&kernels[NEW], queries),
    );
    let names = || (old.keys()).chain(new.keys().filter(|name| !old.contains_key(*name)));
    let mut diff = Diff::default();
    for &name in names() {
        let sides = [&old, &new].map(|side| side.get(name).map_or(&[][..], Vec::as_slice));
        let is_asked = queries.iter().any(|query| query.text == name);
        compare_values(kernels, name, sides, is_asked, &mut diff);
    }
    diff.entries
        .sort_by(|left, right| left.name.cmp(&right.name));
    diff.unknown
        .sort_by(|left, right| left.name.cmp(&right.name));
    let matched = (queries.iter())
        .filter(|query| names().any(|name| query.matches_constant(name)))
        .map(|query| query.text.as_str());
    (diff, matched.collect())
}

/// Adds the changes to the values of `name` to `diff`. The values of named enums are reported only
/// if `is_asked`, that is, if a query is exactly `name`.
fn compare_values(
    kernels: &[Kernel; 2],
    name: &str,
    sides: [&[Constant<'_>]; 2],
    is_asked: bool,
    diff: &mut Diff,
) {
    let is_reported = |constant: &Constant<'_>| is_asked || constant.is_anonymous;
    let replaced = (kernels.iter()).find_map(|kernel| Some((kernel, why_replaced(kernel, name)?)));
    if let Some((kernel, why)) = replaced {
        if sides.into_iter().flatten().any(is_reported) {
            diff.add_unknown(name, EntryKind::Constant, kernel, Missing::Other(&why));
        }
        return;
    }
    let [removed, mut added] = [OLD, NEW].map(|side| -> Vec<_> {
        let others = sides[opposite(side)];
        (sides[side].iter())
            .filter(|own| !others.iter().any(|other| own.value.is_same(other.value)))
            .collect()
    });
    let entry = |module, change| Entry::whole(name, EntryKind::Constant, module, change);
    let is_only_pair = sides.iter().all(|side| side.len() == 1);
    // Each value without a counterpart, with the kernel that lacks it.
    let mut unmatched = Vec::new();
    for old in removed {
        let counterpart = (added.iter()).position(|new| is_only_pair || new.module == old.module);
        match counterpart.map(|index| added.remove(index)) {
            Some(new) if is_reported(old) || is_reported(new) => {
                let (from, to) = (old.value.number, new.value.number);
                diff.entries
                    .push(entry(new.module, ChangeKind::Renumbered { from, to }));
            }
            Some(_) => {}
            None => unmatched.push((old, &kernels[NEW], ChangeKind::Removed)),
        }
    }
    unmatched.extend(
        added
            .into_iter()
            .map(|new| (new, &kernels[OLD], ChangeKind::ADDED)),
    );
    unmatched.retain(|(constant, ..)| is_reported(constant));

    let mut unknown = None;
    for (constant, kernel, change) in unmatched {
        match constant
            .module
            .filter(|module| lacks_module_btf(kernel, module))
        {
            Some(module) => unknown = unknown.or(Some((kernel, Missing::ModuleBtf(module)))),
            // A fixture keeps no record of the constants that it left out.
            None if kernel.coverage() != Coverage::Whole => {
                unknown = unknown.or(Some((kernel, Missing::PartialBtf)))
            }
            None => diff.entries.push(entry(constant.module, change)),
        }
    }
    if let Some((kernel, why)) = unknown {
        diff.add_unknown(name, EntryKind::Constant, kernel, why);
    }
}
