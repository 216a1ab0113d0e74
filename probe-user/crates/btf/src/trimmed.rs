//! Recognises the output of `bpftool gen min_core_btf`, which carries no mark.
//!
//! bpftool keeps only the types and members that some relocations name, each at its real size and offset.
//! A pointer whose target is not kept points to `void`. See `btfgen_get_btf` in bpftool's `gen.c`.

use foldhash::HashSet;

use crate::{
    Btf,
    record::{Record, kind},
};

impl Btf {
    /// Whether this vmlinux is a file that `min_core_btf` could have written, and lacks types or members.
    pub fn is_trimmed(&self) -> bool {
        *self.is_trimmed.get_or_init(|| {
            let records = || self.section.records();
            self.could_be_minimised()
                && (records().all(|record| record.kind() != kind::INT)
                    || records().any(|record| self.has_lost_members(record)))
        })
    }

    fn could_be_minimised(&self) -> bool {
        let mut last_string = 0;
        let (mut strings, mut referenced) = (HashSet::default(), HashSet::default());
        for record in self.section.records() {
            // No CO-RE relocation leads to a function or a variable.
            if !record.is_c_type() {
                return false;
            }
            // libbpf adds each string to the new file when it is first needed.
            for offset in record.name_offsets() {
                if offset != 0 && strings.insert(offset) {
                    if offset < last_string {
                        return false;
                    }
                    last_string = offset;
                }
            }
            referenced.extend(record.type_ids());
        }
        // Relocations start from named types. A whole kernel also has the pointers and anonymous
        // enums that only its code uses, even if its BTF is too old to have functions.
        self.records()
            .all(|(id, record)| record.name_offset() != 0 || referenced.contains(&id))
    }

    /// Whether `record` has a gap that no alignment explains.
    fn has_lost_members(&self, record: Record<'_>) -> bool {
        if !record.is_composite() {
            return false;
        }
        // Aligning to `next` skips less than the greatest power of two that divides it.
        let is_unexplained = |end: u64, next: u64| {
            let gap = next.saturating_sub(end);
            gap >= 8 && gap >> next.trailing_zeros() > 0
        };
        let mut end = 0;
        for member in (0..record.vlen()).map(|index| record.member(index)) {
            let offset = member.bit_offset;
            let bits = match (member.bitfield_size, self.size_of(member.ty)) {
                (Some(width @ 1..), _) => width.into(),
                (_, Ok(size)) => size.0 * 8,
                (_, Err(_)) => return false,
            };
            if is_unexplained(end, offset.into()) {
                return true;
            }
            end = end.max(u64::from(offset) + bits);
        }
        is_unexplained(end, u64::from(record.size()) * 8)
    }
}
