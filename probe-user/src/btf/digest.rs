//! A hash of every type, straight from the file. Types with the same hash have the same layout,
//! so only the others need to be decoded and compared.

use std::hash::{BuildHasher as _, Hash, Hasher as _};

use foldhash::quality::FixedState;

use super::{Btf, MAX_DEPTH, TypeId, raw::kind};

/// The hashes of the types of one file, each worked out on first use.
pub struct Digests<'a> {
    btf: &'a Btf,
    /// Those of the vmlinux, for a module.
    base: Option<&'a Self>,
    known: Vec<u64>,
}

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value) | 1
}

impl<'a> Digests<'a> {
    pub fn new(btf: &'a Btf, base: Option<&'a Self>) -> Self {
        let mut digests = Self {
            btf,
            base,
            known: vec![0; btf.section.len()],
        };
        for id in btf.first_id()..btf.end_id() {
            digests.work_out(TypeId(id), 0);
        }
        digests
    }

    pub fn of(&self, id: TypeId) -> u64 {
        match id.0.checked_sub(self.btf.first_id()) {
            Some(index) => self.known.get(index as usize).copied().unwrap_or(0),
            None => self.base.map_or(0, |base| base.of(id)),
        }
    }

    fn work_out(&mut self, id: TypeId, depth: usize) -> u64 {
        let (btf, known) = (self.btf, self.of(id));
        let own = id.0.checked_sub(btf.first_id()).zip(btf.raw_record(id));
        let Some((index, record)) = own.filter(|_| known == 0 && depth < MAX_DEPTH) else {
            return known;
        };
        // A type that contains itself meets this, and is found to be damaged if it is ever decoded.
        self.known[index as usize] = 1;
        let mut hasher = FixedState::default().build_hasher();
        let digest = match record.kind() {
            kind::TYPEDEF
            | kind::CONST
            | kind::VOLATILE
            | kind::RESTRICT
            | kind::TYPE_TAG
            | kind::FUNC => self.work_out(TypeId(record.word(2)), depth + 1).max(1),
            kind::PTR => hash((btf.pointer_size(), self.pointee(TypeId(record.word(2))))),
            kind::INT => hash((record.word(2), record.word(3) & 0xff_ffff)),
            kind::ARRAY => hash((
                record.word(5),
                self.work_out(TypeId(record.word(3)), depth + 1),
            )),
            kind::FUNC_PROTO => {
                for word in record.type_words() {
                    self.work_out(TypeId(record.word(word)), depth + 1)
                        .hash(&mut hasher);
                }
                for word in record.name_words() {
                    btf.string(record.word(word)).hash(&mut hasher);
                }
                hash(hasher.finish())
            }
            kind::STRUCT | kind::UNION | kind::ENUM | kind::ENUM64 => {
                for word in record.name_words().skip(1) {
                    let second = record.word(word + 1);
                    let second = if record.has_members() {
                        self.work_out(TypeId(second), depth + 1)
                    } else {
                        second.into()
                    };
                    let third = (record.kind() != kind::ENUM).then(|| record.word(word + 2));
                    (btf.string(record.word(word)), second, third).hash(&mut hasher);
                }
                hash((record.kind(), record.word(2), hasher.finish()))
            }
            other => hash((other, record.word(2))),
        };
        self.known[index as usize] = digest;
        digest
    }

    /// A pointer is not followed: all that counts is the name of what it points to.
    fn pointee(&self, mut id: TypeId) -> u64 {
        let mut way = 0;
        for _ in 0..MAX_DEPTH {
            let Some(record) = self
                .btf
                .resolve(id)
                .ok()
                .and_then(|id| self.btf.raw_record(id))
            else {
                break;
            };
            let name = || self.btf.string(record.name_offset());
            match record.kind() {
                kind::PTR => id = TypeId(record.word(2)),
                kind::ARRAY => id = TypeId(record.word(3)),
                kind::FWD => {
                    return hash((
                        way,
                        if record.flag() {
                            kind::UNION
                        } else {
                            kind::STRUCT
                        },
                        name(),
                    ));
                }
                kind::INT | kind::FLOAT => return hash((way, record.kind(), record.word(2))),
                other => return hash((way, other, name())),
            }
            way = hash((way, record.kind()));
        }
        way
    }
}
