//! Lists every definition in a kernel, with a hash of its layout.

use kcompat_btf::{Digests, Kind, TypeId};
use kcompat_kernel::{Kernel, Unit, lookup::ItemKind, tracepoint::CALLBACK};
use rayon::prelude::*;

/// A definition that has not been decoded.
#[derive(Clone, Copy)]
pub struct Listed<'k> {
    /// The name's first bytes, which decide most comparisons.
    prefix: u64,
    pub name: &'k str,
    pub kind: ItemKind,
    pub unit: Unit<'k>,
    pub id: TypeId,
    /// `None` if the type could not be hashed. It is then equal to no other.
    pub digest: Option<u64>,
}

/// Returns the definitions sorted by name and kind, with vmlinux's before the modules'.
pub fn list(kernel: &Kernel) -> Vec<Listed<'_>> {
    let (base, units) = rayon::join(
        || Digests::new(kernel.vmlinux().btf, None),
        || kernel.units(),
    );
    let mut all: Vec<_> = (units.into_par_iter())
        .flat_map_iter(|unit| match unit.module {
            Some(_) => of_unit(unit, &Digests::new(unit.btf, Some(&base))),
            None => of_unit(unit, &base),
        })
        .collect();
    all.par_sort_unstable_by_key(|listed| (listed.order(), listed.unit.module, listed.id));
    all
}

fn of_unit<'k>(unit: Unit<'k>, digests: &Digests<'_>) -> Vec<Listed<'k>> {
    let listed = unit.btf.definitions().filter_map(|found| {
        let name = str::from_utf8(found.name).ok()?;
        let (name, kind, digest) = match name
            .strip_prefix(CALLBACK)
            .filter(|_| found.kind == Kind::Typedef)
        {
            Some(event) => (
                event,
                ItemKind::Tracepoint,
                digests.of(unit.btf.pointee(found.id)?),
            ),
            None => (name, ItemKind::Named(found.kind), digests.of(found.id)),
        };
        Some(Listed {
            prefix: u64::from_be_bytes(std::array::from_fn(|at| {
                name.as_bytes().get(at).copied().unwrap_or(0)
            })),
            name,
            kind,
            unit,
            id: found.id,
            digest,
        })
    });
    listed.collect()
}

impl<'k> Listed<'k> {
    pub fn key(&self) -> (&'k str, ItemKind) {
        (self.name, self.kind)
    }

    /// Sorts as [`Self::key`] does.
    pub fn order(&self) -> (u64, &'k str, ItemKind) {
        (self.prefix, self.name, self.kind)
    }
}
