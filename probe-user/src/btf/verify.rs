//! Whether a module's BTF was made against the vmlinux that it is given.
//!
//! The file does not name its base, and btf-rs accepts any. But its names and type numbers go on
//! from the base's, so over another vmlinux they land inside strings and on the wrong kinds.

use super::{
    Btf, TypeId,
    raw::{Record, kind},
};

impl Btf {
    pub(super) fn fits_base(&self) -> bool {
        self.section
            .records()
            .all(|record| self.record_fits(record))
    }

    fn record_fits(&self, record: Record<'_>) -> bool {
        let items = |stride: usize| (0..record.items()).map(move |item| 3 + item * stride);
        let named = |at| self.starts_string(record.word(at));
        let typed = |at| self.is_data_type(record.word(at));
        named(0)
            && match record.kind() {
                kind::STRUCT | kind::UNION => items(3).all(|at| named(at) && typed(at + 1)),
                kind::FUNC_PROTO => typed(2) && items(2).all(|at| named(at) && typed(at + 1)),
                kind::ENUM => items(2).all(named),
                kind::ENUM64 => items(3).all(named),
                kind::ARRAY => typed(3),
                kind::FUNC => self.kind_of(record.word(2)) == Some(kind::FUNC_PROTO),
                kind::PTR | kind::TYPEDEF | kind::CONST | kind::VOLATILE | kind::VAR => typed(2),
                _ => true,
            }
    }

    fn starts_string(&self, offset: u32) -> bool {
        let (table, at) = self.string_table(offset);
        at < table.len() && (at == 0 || table[at - 1] == 0)
    }

    fn kind_of(&self, id: u32) -> Option<u32> {
        self.raw_record(TypeId(id)).map(|record| record.kind())
    }

    fn is_data_type(&self, id: u32) -> bool {
        let is_object = |found| {
            matches!(
                found,
                kind::FUNC | kind::VAR | kind::DATASEC | kind::DECL_TAG
            )
        };
        id == 0 || self.kind_of(id).is_some_and(|found| !is_object(found))
    }
}
