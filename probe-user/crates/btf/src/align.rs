//! Gives a BTF file the numbering of another build's, reversibly.
//!
//! Two builds of one series have nearly the same types, but each numbers its types and strings in
//! its own order, so hardly a record is the same in both. Once it is aligned, a file has the
//! reference's number wherever the reference has that type or string, and so differs little from it.
//! The matching decides only how little: any matching can be undone.
//!
//! An aligned file is the file with those numbers, followed by a word for each record: the
//! difference between its aligned id and that of the record before. This is part of a stored format.

use std::{
    hash::{BuildHasher as _, Hash as _, Hasher as _},
    sync::Arc,
};

use anyhow::{Context as _, Result, ensure};
use foldhash::{HashMap, quality::FixedState};

use crate::{Btf, MAX_DEPTH, TypeId, blob::Blob, raw::Section, record::kind, write::encoder};

/// This is added to an id or an offset that the reference has no counterpart of.
const UNMATCHED: u32 = 1 << 30;

type Numbers = HashMap<u32, u32>;

/// How the numbers of one file map to their aligned ones, or back. A module's builds on its vmlinux's.
pub struct Alignment {
    own: Arc<Btf>,
    reference: Arc<Btf>,
    types: Numbers,
    strings: Numbers,
}

impl Alignment {
    /// Returns `file` aligned with `reference`. If they are modules, `vmlinux` is the alignment
    /// that this returned for their kernels.
    pub fn align(file: Blob, reference: Blob, vmlinux: Option<&Self>) -> Result<(Vec<u8>, Self)> {
        let mut new = Self::open(file, reference, vmlinux)?;
        new.strings = new.matching_strings().collect();
        new.types = new.matching_types(vmlinux);
        let align = |known: Option<u32>, number: u32| known.unwrap_or(number | UNMATCHED);
        let mut aligned = new.renumbered(vmlinux, align);
        let mut previous = 0;
        for id in new.own.first_id()..new.own.end_id() {
            let id = align(new.types.get(&id).copied(), id);
            aligned.extend(id.wrapping_sub(previous).to_le_bytes());
            previous = id;
        }
        Ok((aligned, new))
    }

    /// The inverse of [`Self::align`].
    pub fn restore(
        aligned: Blob,
        reference: Blob,
        vmlinux: Option<&Self>,
    ) -> Result<(Vec<u8>, Self)> {
        let mut new = Self::open(aligned.clone(), reference, vmlinux)?;
        let len = aligned.len().checked_sub(4 * new.own.section.len());
        let len = len.context("the aligned BTF is cut short")?;
        let mut aligned_id = 0_u32;
        for (step, id) in aligned[len..]
            .as_chunks()
            .0
            .iter()
            .zip(new.own.first_id()..)
        {
            aligned_id = aligned_id.wrapping_add(u32::from_le_bytes(*step));
            new.types.insert(aligned_id, id);
        }
        new.strings = new
            .matching_strings()
            .map(|(own, other)| (other, own))
            .collect();
        let mut file = new.renumbered(vmlinux, |known, number| {
            known.unwrap_or(number & !UNMATCHED)
        });
        file.truncate(len);
        Ok((file, new))
    }

    fn open(own: Blob, reference: Blob, vmlinux: Option<&Self>) -> Result<Self> {
        let open = |bytes: Blob, base: Option<&Arc<Btf>>| {
            ensure!(bytes.len() < UNMATCHED as usize / 2, "the BTF is too large");
            Ok(Arc::new(Btf::new(Section::scan(bytes)?.0, base.cloned())))
        };
        Ok(Self {
            own: open(own, vmlinux.map(|vmlinux| &vmlinux.own))?,
            reference: open(reference, vmlinux.map(|vmlinux| &vmlinux.reference))?,
            types: Numbers::default(),
            strings: Numbers::default(),
        })
    }

