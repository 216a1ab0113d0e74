//! The values of enums that have no name, which is how the kernel declares most constants.

use foldhash::HashMap;

use super::{Entry, EntryKind, is_unseen};
use crate::{
    btf::Type,
    kernel::Kernel,
    layout::{self, Query, What},
};

#[derive(Default)]
pub struct Constants<'a> {
    pub entries: Vec<Entry>,
    /// The queries that match a constant.
    answered: Vec<&'a str>,
}

impl Constants<'_> {
    pub fn answers(&self, query: &str) -> bool {
        self.answered.contains(&query)
    }
}

#[derive(Clone, Copy)]
struct Constant<'k> {
    module: Option<&'k str>,
    /// `None` if several of that name disagree.
    value: Option<i128>,
    /// An enum that gains or loses its name keeps its values.
    is_anonymous: bool,
    is_clipped: bool,
}

fn list<'k>(kernel: &'k Kernel, queries: &[Query]) -> HashMap<&'k str, Constant<'k>> {
    let mut all = HashMap::<_, Constant<'k>>::default();
    for unit in kernel.units() {
        for id in unit.btf.enums() {
            let Ok(Type::Enum {
                name: owner,
                values,
                size,
            }) = unit.btf.get(id)
            else {
                continue;
            };
            let is_clipped = layout::is_clipped(size, values.iter().map(|value| value.1));
            let is_wanted = |name: &str| {
                queries.is_empty() || queries.iter().any(|query| query.matches_constant(name))
            };
            for (name, value) in values.into_iter().filter(|(name, _)| is_wanted(name)) {
                let known = all.entry(name).or_insert(Constant {
                    module: unit.module,
                    value: Some(value),
                    is_anonymous: owner.is_empty(),
                    is_clipped,
                });
                if known.module.is_some() || unit.module.is_none() {
                    known.value = known
                        .value
                        .filter(|&known| layout::is_same_value(known, value, is_clipped));
                }
            }
        }
    }
    all
}

pub fn compare<'a>(kernels: &[Kernel; 2], queries: &'a [Query]) -> Constants<'a> {
    let (old, new) = rayon::join(|| list(&kernels[0], queries), || list(&kernels[1], queries));
    // A fixture keeps no record of the constants of the modules that it left out.
    let is_absent = |kernel: &Kernel, constant: &Constant<'_>| {
        !kernel.files().left_out.is_excerpt
            && constant
                .module
                .is_none_or(|module| !is_unseen(kernel, module))
    };
    let mut found = Constants::default();
    let names = old
        .keys()
        .chain(new.keys().filter(|name| !old.contains_key(*name)));
    for &name in names {
        let (constant, what) = match (old.get(name), new.get(name)) {
            (Some(old), Some(new)) => match old.value.zip(new.value) {
                Some((from, to))
                    if !layout::is_same_value(from, to, old.is_clipped || new.is_clipped) =>
                {
                    (
                        if old.is_anonymous { old } else { new },
                        What::Renumbered { from, to },
                    )
                }
                _ => continue,
            },
            (Some(old), None) if is_absent(&kernels[1], old) => (old, What::Removed),
            (None, Some(new)) if is_absent(&kernels[0], new) => {
                (new, What::Added { instead_of: None })
            }
            _ => continue,
        };
        if constant.is_anonymous || queries.iter().any(|query| query.text == name) {
            found.entries.push(Entry::whole(
                name,
                EntryKind::Constant,
                constant.module,
                what,
            ));
        }
    }
    found
        .entries
        .sort_unstable_by(|one, other| one.name.cmp(&other.name));
    let answered = queries.iter().filter(|query| {
        old.keys()
            .chain(new.keys())
            .any(|name| query.matches_constant(name))
    });
    found.answered = answered.map(|query| query.text.as_str()).collect();
    found
}
