//! Narrows a name down to the few records that may define it, or a CO-RE flavour of it.

use crate::{
    Btf, TypeId,
    index::{Table, TableBuilder},
    record::kind,
};

impl Btf {
    /// Adds the name of each of this file's types and enumerators to `table`. `position` maps the
    /// index of the record to the position that is stored.
    pub fn add_names(&self, table: &mut TableBuilder, position: impl Fn(u32) -> u32) {
        let strings = self.strings();
        for (record, index) in self.section.records().zip(0..) {
            let mut add = |offset| {
                if let Some(name) = strings.get(offset) {
                    table.add(name_key(name), position(index));
                }
            };
            if record.name_offset() != 0 {
                add(record.name_offset());
            }
            if matches!(record.kind(), kind::ENUM | kind::ENUM64) {
                record.name_offsets().skip(1).for_each(add);
            }
        }
    }

    pub(crate) fn name_table(&self) -> Vec<u8> {
        let mut table = TableBuilder::with_capacity(self.section.len());
        self.add_names(&mut table, |index| index);
        table.finish()
    }

    /// Returns the types that may be called `name` or a flavour of it, or have such an enumerator.
    pub(crate) fn name_candidates(&self, name: &[u8]) -> impl Iterator<Item = TypeId> + use<'_> {
        let table = self.names.get_or_init(|| Table::new(self.name_table()));
        let first = self.first_id();
        (table.candidates(name_key(name))).map(move |index| TypeId(first + index))
    }
}

/// Returns the key under which [`Btf::add_names`] files `name`: the part before its first `___`,
/// which all its flavours share. Leading underscores belong to the name.
pub fn name_key(name: &[u8]) -> &[u8] {
    let is_separator = |four: &[u8]| four[0] != b'_' && four[1..] == *b"___";
    // Hardly any name has a separator. Of its three bytes, one is at a multiple of three.
    let mut thirds = (0..name.len()).step_by(3);
    let is_run = |at: usize| {
        name[at] == b'_' && (name.get(at + 1) == Some(&b'_') || name[at.saturating_sub(1)] == b'_')
    };
    if !thirds.any(is_run) {
        return name;
    }
    let end = name.windows(4).position(is_separator);
    end.map_or(name, |at| &name[..=at])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::essential_name;

    #[test]
    fn a_name_and_its_flavours_have_one_key() {
        for name in ["a", "a___v2", "a___b___c", "___a___b", "a____b___c", "a__"] {
            let essential = essential_name(name);
            assert_eq!(name_key(name.as_bytes()), name_key(essential.as_bytes()));
        }
        assert_ne!(name_key(b"____bpf_one"), name_key(b"____bpf_two"));
    }
}
