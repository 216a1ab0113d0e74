//! Finding types by their names.

use std::sync::OnceLock;

use crate::{Btf, Kind, NamedType, TypeId, index::Index, locate_string, named};

/// What is worked out for that, as it is needed.
pub(super) struct Tables {
    /// For each type, the [`initials`] of its name.
    initials: OnceLock<Vec<u16>>,
    index: Index,
}

impl Default for Tables {
    fn default() -> Self {
        Self {
            initials: OnceLock::new(),
            index: Index::after(1000),
        }
    }
}

impl Tables {
    pub fn with(initials: Vec<u16>) -> Self {
        Self {
            initials: initials.into(),
            ..Self::default()
        }
    }
}

/// The [`initials`] of the name at `offset` of the base's strings and then the file's own.
#[inline]
pub(super) fn initials_at(tables: [&[u8]; 2], offset: u32) -> u16 {
    let (table, at) = locate_string(tables, offset);
    initials(padded(table.get(at..).unwrap_or_default()))
}

/// A hash of a name's first eight bytes, up to its end or to three underscores.
fn initials(start: [u8; 8]) -> u16 {
    const LOW: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    let zeros = |word: u64| !(((word & LOW) + LOW) | word | LOW);
    let word = u64::from_le_bytes(start);
    let underscores = zeros(word ^ u64::from_le_bytes([b'_'; 8]));
    let ends = zeros(word) | (underscores & underscores >> 8 & underscores >> 16);
    let kept = ((ends & ends.wrapping_neg()) >> 7).wrapping_sub(1);
    ((word & kept).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16
}

fn padded(name: &[u8]) -> [u8; 8] {
    name.first_chunk()
        .copied()
        .unwrap_or_else(|| std::array::from_fn(|at| name.get(at).copied().unwrap_or(0)))
}

/// What every flavour of a name begins with.
fn without_flavours(name: &[u8]) -> &[u8] {
    let mut run = 0;
    let end = name.iter().position(|&byte| {
        run = (run + 1) * usize::from(byte == b'_');
        run == 3
    });
    &name[..end.map_or(name.len(), |last| last - 2)]
}

impl Btf {
    /// This file's definitions of `name` as a `kind`.
    pub fn find<'a>(&'a self, kind: Kind, name: &'a str) -> impl Iterator<Item = TypeId> + 'a {
        self.definitions_named(name)
            .filter(move |found| found.kind == kind)
            .map(|found| found.id)
    }

    /// This file's definitions of `name`, of every kind.
    pub fn definitions_named<'a>(
        &'a self,
        name: &'a str,
    ) -> impl Iterator<Item = NamedType<'a>> + 'a {
        self.kin(name).into_iter().filter_map(move |id| {
            let (offset, kind, id) = named(self.raw_record(id)?, id)?;
            let found = self
                .string(offset)
                .filter(|&found| found == name.as_bytes())?;
            Some(NamedType {
                name: found,
                kind,
                id,
            })
        })
    }

    /// The types that may be called `name` or a flavour of it.
    pub(super) fn kin(&self, name: &str) -> Vec<TypeId> {
        let all = || {
            let records = self
                .section
                .records()
                .zip(self.first_id()..)
                .filter(|(record, _)| record.name_offset() != 0);
            records.filter_map(|(record, id)| {
                Some((without_flavours(self.string(record.name_offset())?), id))
            })
        };
        match self
            .tables
            .index
            .candidates(without_flavours(name.as_bytes()), all)
        {
            Some(found) => found.map(TypeId).collect(),
            None => self.scan_for(name),
        }
    }

    fn scan_for(&self, name: &str) -> Vec<TypeId> {
        let all = self.tables.initials.get_or_init(|| {
            let strings = self.string_tables();
            self.section
                .records()
                .map(|record| initials_at(strings, record.name_offset()))
                .collect()
        });
        let [plain, flavoured] =
            [name, &format!("{name}___")].map(|name| initials(padded(name.as_bytes())));
        let is_wanted = |&one: &u16| (one == plain) | (one == flavoured);
        let mut found = Vec::new();
        for (block, first) in all.chunks(64).zip((self.first_id()..).step_by(64)) {
            // With no early way out, this test is done for many at once.
            if block.iter().fold(false, |any, one| any | is_wanted(one)) {
                found.extend(
                    block
                        .iter()
                        .zip(first..)
                        .filter(|(one, _)| is_wanted(one))
                        .map(|(_, id)| TypeId(id)),
                );
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flavour_has_the_initials_that_are_looked_for_whatever_the_length() {
        let of = |name: &str| initials(padded(name.as_bytes()));
        for len in 1..12 {
            let name = &"_a__cd_fghijk"[..len];
            assert_eq!(of(&format!("{name}\0next")), of(name));
            assert_eq!(of(&format!("{name}___v2\0next")), of(&format!("{name}___")));
        }
        assert_ne!(of("sock"), of("socket"));
    }
}
