//! Hashes every type from its raw records. Types with the same hash have the same layout,
//! so only the others need to be decoded and compared.

use std::hash::{BuildHasher as _, Hash, Hasher as _};

use foldhash::quality::FixedState;

use crate::{Btf, MAX_DEPTH, TypeId, record::kind};

/// The hashes of one file's types. A hash covers at least what a comparison of layouts looks at.
pub struct Digests<'a> {
    btf: &'a Btf,
    /// The vmlinux's hashes, if `btf` is a module.
    base: Option<&'a Self>,
    /// For each type, its hash in each [`Role`].
    slots: Vec<[u64; 2]>,
}

#[derive(Clone, Copy)]
enum Role {
    /// Held by value, so that its members count.
    Embedded,
    /// Behind a pointer, where structs, unions and enums count by name.
    Pointee,
}

/// The slot of a type that has not been hashed yet. Hashes are odd.
const PENDING: u64 = 0;
/// The slot of a type that is being hashed, or that has no hash.
const NONE: u64 = 2;
const VOID: u64 = 1;

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value) | 1
}

impl<'a> Digests<'a> {
    pub fn new(btf: &'a Btf, base: Option<&'a Self>) -> Self {
        let mut digests = Self {
            btf,
            base,
            slots: vec![[PENDING; 2]; btf.section.len()],
        };
        for id in (btf.first_id()..btf.end_id()).map(TypeId) {
            digests.compute(id, Role::Embedded, 0);
            // A module's types may point to any of vmlinux's.
            if base.is_none() {
                digests.compute(id, Role::Pointee, 0);
            }
        }
        digests
    }

    /// Returns the hash of `id`, or `None` if the type contains itself or is nested too deep.
    pub fn of(&self, id: TypeId) -> Option<u64> {
        Some(self.slot(id, Role::Embedded)).filter(|slot| ![PENDING, NONE].contains(slot))
    }

    fn slot(&self, id: TypeId, role: Role) -> u64 {
        match (id.0.checked_sub(self.btf.first_id()), self.base) {
            (Some(index), _) => {
                (self.slots.get(index as usize)).map_or(NONE, |slots| slots[role as usize])
            }
            (None, Some(base)) => base.slot(id, role),
            (None, None) => VOID,
        }
    }

    fn compute(&mut self, id: TypeId, role: Role, depth: usize) -> Option<u64> {
        let slot = self.slot(id, role);
        if slot != PENDING || depth > MAX_DEPTH {
            return Some(slot).filter(|slot| ![PENDING, NONE].contains(slot));
        }
        let index = id.0.checked_sub(self.btf.first_id())? as usize;
        self.slots[index][role as usize] = NONE;
        let digest = self.hash_record(id, role, depth + 1)?;
        self.slots[index][role as usize] = digest;
        Some(digest)
    }

    fn hash_record(&mut self, id: TypeId, role: Role, depth: usize) -> Option<u64> {
        let btf = self.btf;
        let record = btf.record(id)?;
        let name = || btf.raw_name(record);
        let mut hasher = FixedState::default().build_hasher();
        Some(match (record.kind(), role) {
            (kind::TYPEDEF, Role::Pointee) if self.names_anonymous_type(id) => {
                hash((name(), self.compute(record.type_id(), role, depth)?))
            }
            (tag, _) if record.is_alias() || tag == kind::FUNC => {
                self.compute(record.type_id(), role, depth)?
            }
            (kind::PTR, _) => hash((
                btf.pointer_size(),
                self.compute(record.type_id(), Role::Pointee, depth)?,
            )),
            (kind::INT, _) => hash((
                record.size(),
                record.int_offset(),
                record.int_bits(),
                btf.scalar(id),
            )),
            (kind::ARRAY, _) => hash((
                kind::ARRAY,
                record.array_len(),
                self.compute(record.array_element(), role, depth)?,
            )),
            (kind::FUNC_PROTO, _) => {
                for ty in record.type_ids() {
                    self.compute(ty, role, depth)?.hash(&mut hasher);
                    if matches!(role, Role::Pointee) {
                        let passed = btf.record(btf.resolve(ty).ok()?);
                        let by_value = passed.filter(|passed| passed.is_composite());
                        by_value.map(|passed| passed.size()).hash(&mut hasher);
                    }
                }
                if matches!(role, Role::Embedded) {
                    for offset in record.name_offsets() {
                        btf.strings().get(offset).hash(&mut hasher);
                    }
                }
                hash(hasher.finish())
            }
            (kind::FWD, Role::Pointee) if record.kind_flag() => hash((kind::UNION, name())),
            (kind::FWD, Role::Pointee) => hash((kind::STRUCT, name())),
            (tag @ (kind::STRUCT | kind::UNION), Role::Pointee) => hash((tag, name())),
            (kind::ENUM | kind::ENUM64, Role::Pointee) => hash((kind::ENUM, name())),
            (tag @ (kind::STRUCT | kind::UNION | kind::ENUM | kind::ENUM64), Role::Embedded) => {
                // A member's name is followed by its type and offset, and an enumerator's by its value.
                for at in record.name_words().skip(1) {
                    let second = if record.is_composite() {
                        self.compute(TypeId(record.word(at + 1)), role, depth)?
                    } else {
                        record.word(at + 1).into()
                    };
                    let third = (tag != kind::ENUM).then(|| record.word(at + 2));
                    (btf.strings().get(record.word(at)), second, third).hash(&mut hasher);
                }
                hash((tag, record.kind_flag(), record.size(), hasher.finish()))
            }
            (other, _) => hash((other, record.size())),
        })
    }

    fn names_anonymous_type(&self, typedef: TypeId) -> bool {
        let btf = self.btf;
        btf.resolve(typedef).is_ok_and(|id| btf.is_anonymous(id))
            && btf.last_typedef(typedef) == Some(typedef)
    }
}
