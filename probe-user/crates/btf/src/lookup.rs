//! Finds types by name, and lists those of one kind. A module's base is never searched.

use crate::{
    Btf, Kind, TypeId,
    record::{Record, kind},
};

/// The `vlen` of a `BTF_KIND_FUNC` holds its linkage.
const BTF_FUNC_GLOBAL: usize = 1;

/// A definition that can be looked up by name.
#[derive(Clone, Copy, Debug)]
pub struct NamedType<'a> {
    pub name: &'a [u8],
    pub kind: Kind,
    pub id: TypeId,
}

/// A variable or an external function in a `BTF_KIND_DATASEC`.
#[derive(Clone, Copy, Debug)]
pub struct DatasecEntry<'a> {
    pub section: &'a str,
    pub name: &'a str,
    /// The variable's type, or the function's prototype.
    pub ty: TypeId,
}

/// Returns `name` without its CO-RE flavour: `task_struct` for `task_struct___old`. The flavour
/// starts at the last `___` that has no other underscore next to it.
pub fn essential_name(name: &str) -> &str {
    let is_separator = |five: &[u8]| five[0] != b'_' && &five[1..4] == b"___" && five[4] != b'_';
    let found = name.as_bytes().windows(5).rposition(is_separator);
    found.map_or(name, |at| &name[..=at])
}

impl Btf {
    /// Returns every named struct, union, enum, typedef and function.
    pub fn definitions(&self) -> impl Iterator<Item = NamedType<'_>> {
        (self.records()).filter_map(|(id, record)| self.named_type(id, record))
    }

    /// Returns the definitions of `name`, of every kind.
    pub fn definitions_named<'a>(&'a self, name: &'a [u8]) -> impl Iterator<Item = NamedType<'a>> {
        self.name_candidates(name)
            .filter_map(|id| self.named_type(id, self.record(id)?))
            .filter(move |found| found.name == name)
    }

    /// Returns the enums, named or not, that have the enumerator `name`.
    pub fn enums_with<'a>(&'a self, name: &'a str) -> impl Iterator<Item = TypeId> + 'a {
        let has_name = |record: Record<'_>| {
            let mut offsets = record.name_offsets().skip(1);
            offsets.any(|offset| self.strings().is(offset, name.as_bytes()))
        };
        (self.name_candidates(name.as_bytes())).filter(move |&id| {
            self.kind_of(id) == kind::ENUM && self.record(id).is_some_and(has_name)
        })
    }

    /// Returns the definitions of `name` as a `kind`.
    pub fn find<'a>(&'a self, kind: Kind, name: &'a str) -> impl Iterator<Item = TypeId> + 'a {
        self.definitions_named(name.as_bytes())
            .filter(move |found| found.kind == kind)
            .map(|found| found.id)
    }

    /// Returns the CO-RE candidates for the type `id` of `local`: the types with the same kind and
    /// the same essential name.
    pub fn core_candidates(&self, local: &Self, id: TypeId) -> Vec<TypeId> {
        let (name, kind) = (essential_name(local.name_of(id)), local.kind_of(id));
        self.name_candidates(name.as_bytes())
            .filter(|&id| self.kind_of(id) == kind && essential_name(self.name_of(id)) == name)
            .collect()
    }

    /// Returns the type of the variable `name`.
    pub fn variable(&self, name: &str) -> Option<TypeId> {
        self.name_candidates(name.as_bytes())
            .filter_map(|id| self.record(id))
            .find(|&var| var.kind() == kind::VAR && self.raw_name(var) == Some(name.as_bytes()))
            .map(Record::type_id)
    }

    /// Returns the prototype of the function `name`.
    pub fn prototype(&self, name: &str) -> Option<TypeId> {
        let function = self.find(Kind::Function, name).next()?;
        self.record(function).map(Record::type_id)
    }

    /// Whether the function `name` has global linkage.
    pub fn is_global_function(&self, name: &str) -> bool {
        let mut functions = (self.find(Kind::Function, name)).filter_map(|id| self.record(id));
        functions.any(|function| function.vlen() == BTF_FUNC_GLOBAL)
    }

    /// Returns every enum, named or not.
    pub fn enums(&self) -> impl Iterator<Item = TypeId> {
        self.records()
            .filter(|(_, record)| matches!(record.kind(), kind::ENUM | kind::ENUM64))
            .map(|(id, _)| id)
    }

    /// Returns the entries of every data section.
    pub fn datasec_entries(&self) -> Vec<DatasecEntry<'_>> {
        let entries = self.records_of_kind(kind::DATASEC).flat_map(|section| {
            section.type_ids().filter_map(move |id| {
                let entry = self.record(id)?;
                Some(DatasecEntry {
                    section: self.str_at(section.name_offset())?,
                    name: self.str_at(entry.name_offset())?,
                    ty: entry.type_id(),
                })
            })
        });
        entries.collect()
    }

    /// Whether some data section has no variables, as that of string literals has none.
    pub fn has_empty_data_section(&self) -> bool {
        (self.records_of_kind(kind::DATASEC)).any(|section| section.vlen() == 0)
    }

    /// Returns the names of the declarations that have the `BTF_KIND_DECL_TAG` `tag`.
    pub fn tagged<'a>(&'a self, tag: &'a str) -> impl Iterator<Item = &'a str> {
        (self.name_candidates(tag.as_bytes()))
            .filter_map(|id| self.record(id))
            .filter(|&record| record.kind() == kind::DECL_TAG)
            .filter(|&record| self.raw_name(record) == Some(tag.as_bytes()))
            .map(|record| self.name_of(record.type_id()))
    }

    fn records_of_kind(&self, kind: u32) -> impl Iterator<Item = Record<'_>> {
        (self.section.records()).filter(move |record| record.kind() == kind)
    }

    fn named_type(&self, id: TypeId, record: Record<'_>) -> Option<NamedType<'_>> {
        let kind = match record.kind() {
            _ if record.name_offset() == 0 => return None,
            kind::STRUCT => Kind::Struct,
            kind::UNION => Kind::Union,
            // An enum with no values is a forward declaration.
            kind::ENUM | kind::ENUM64 if record.vlen() > 0 => Kind::Enum,
            kind::TYPEDEF => Kind::Typedef,
            kind::FUNC => Kind::Function,
            _ => return None,
        };
        let name = self.raw_name(record)?;
        Some(NamedType { name, kind, id })
    }
}
