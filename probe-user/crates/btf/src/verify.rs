//! Whether a module's BTF was made against the vmlinux that it is given.
//!
//! The file does not name its base, and btf-rs accepts any. But its names and type numbers go on
//! from the base's, so over another vmlinux they land inside strings and on the wrong kinds.

use crate::{
    Btf, TypeId,
    raw::{Record, kind},
};

impl Btf {
    pub(super) fn fits_base(&self) -> bool {
        let base = self.base.as_deref();
        base.is_none_or(|base| base.is_big_endian() == self.is_big_endian())
            && (self.section.records()).all(|record| self.record_fits(record))
    }

    fn record_fits(&self, record: Record<'_>) -> bool {
        let mut names = record.name_words().map(|at| record.word(at));
        let mut types = record.type_words().map(|at| record.word(at));
        names.all(|offset| self.starts_string(offset))
            && match record.kind() {
                kind::FUNC => types.all(|id| self.kind_of(id) == Some(kind::FUNC_PROTO)),
                kind::DATASEC | kind::DECL_TAG => true,
                _ => types.all(|id| self.is_data_type(id)),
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
