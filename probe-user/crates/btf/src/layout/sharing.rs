//! Lets kernels share the shapes of the types that they declare alike.
//!
//! Builds of one series declare nearly all their types alike, under other ids. Hashing a type's raw
//! records takes a fraction of the time that building its shape does, and no memory.

use std::{
    hash::{BuildHasher as _, Hash as _, Hasher as _},
    sync::{Arc, PoisonError, RwLock},
};

use foldhash::{HashMap, quality::RandomState};

use super::Shape;
use crate::{Btf, MAX_DEPTH, TypeId, record::kind};

/// The shapes that [`ShapeBuilder`](super::ShapeBuilder)s have built, by their fingerprints.
#[derive(Default)]
pub struct ShapePool {
    hasher: RandomState,
    shapes: RwLock<HashMap<u64, Arc<Shape>>>,
}

impl ShapePool {
    pub(super) fn get(&self, fingerprint: u64) -> Option<Arc<Shape>> {
        let shapes = self.shapes.read().unwrap_or_else(PoisonError::into_inner);
        shapes.get(&fingerprint).cloned()
    }

    /// Returns `shape`, or the equal one that another thread has added meanwhile.
    pub(super) fn add(&self, fingerprint: u64, shape: Arc<Shape>) -> Arc<Shape> {
        let mut shapes = self.shapes.write().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(shapes.entry(fingerprint).or_insert(shape))
    }
}

/// Hashes everything that a shape is built from, spellings included.
pub(super) struct Fingerprints<'a> {
    btf: &'a Btf,
    pub pool: &'a ShapePool,
    /// By the type's id, and whether it is behind a pointer. `None` marks one that is damaged.
    known: HashMap<(TypeId, bool), Option<u64>>,
}

impl<'a> Fingerprints<'a> {
    pub fn new(btf: &'a Btf, pool: &'a ShapePool) -> Self {
        Self {
            btf,
            pool,
            known: HashMap::with_capacity_and_hasher(1024, Default::default()),
        }
    }

    /// Returns `None` if the type is damaged or nested too deep.
    pub fn of(&mut self, id: TypeId) -> Option<u64> {
        self.remembered(id, false, 0)
    }

    fn remembered(&mut self, id: TypeId, is_pointee: bool, depth: usize) -> Option<u64> {
        if id == TypeId::VOID {
            return Some(0);
        }
        if let Some(&known) = self.known.get(&(id, is_pointee)) {
            return known;
        }
        let fingerprint = self.compute(id, is_pointee, depth + 1);
        self.known.insert((id, is_pointee), fingerprint);
        fingerprint
    }

    fn compute(&mut self, id: TypeId, is_pointee: bool, depth: usize) -> Option<u64> {
        let (btf, mut hasher) = (self.btf, self.pool.hasher.build_hasher());
        let record = btf.record(id).filter(|_| depth <= MAX_DEPTH)?;
        let (strings, kind) = (btf.strings(), record.kind());
        (kind, strings.get(record.name_offset())?).hash(&mut hasher);
        match kind {
            kind::STRUCT | kind::UNION | kind::ENUM | kind::ENUM64 if is_pointee => {
                record.size().hash(&mut hasher);
            }
            kind::STRUCT | kind::UNION => {
                (record.word(1), record.size()).hash(&mut hasher);
                for at in record.name_words().skip(1) {
                    let ty = self.remembered(TypeId(record.word(at + 1)), false, depth)?;
                    (strings.get(record.word(at))?, ty, record.word(at + 2)).hash(&mut hasher);
                }
            }
            kind::ENUM | kind::ENUM64 => {
                (record.word(1), record.size(), btf.is_signed_enum(id)).hash(&mut hasher);
                for at in record.name_words().skip(1) {
                    let high = (kind == kind::ENUM64).then(|| record.word(at + 2));
                    (strings.get(record.word(at))?, record.word(at + 1), high).hash(&mut hasher);
                }
            }
            kind::INT | kind::FLOAT | kind::FWD => {
                (record.word(1), record.size(), record.word(3)).hash(&mut hasher);
            }
            kind::PTR => {
                let target = self.remembered(record.type_id(), true, depth)?;
                (btf.pointer_size(), target).hash(&mut hasher);
            }
            kind::ARRAY => {
                let element = self.remembered(record.array_element(), is_pointee, depth)?;
                (record.array_len(), element).hash(&mut hasher);
            }
            _ => {
                for offset in record.name_offsets().skip(1) {
                    strings.get(offset)?.hash(&mut hasher);
                }
                for ty in record.type_ids() {
                    self.remembered(ty, is_pointee, depth)?.hash(&mut hasher);
                }
            }
        }
        Some(hasher.finish())
    }
}
