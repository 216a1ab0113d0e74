//! Rebases the BTF of a module that was not built against the vmlinux's own BTF.
//!
//! From Linux 6.11 an out-of-tree module's BTF extends a distilled base, `.BTF.base`, which has just
//! the name, kind and size of each vmlinux type that the module needs. The kernel finds those in its
//! own types when it loads the module. See "BTF.base" in its `Documentation/bpf/btf.rst`.

use std::collections::{HashMap, HashSet};

use anyhow::{Context as _, Result, bail, ensure};

use crate::{
    Btf, Header, MAX_DEPTH, TypeId,
    record::{Record, kind},
    write::Writer,
};

/// Concatenates a module's `.BTF` and `.BTF.base` into the form that [`Btf::open_module`] reads.
pub fn with_distilled_base(btf: &[u8], base: &[u8]) -> Result<Vec<u8>> {
    Header::parse(base).context(".BTF.base")?;
    Ok([&btf[..Header::parse(btf)?.file_len()], base].concat())
}

impl Btf {
    /// Rewrites this module as split BTF on `vmlinux`. Its current base is a distilled one, or none.
    pub(crate) fn rebase(&self, vmlinux: &Self) -> Result<Vec<u8>> {
        let mut new_ids = vec![0];
        if let Some(distilled) = &self.base {
            new_ids.extend(distilled.find_in(vmlinux, &self.embedded())?);
        }
        let first = vmlinux.end_id();
        new_ids.extend((first..).take(self.section.len()));

        let mut writer = Writer::new(self.is_big_endian(), vmlinux.section.strings.len());
        for record in self.section.records() {
            writer.copy(self, record, |id| new_ids.get(id.0 as usize).copied())?;
        }
        Ok(writer.finish())
    }

    /// Returns the types that this file's structs and unions hold by value.
    fn embedded(&self) -> HashSet<TypeId> {
        let innermost = |member: TypeId| {
            let element = |&id: &TypeId| {
                let array = self.record(id)?;
                let element = (array.kind() == kind::ARRAY).then(|| array.array_element())?;
                self.resolve(element).ok()
            };
            let layers = std::iter::successors(self.resolve(member).ok(), element);
            layers.take(MAX_DEPTH).last()
        };
        (self
            .section
            .records()
            .filter(|record| record.is_composite()))
        .flat_map(Record::type_ids)
        .filter_map(innermost)
        .collect()
    }

    /// Returns the id in `vmlinux` of each type of this distilled base.
    fn find_in(&self, vmlinux: &Self, embedded: &HashSet<TypeId>) -> Result<Vec<u32>> {
        let name = |record: Record<'_>| self.raw_name(record).unwrap_or_default();
        let mut by_name: HashMap<_, Vec<_>> = (self.section.records())
            .map(|record| (name(record), Vec::new()))
            .collect();
        for (record, id) in vmlinux.section.records().zip(1..) {
            if record.name_offset() != 0
                && let Some(name) = vmlinux.raw_name(record)
                && let Some(list) = by_name.get_mut(name)
            {
                list.push((record, id));
            }
        }

        let find = |(id, wanted): (TypeId, Record<'_>)| {
            let shown = || String::from_utf8_lossy(name(wanted));
            let candidates = (by_name[name(wanted)].iter())
                .filter(|(found, _)| is_candidate(*found, wanted))
                .collect::<Vec<_>>();
            let mut sized = candidates
                .iter()
                .filter(|(found, _)| found.size() == wanted.size());
            // A type that the module only points to may have any size.
            let is_embedded = wanted.is_composite() && embedded.contains(&id);
            match (sized.next(), candidates.first()) {
                (Some((_, id)), _) => {
                    ensure!(
                        !is_embedded || sized.next().is_none(),
                        "it holds a {}, and this vmlinux has several of that name and size",
                        shown()
                    );
                    Ok(*id)
                }
                (None, Some((_, id))) if !is_embedded => Ok(*id),
                (None, Some((found, _))) => bail!(
                    "its BTF was built against another vmlinux: it holds a {} of {} bytes, which has {} here",
                    shown(),
                    wanted.size(),
                    found.size()
                ),
                (None, None) => bail!(
                    "its BTF was built against another vmlinux: it needs the type {}, which this one lacks",
                    shown()
                ),
            }
        };
        self.records().map(find).collect()
    }
}

/// Whether a vmlinux's type can be the one that a distilled base describes.
fn is_candidate(found: Record<'_>, wanted: Record<'_>) -> bool {
    let is_same_size = found.size() == wanted.size();
    match (wanted.kind(), found.kind()) {
        (kind::INT, kind::INT) => is_same_size && found.int_encoding() == wanted.int_encoding(),
        (kind::FLOAT, kind::FLOAT) | (kind::ENUM, kind::ENUM | kind::ENUM64) => is_same_size,
        (kind::STRUCT, kind::STRUCT) | (kind::UNION, kind::UNION) => true,
        // The flag of a forward declaration marks a union.
        (kind::FWD, kind::FWD) => found.kind_flag() == wanted.kind_flag(),
        (kind::FWD, kind::STRUCT) => !wanted.kind_flag(),
        (kind::FWD, kind::UNION) => wanted.kind_flag(),
        _ => false,
    }
}
