//! A kernel's modules that have BTF. Each is opened on first use, and an index of all their names
//! says which are worth opening for a name.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use kcompat_btf::{
    Btf,
    blob::Blob,
    index::{Table, TableBuilder},
    name_key,
};
use rayon::prelude::*;

use super::{Kernel, Unit, files::KernelFiles};
use crate::{evidence::FileData, threads};

/// The key of the modules that cannot be opened. No name has it.
const UNREADABLE: &[u8] = b"\0";
const MIN_MODULES_PER_THREAD: usize = 64;

pub(super) struct Modules {
    /// In the order of their names.
    slots: Vec<(String, OnceLock<Result<Box<Btf>>>)>,
    /// From each name that a module defines to the module's place in `slots`.
    index: OnceLock<Table>,
}

impl Modules {
    pub fn new(files: &KernelFiles) -> Self {
        let names = files.modules.keys();
        Self {
            slots: names.map(|name| (name.clone(), OnceLock::new())).collect(),
            index: OnceLock::new(),
        }
    }

    /// Returns each module that has turned out to be unreadable so far, with the reason.
    pub fn failures(&self) -> impl Iterator<Item = (&str, &anyhow::Error)> {
        (self.slots.iter()).filter_map(|(name, btf)| Some((&**name, btf.get()?.as_ref().err()?)))
    }
}

impl Kernel {
    /// Returns the module `name`, if its BTF is available and readable.
    pub fn module(&self, name: &str) -> Option<Unit<'_>> {
        let slots = &self.modules.slots;
        let found = slots.binary_search_by(|(other, _)| other.as_str().cmp(name));
        self.module_at(found.ok()?)
    }

    fn module_at(&self, place: usize) -> Option<Unit<'_>> {
        let (name, btf) = self.modules.slots.get(place)?;
        let open = || open(&self.files.modules[name], &self.vmlinux).map(Box::new);
        Some(Unit {
            module: Some(name),
            btf: btf.get_or_init(open).as_ref().ok()?,
        })
    }

    /// Returns vmlinux, and then every readable module.
    pub fn units(&self) -> Vec<Unit<'_>> {
        let places = (0..self.modules.slots.len()).into_par_iter();
        let modules = places.filter_map(|place| self.module_at(place));
        rayon::iter::once(self.vmlinux()).chain(modules).collect()
    }

    /// Returns the modules that may have a type, a function, a variable or an enumerator called
    /// `name`, or a CO-RE flavour of it.
    pub fn modules_defining(&self, name: &[u8]) -> impl Iterator<Item = Unit<'_>> + use<'_> {
        // Any of those may have the name, so their problems are part of the answer.
        self.unreadable_modules();
        let places = self.module_index().candidates(name_key(name));
        places.filter_map(|place| self.module_at(place as usize))
    }

    /// Returns the modules whose BTF is there and cannot be read, and notes their problems.
    pub fn unreadable_modules(&self) -> Vec<&str> {
        let places = self.module_index().candidates(UNREADABLE);
        (places.filter(|&place| self.module_at(place as usize).is_none()))
            .filter_map(|place| Some(&*self.modules.slots.get(place as usize)?.0))
            .collect()
    }

    fn module_index(&self) -> &Table {
        (self.modules.index).get_or_init(|| Table::new(self.load_module_index()))
    }

    fn load_module_index(&self) -> Blob {
        let (files, vmlinux) = (Arc::clone(&self.files), Arc::clone(&self.vmlinux));
        let ready = |data: &FileData| match data {
            FileData::Ready(bytes) => Some(bytes.clone()),
            _ => None,
        };
        let modules = files.modules.values().map(ready);
        let sources: Option<Vec<_>> = modules.chain([Some(files.vmlinux.clone())]).collect();
        let stored = sources
            .filter(|sources| sources.len() > 1)
            .and_then(|sources| {
                let make = move || Ok(index(&files, &vmlinux));
                self.files.cache.derive("modules", &sources, make)?.ok()
            });
        stored.unwrap_or_else(|| index(&self.files, &self.vmlinux).into())
    }
}

fn open(module: &FileData, vmlinux: &Arc<Btf>) -> Result<Btf> {
    Btf::open_module(module.load()?, vmlinux)
}

fn index(files: &KernelFiles, vmlinux: &Arc<Btf>) -> Vec<u8> {
    let modules = Vec::from_iter(files.modules.values().zip(0..));
    let share = modules.len().div_ceil(rayon::current_num_threads());
    let shares = Vec::from_iter(modules.chunks(share.max(MIN_MODULES_PER_THREAD)));
    let parts = threads::map(&shares, |share| {
        let mut table = TableBuilder::default();
        for &(module, place) in *share {
            match open(module, vmlinux) {
                Ok(btf) => btf.add_names(&mut table, |_| place),
                Err(_) => table.add(UNREADABLE, place),
            }
        }
        table
    });
    let mut whole = TableBuilder::default();
    parts.into_iter().for_each(|part| whole.append(part));
    whole.finish()
}