    /// Returns the file with each id and string offset replaced by `map`, which gets the number's
    /// counterpart, if it has one, and the number.
    fn renumbered(&self, vmlinux: Option<&Self>, map: impl Fn(Option<u32>, u32) -> u32) -> Vec<u8> {
        let (mut file, encode) = (self.own.bytes().to_vec(), encoder(self.own.is_big_endian()));
        let starts = self.own.section.bounds.as_chunks().0.iter();
        for (record, &start) in self.own.section.records().zip(starts) {
            let (words, _) = file[u32::from_le_bytes(start) as usize..].as_chunks_mut();
            let mut replace = |at: usize, numbers: fn(&Self) -> &Numbers| {
                let number = record.word(at);
                if number != 0 {
                    let mut levels = vmlinux.into_iter().chain([self]);
                    let known = levels.find_map(|level| numbers(level).get(&number).copied());
                    words[at] = encode(map(known, number));
                }
            };
            (record.name_words()).for_each(|at| replace(at, |level| &level.strings));
            (record.type_words()).for_each(|at| replace(at, |level| &level.types));
        }
        file
    }

    /// Returns the offsets of each string in this file and in the reference.
    fn matching_strings(&self) -> impl Iterator<Item = (u32, u32)> {
        let mut unclaimed: HashMap<_, _> = strings(&self.reference).collect();
        strings(&self.own).filter_map(move |(text, offset)| Some((offset, unclaimed.remove(text)?)))
    }

    /// Pairs the types that have the same key, in their order.
    fn matching_types(&self, vmlinux: Option<&Self>) -> Numbers {
        let mut unclaimed = HashMap::<_, Vec<_>>::default();
        let mut keys = Keys::new(&self.reference, None);
        for id in (self.reference.first_id()..self.reference.end_id()).rev() {
            unclaimed.entry(keys.of(id, 0)).or_default().push(id);
        }
        let mut keys = Keys::new(&self.own, vmlinux.map(|vmlinux| &vmlinux.types));
        (self.own.first_id()..self.own.end_id())
            .filter_map(|id| Some((id, unclaimed.get_mut(&keys.of(id, 0))?.pop()?)))
            .collect()
    }
}

/// Returns each of a file's own strings but the empty one, with its offset.
fn strings(btf: &Btf) -> impl Iterator<Item = (&[u8], u32)> {
    let mut next = btf.strings().base.map_or(0, Blob::len);
    let all = btf
        .section
        .strings
        .split(|&byte| byte == 0)
        .map(move |text| {
            next += text.len() + 1;
            (text, (next - text.len() - 1) as u32)
        });
    all.filter(|&(text, offset)| !text.is_empty() && offset != 0)
}

/// Hashes a named type by its kind and name, and any other by what it is made of.
struct Keys<'a> {
    btf: &'a Btf,
    /// The aligned ids of the base's types, unless those are their own.
    base: Option<&'a Numbers>,
    known: Vec<Option<u64>>,
}

impl<'a> Keys<'a> {
    fn new(btf: &'a Btf, base: Option<&'a Numbers>) -> Self {
        let known = vec![None; btf.section.len()];
        Self { btf, base, known }
    }

    fn of(&mut self, id: u32, depth: usize) -> u64 {
        let Some(index) = id.checked_sub(self.btf.first_id()) else {
            let aligned = self.base.and_then(|base| base.get(&id));
            return aligned.copied().unwrap_or(id).into();
        };
        let (btf, index) = (self.btf, index as usize);
        let Some(record) = btf.record(TypeId(id)).filter(|_| depth < MAX_DEPTH) else {
            return 0;
        };
        if let Some(key) = self.known[index] {
            return key;
        }
        // A type that contains itself meets this.
        self.known[index] = Some(0);
        let mut hasher = FixedState::default().build_hasher();
        (record.kind(), btf.raw_name(record)).hash(&mut hasher);
        if record.name_offset() == 0 {
            (record.kind() == kind::ARRAY)
                .then(|| record.array_len())
                .hash(&mut hasher);
            (record.name_offsets()).for_each(|name| btf.strings().get(name).hash(&mut hasher));
            (record.type_ids()).for_each(|ty| self.of(ty.0, depth + 1).hash(&mut hasher));
        }
        *self.known[index].insert(hasher.finish())
    }
}
