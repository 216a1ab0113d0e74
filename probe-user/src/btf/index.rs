//! Finding many names in one file.

use std::sync::{
    OnceLock,
    atomic::{AtomicUsize, Ordering},
};

use super::{Named, TypeId};

/// Making the index costs about as much as this many scans.
const SCANS: usize = 3;

/// The definitions by the checksums of their names, once enough names have been asked for.
#[derive(Default)]
pub(super) struct Index {
    asked: AtomicUsize,
    sorted: OnceLock<Vec<(u32, u32)>>,
}

impl Index {
    /// The types that may be called `name`, in their order; `None` while a scan is cheaper.
    pub fn candidates<'a, I: Iterator<Item = Named<'a>>>(
        &'a self,
        name: &str,
        definitions: impl FnOnce() -> I,
    ) -> Option<impl Iterator<Item = TypeId>> {
        if self.asked.fetch_add(1, Ordering::Relaxed) < SCANS {
            return None;
        }
        let sorted = self.sorted.get_or_init(|| {
            let mut all: Vec<_> = definitions().map(|one| (sum(one.name), one.id.0)).collect();
            all.sort_unstable();
            all
        });
        let wanted = sum(name.as_bytes());
        let rest = sorted[sorted.partition_point(|entry| entry.0 < wanted)..].iter();
        Some(rest.map_while(move |&(sum, id)| (sum == wanted).then_some(TypeId(id))))
    }
}

/// Every flavour of a name has the same.
fn sum(name: &[u8]) -> u32 {
    let name = &name[..name
        .windows(3)
        .position(|three| three == b"___")
        .unwrap_or(name.len())];
    let step = |sum: u32, &byte: &u8| sum.wrapping_mul(33) ^ u32::from(byte);
    name.iter().fold(0, step)
}
