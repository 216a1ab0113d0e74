//! Finding many names in one file. For a few, a scan is quicker than making an index.

use std::{
    hash::BuildHasher as _,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use foldhash::fast::FixedState;

/// Making the index costs about as much as this many scans.
const SCANS: usize = 8;

const END: u32 = u32::MAX;

/// Places by the hashes of their names, once enough names have been asked for.
#[derive(Debug, Default)]
pub struct Index {
    asked: AtomicUsize,
    table: OnceLock<Table>,
}

#[derive(Debug)]
struct Table {
    /// The first entry of each bucket.
    heads: Vec<u32>,
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Entry {
    hash: u32,
    place: u32,
    next: u32,
}

fn hash(name: &[u8]) -> u32 {
    FixedState::default().hash_one(name) as u32
}

impl Index {
    /// The places that may have `name`, in the order of `all`; `None` while a scan is cheaper.
    pub fn candidates<'a, 'n, I: Iterator<Item = (&'n [u8], u32)>, F: FnOnce() -> I>(
        &'a self,
        name: &[u8],
        all: F,
    ) -> Option<impl Iterator<Item = u32> + use<'a, I, F>> {
        if self.table.get().is_none() && self.asked.fetch_add(1, Ordering::Relaxed) < SCANS {
            return None;
        }
        let Table { heads, entries } = self.table.get_or_init(|| Table::new(all()));
        let wanted = hash(name);
        let first = entries.get(heads[wanted as usize & (heads.len() - 1)] as usize);
        let chain = std::iter::successors(first, |entry| entries.get(entry.next as usize));
        Some(
            chain
                .filter(move |entry| entry.hash == wanted)
                .map(|entry| entry.place),
        )
    }
}

impl Table {
    fn new<'n>(all: impl Iterator<Item = (&'n [u8], u32)>) -> Self {
        let mut entries: Vec<_> = all
            .map(|(name, place)| Entry {
                hash: hash(name),
                place,
                next: END,
            })
            .collect();
        let mut heads = vec![END; (entries.len() / 4).next_power_of_two()];
        let mask = heads.len() - 1;
        for (index, entry) in entries.iter_mut().enumerate().rev() {
            entry.next = std::mem::replace(&mut heads[entry.hash as usize & mask], index as u32);
        }
        Self { heads, entries }
    }
}
