//! Reads the declaration tags and the type tags that the verifier acts on.

use crate::{Btf, TypeId, record::kind};

/// A `BTF_KIND_DECL_TAG`.
#[derive(Clone, Copy, Debug)]
pub struct DeclarationTag<'a> {
    pub text: &'a str,
    /// The function, variable or struct that has the tag.
    pub target: TypeId,
    /// The index of the parameter or member that has it, unless the whole declaration does.
    pub component: Option<usize>,
}

impl Btf {
    /// Returns every declaration tag. This reads all of the BTF.
    pub fn declaration_tags(&self) -> impl Iterator<Item = DeclarationTag<'_>> {
        let tags = (self.section.records()).filter(|record| record.kind() == kind::DECL_TAG);
        tags.filter_map(|record| {
            Some(DeclarationTag {
                text: self.str_at(record.name_offset())?,
                target: record.type_id(),
                component: record.word(3).cast_signed().try_into().ok(),
            })
        })
    }

    /// Returns the type tag on what the pointer `id` points to, such as `rcu` or `kptr`.
    pub fn pointee_tag(&self, id: TypeId) -> Option<&str> {
        let record = self.record(self.pointee(id)?)?;
        (record.kind() == kind::TYPE_TAG).then(|| self.str_at(record.name_offset()))?
    }
}
