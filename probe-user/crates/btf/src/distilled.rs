//! Modules that were not built against the vmlinux's own BTF.
//!
//! From Linux 6.11 an out-of-tree module's BTF lies on a distilled base, `.BTF.base`, which has just
//! the name, kind and size of each vmlinux type that the module needs. The kernel finds those in its
//! own types when it loads the module. See "BTF.base" in its `Documentation/bpf/btf.rst`.

use std::collections::{HashMap, HashSet};

use anyhow::{Context as _, Result, bail, ensure};

use crate::{
    Btf, Header, MAX_DEPTH, TypeId,
    raw::{Record, kind},
    write::Writer,
};

/// A module's `.BTF` and `.BTF.base` as one run of bytes, which [`Btf::open_module`] reads.
pub fn with_distilled_base(btf: &[u8], base: &[u8]) -> Result<Vec<u8>> {
    Header::parse(base).context(".BTF.base")?;
    Ok([&btf[..Header::parse(btf)?.file_len()], base].concat())
}

impl Btf {
    /// This module's types as a file on top of `vmlinux`. Its base is a distilled one, or none.
    pub(super) fn rebase(&self, vmlinux: &Self) -> Result<Vec<u8>> {
        let mut numbers = vec![0];
        if let Some(distilled) = &self.base {
            numbers.extend(distilled.find_in(vmlinux, &self.embedded())?);
        }
        let first = vmlinux.end_id();
        numbers.extend((first..).take(self.section.len()));

        let mut writer = Writer::new(self.is_big_endian(), vmlinux.section.strings().len());
        for record in self.section.records() {
            writer.copy(self, record, |id| numbers.get(id as usize).copied())?;
        }
        Ok(writer.finish())
    }

    /// The types that this file's structs and unions hold by value.
    fn embedded(&self) -> HashSet<u32> {
        let innermost = |member: u32| {
            let element = |&id: &TypeId| {
                let array = self.raw_record(id)?;
                let element = (array.kind() == kind::ARRAY).then(|| TypeId(array.word(3)))?;
                self.resolve(element).ok()
            };
            let layers = std::iter::successors(self.resolve(TypeId(member)).ok(), element);
            layers.take(MAX_DEPTH).last().map(|id| id.0)
        };
        (self.section.records().filter(Record::is_composite))
            .flat_map(|record| record.type_words().map(move |at| record.word(at)))
            .filter_map(innermost)
            .collect()
    }

    /// The number in `vmlinux` of each type of this distilled base.
    fn find_in(&self, vmlinux: &Self, embedded: &HashSet<u32>) -> Result<Vec<u32>> {
        let name = |record: Record<'_>| self.string(record.name_offset()).unwrap_or_default();
        let mut namesakes: HashMap<_, Vec<_>> = (self.section.records())
            .map(|record| (name(record), Vec::new()))
            .collect();
        for (record, id) in vmlinux.section.records().zip(1..) {
            if record.name_offset() != 0
                && let Some(name) = vmlinux.string(record.name_offset())
                && let Some(list) = namesakes.get_mut(name)
            {
                list.push((record, id));
            }
        }

        let find = |(wanted, id): (Record<'_>, u32)| {
            let shown = || String::from_utf8_lossy(name(wanted));
            let alike = (namesakes[name(wanted)].iter())
                .filter(|(found, _)| can_stand_for(*found, wanted))
                .collect::<Vec<_>>();
            let mut sized = alike
                .iter()
                .filter(|(found, _)| found.word(2) == wanted.word(2));
            // What the module only points to may have any size.
            let is_held = wanted.is_composite() && embedded.contains(&id);
            match (sized.next(), alike.first()) {
                (Some((_, id)), _) => {
                    ensure!(
                        !is_held || sized.next().is_none(),
                        "it holds a {}, and this vmlinux has several of that name and size",
                        shown()
                    );
                    Ok(*id)
                }
                (None, Some((_, id))) if !is_held => Ok(*id),
                (None, Some((found, _))) => bail!(
                    "its BTF was built against another vmlinux: it holds a {} of {} bytes, which has {} here",
                    shown(),
                    wanted.word(2),
                    found.word(2)
                ),
                (None, None) => bail!(
                    "its BTF was built against another vmlinux: it needs the type {}, which this one lacks",
                    shown()
                ),
            }
        };
        self.section.records().zip(1..).map(find).collect()
    }
}

/// Whether a vmlinux's type is of the sort that a distilled base asks for.
fn can_stand_for(found: Record<'_>, wanted: Record<'_>) -> bool {
    let is_same_size = found.word(2) == wanted.word(2);
    match (wanted.kind(), found.kind()) {
        (kind::INT, kind::INT) => is_same_size && found.word(3) >> 24 == wanted.word(3) >> 24,
        (kind::FLOAT, kind::FLOAT) | (kind::ENUM, kind::ENUM | kind::ENUM64) => is_same_size,
        (kind::STRUCT, kind::STRUCT) | (kind::UNION, kind::UNION) => true,
        // A declaration's flag says that it is of a union.
        (kind::FWD, kind::FWD) => found.flag() == wanted.flag(),
        (kind::FWD, kind::STRUCT) => !wanted.flag(),
        (kind::FWD, kind::UNION) => wanted.flag(),
        _ => false,
    }
}
