//! A kernel's eBPF subsystem and modules, examined once for all objects.

use std::{
    hash::Hash,
    sync::{Arc, Mutex, OnceLock},
};

use foldhash::{HashMap, HashSet};
use kcompat_btf::{Btf, Kind, Type, TypeId};
use kcompat_kernel::{Coverage, Extent, Kernel, Symbol, Unit};
use kcompat_releases::{
    Release, ReleaseRange,
    backports::{self, BtfMarker},
    helpers::{Caller, Permission, Prototype},
    lists::IdSet,
    uapi::{Enumerator, Helper, UapiEnum},
};
use strum::VariantArray as _;

use super::similar;
use crate::diagnostic::{MissingEvidence, Note};

pub struct KernelFacts<'k> {
    pub kernel: &'k Kernel,
    /// The upstream releases that the eBPF subsystem may be equivalent to.
    pub releases: ReleaseRange,
    /// The enums of the eBPF API that the BTF has, and their enumerators.
    uapi_enums: Vec<UapiEnum>,
    enumerators: HashSet<Enumerator>,
    /// The first module whose BTF is missing, if any is.
    pub(super) hidden_module_btf: OnceLock<Option<MissingEvidence>>,
    /// Whether the kernel's files show which modules are loaded.
    is_running: bool,
    loaded_modules: Memo<String, bool>,
    pub(super) permissions: Memo<(Caller, Helper), Permission>,
    pub(super) prototypes: Memo<(Caller, Helper), Vec<Prototype>>,
    /// The functions in each set, if kallsyms shows them.
    pub(super) id_sets: Memo<IdSet, Option<Arc<[String]>>>,
    /// By the address of an object's BTF.
    changed_enumerators: Memo<usize, Arc<ChangedEnumerators>>,
    /// By the BTF's address, the struct, and the member's name and size.
    similar_members: Memo<(usize, TypeId, String, u64), Vec<Note>>,
}

/// The value of each enumerator in an object and in the kernel, where they differ.
pub type ChangedEnumerators = HashMap<String, (i128, i128)>;

type Memo<Key, Value> = Mutex<HashMap<Key, Value>>;

pub(super) fn memoised<Key: Eq + Hash, Value: Clone>(
    memo: &Memo<Key, Value>,
    key: Key,
    compute: impl FnOnce() -> Value,
) -> Value {
    match memo.lock() {
        Ok(mut known) => known.entry(key).or_insert_with(compute).clone(),
        Err(_) => compute(),
    }
}

impl<'k> KernelFacts<'k> {
    pub fn new(kernel: &'k Kernel) -> Self {
        let btf = kernel.vmlinux().btf;
        let (mut uapi_enums, mut enumerators) = (Vec::new(), HashSet::default());
        for &uapi in UapiEnum::VARIANTS {
            for id in btf.find(Kind::Enum, uapi.name()) {
                if let Ok(Type::Enum { values, .. }) = btf.get(id) {
                    uapi_enums.push(uapi);
                    enumerators.extend(values.iter().filter_map(|(name, _)| uapi.parse(name)));
                }
            }
        }
        let listed = (!uapi_enums.is_empty()).then_some(&enumerators);
        Self {
            kernel,
            releases: release_range(kernel, listed),
            uapi_enums,
            enumerators,
            hidden_module_btf: OnceLock::new(),
            is_running: kernel.files().extent == Extent::Running,
            loaded_modules: Mutex::default(),
            permissions: Mutex::default(),
            prototypes: Mutex::default(),
            id_sets: Mutex::default(),
            changed_enumerators: Mutex::default(),
            similar_members: Mutex::default(),
        }
    }

    /// Describes `kernel` as it is in a fresh guest, where no module is loaded.
    pub fn at_boot(kernel: &'k Kernel) -> Self {
        Self {
            is_running: false,
            ..Self::new(kernel)
        }
    }

