//! Chooses one kernel type for all of a program's relocations of a local type, as cilium/ebpf does.

use std::collections::BTreeMap;

use anyhow::Result;
use kcompat_btf::{Btf, TypeId};
use kcompat_kernel::Unit;

use super::resolve::{Relocations, Resolution};
use crate::program::{Program, Reference};

impl<'a> Relocations<'a> {
    /// Returns the resolutions for `program` alone, if they may differ from the object's.
    pub fn for_program(&self, program: &Program) -> Option<Self> {
        let object = self.object;
        let local = object.btf.as_ref().filter(|_| !self.rivals.is_empty())?;
        // A relocation counts once for each of its instructions.
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (_, reference) in object.references_of(program) {
            if let Reference::Relocation(index) = reference
                && self.has_rivals(index)
            {
                let root = object.relocations[index].root;
                groups.entry(root).or_default().push(index);
            }
        }
        let mut own = (!groups.is_empty()).then(|| self.clone())?;
        for (root, indices) in groups {
            match self.choose(local, &indices, &self.rivals[&root]) {
                Ok(None) => {}
                Ok(Some(chosen)) => {
                    for (&index, resolution) in indices.iter().zip(chosen) {
                        own.resolutions[index] = resolution;
                    }
                }
                Err(error) => {
                    own.resolutions[indices[0]] = Resolution::Invalid(format!("{error:#}"))
                }
            }
        }
        Some(own)
    }

    /// Whether the choice among several candidates decides the relocation `index`.
    pub fn has_rivals(&self, index: usize) -> bool {
        let relocation = &self.object.relocations[index];
        relocation.kind.needs_candidate() && self.rivals.contains_key(&relocation.root)
    }

    /// Returns the resolutions for the candidate with the most matches; `None` if none has any.
    fn choose(
        &self,
        local: &Btf,
        indices: &[usize],
        candidates: &[(Unit<'a>, TypeId)],
    ) -> Result<Option<Vec<Resolution<'a>>>> {
        let value = |resolution: &Resolution<'_>| match resolution {
            Resolution::Found { result, .. } => Some(result.value),
            _ => None,
        };
        let mut scored = Vec::new();
        for &candidate in candidates {
            let each = indices.iter().map(|&index| {
                Resolution::of(
                    self.object,
                    local,
                    &self.object.relocations[index],
                    candidate,
                )
            });
            let all = each.collect::<Result<Vec<_>>>()?;
            scored.push((all.iter().filter_map(value).count(), all));
        }
        let most = scored.iter().map(|(matches, _)| *matches).max();
        scored.retain(|&(matches, _)| matches > 0 && Some(matches) == most);
        let mut tied = scored.into_iter().map(|(_, all)| all);
        let Some(first) = tied.next() else {
            return Ok(None);
        };
        let mut chosen = first.clone();
        for other in tied {
            for (position, resolution) in other.iter().enumerate() {
                if value(resolution) != value(&first[position]) {
                    chosen[position] = Resolution::Ambiguous;
                }
            }
        }
        Ok(Some(chosen))
    }
}
