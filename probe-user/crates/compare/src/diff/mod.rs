//! The result of `diff`: the changes between two kernels, and their root causes.

mod all;
mod constants;
mod inventory;
mod named;
mod renames;
mod result;
mod root_cause;

use std::mem;

use anyhow::Result;
use foldhash::HashSet;
use kcompat_kernel::{
    Kernel,
    lookup::{ItemKind, Presence, Query},
};

pub use self::result::{Cause, Diff, Entry, EntryKind, Unknown};
use crate::{missing::Missing, type_diff::Limits};

impl Diff {
    /// Compares the names that `queries` match, or every name if there are no queries. `depth` is
    /// the number of named members to descend through.
    pub fn new(kernels: &[Kernel; 2], queries: &[Query], depth: Option<usize>) -> Result<Self> {
        let limits = Limits {
            depth: depth.unwrap_or(usize::MAX),
            is_brief: queries.is_empty(),
        };
        let (types, (constants, matched)) = rayon::join(
            || match queries {
                [] => all::compare(kernels, limits),
                _ => named::compare(kernels, queries, limits),
            },
            || constants::compare(kernels, queries),
        );
        let mut diff = types?;
        (diff.not_found).retain(|item| !matched.contains(&item.name.as_str()));
        diff.append_constants(constants);
        diff.mark_unseen_names(kernels);
        diff.causes = root_cause::trace(&mut diff.entries);
        Ok(diff)
    }

    /// Appends `constants`, except those that are already reported as unknown.
    fn append_constants(&mut self, mut constants: Self) {
        let reported: HashSet<_> = (self.unknown.iter())
            .filter(|unknown| unknown.kind == EntryKind::Item(ItemKind::Constant))
            .map(|unknown| &unknown.name)
            .collect();
        (constants.entries).retain(|entry| !reported.contains(&entry.name));
        (constants.unknown).retain(|unknown| !reported.contains(&unknown.name));
        self.append(constants);
    }

    /// Moves a name from `not_found` to `unknown` if it may be in BTF that is not available.
    fn mark_unseen_names(&mut self, kernels: &[Kernel; 2]) {
        for item in mem::take(&mut self.not_found) {
            let mut sides = kernels.iter().zip(&item.presence);
            let unknown = sides.find_map(|(kernel, presence)| match presence {
                Presence::Unknown { why } => Some((kernel, Missing::Other(why))),
                _ => None,
            });
            match unknown {
                Some((kernel, why)) => self.add_unknown(&item.name, EntryKind::Name, kernel, why),
                None => self.not_found.push(item),
            }
        }
    }
}