    pub fn vmlinux(&self) -> &'k Btf {
        self.kernel.vmlinux().btf
    }

    /// Whether the BTF has any enum of the eBPF API.
    pub fn lists_uapi(&self) -> bool {
        !self.uapi_enums.is_empty()
    }

    /// Whether the kernel has `enumerator`: by its BTF, or else by the release that added it.
    pub fn has_enumerator(&self, enumerator: Enumerator) -> Option<bool> {
        if self.uapi_enums.contains(&enumerator.owner()) {
            Some(self.enumerators.contains(&enumerator))
        } else {
            enumerator.is_in(self.releases)
        }
    }

    /// Returns the result of `compare` for an object's BTF, which runs once.
    pub fn changed_enumerators(
        &self,
        local: &Btf,
        compare: impl FnOnce() -> ChangedEnumerators,
    ) -> Arc<ChangedEnumerators> {
        let key = std::ptr::from_ref(local).addr();
        memoised(&self.changed_enumerators, key, || compare().into())
    }

    /// Returns notes on what `within` has in place of the member `name` of `size` bytes.
    pub fn similar_members(&self, btf: &Btf, within: TypeId, name: &str, size: u64) -> Vec<Note> {
        let key = (std::ptr::from_ref(btf).addr(), within, name.into(), size);
        memoised(&self.similar_members, key, || {
            similar::members(btf, within, name, size)
        })
    }

    /// Returns the first result of `search` for something called `name`: in vmlinux, the loaded
    /// modules, and then the others.
    pub fn find<T>(
        &self,
        name: &str,
        search: impl Fn(&'k Btf) -> Option<T>,
    ) -> Option<(Unit<'k>, T)> {
        let search = |unit: Unit<'k>| Some((unit, search(unit.btf)?));
        search(self.kernel.vmlinux()).or_else(|| {
            let found = self
                .kernel
                .modules_defining(name.as_bytes())
                .filter_map(search);
            found.min_by_key(|(unit, _)| !self.is_loaded(unit.module))
        })
    }

    /// Returns the prototype of the function `name`.
    pub fn prototype(&self, name: &str) -> Option<(Unit<'k>, TypeId)> {
        self.find(name, |btf| btf.prototype(name))
    }

    /// Returns the first definition of `name` as a `kind`.
    pub fn definition(&self, kind: Kind, name: &str) -> Option<(Unit<'k>, TypeId)> {
        self.find(name, |btf| btf.find(kind, name).next())
    }

    /// Returns the BTF of `module`, or of vmlinux for `None`.
    pub fn unit(&self, module: Option<&str>) -> Option<Unit<'k>> {
        module.map_or(Some(self.kernel.vmlinux()), |name| self.kernel.module(name))
    }

    /// Returns the symbols called `name`; none if the kernel has no list of symbols.
    pub fn symbols_named(&self, name: &str) -> Vec<Symbol<'k>> {
        let list = self.kernel.symbols();
        list.map_or_else(Vec::new, |list| list.named(name).collect())
    }

    /// Whether `module` is known to be loaded. `None` stands for vmlinux.
    pub fn is_loaded(&self, module: Option<&str>) -> bool {
        let Some(module) = module else { return true };
        self.is_running
            && memoised(&self.loaded_modules, module.to_owned(), || {
                (self.kernel.symbols()).is_none_or(|list| list.has_module(module))
            })
    }
}

/// `enumerators` is `None` if the BTF has no enum of the eBPF API.
fn release_range(kernel: &Kernel, enumerators: Option<&HashSet<Enumerator>>) -> ReleaseRange {
    let series = kernel.version().map(|version| version.series());
    let release = series.map(|(major, minor)| Release(major, minor));
    let identity = kernel.identity();
    let follows_upstream = (identity.distro.as_deref())
        .is_some_and(|distro| backports::follows_upstream(distro, identity.flavour.as_deref()));
    match enumerators {
        Some(enumerators) if kernel.coverage() == Coverage::Whole => {
            let btf = kernel.vmlinux().btf;
            let range = ReleaseRange::from_btf(release, |marker| match marker {
                BtfMarker::Enumerator(enumerator) => enumerators.contains(&enumerator),
                BtfMarker::Struct(name) => btf.find(Kind::Struct, name).next().is_some(),
            });
            // Not every release has a marker that bounds the one before it.
            if follows_upstream && Some(range.lowest) == release {
                ReleaseRange::exactly(release)
            } else {
                range
            }
        }
        _ if release.is_some() && follows_upstream => ReleaseRange::exactly(release),
        _ if kernel.has_symbol("bpf_map_lookup_elem") => {
            ReleaseRange::from_symbols(release, |name| kernel.has_symbol(name))
        }
        _ => ReleaseRange::at_least(release),
    }
}
