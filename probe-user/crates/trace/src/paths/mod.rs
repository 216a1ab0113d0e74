//! The read paths: the ways in which a kernel hands out counters.
//!
//! To add one, write its eBPF programs in `probe-ebpf`, add a folder here with its plan, its decoder
//! and its [`Descriptor`], and list that in [`ReadPath::ALL`].

mod descriptor;
mod ethtool;
mod hwstats;
mod mad;
mod netlink;
mod perf;
mod sysfs;
#[cfg(test)]
mod testing;
mod uverbs;

use std::{collections::BTreeSet, fmt, ops::Deref, sync::LazyLock};

use kcompat_kernel::Kernel;

use self::descriptor::Descriptor;
pub use self::descriptor::Pool;
use crate::{
    plan::planner::{Options, Plan, Planner},
    recording::Read,
};

/// The modules that any read path hooks, sorted by name.
pub static HOOKED_MODULES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let modules = ReadPath::ALL.iter().flat_map(|path| path.0.modules);
    Vec::from_iter(modules.copied().collect::<BTreeSet<_>>())
});

/// A read path. It dereferences to its descriptor.
#[derive(Clone, Copy)]
pub struct ReadPath(&'static Descriptor);

impl ReadPath {
    /// Every read path, in the order of reports.
    pub const ALL: &[Self] = &[
        Self(&uverbs::DESCRIPTOR),
        Self(&hwstats::DESCRIPTOR),
        Self(&mad::DESCRIPTOR),
        Self(&perf::DESCRIPTOR),
        Self(&ethtool::DESCRIPTOR),
    ];

    /// Returns the read path with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|path| path.name() == name)
    }

    /// Returns the name that `--probe` takes and that records carry.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// Returns a one-line description.
    pub fn help(self) -> &'static str {
        self.0.help
    }

    /// Whether `kernel` has RDMA modules that make the read path necessary. For the running kernel,
    /// only loaded modules count.
    pub(crate) fn is_needed_on(self, kernel: &Kernel) -> bool {
        let (module, option) = self.needed_with;
        let mut lists = kernel.traceable().into_iter().chain(kernel.kallsyms());
        kernel.module(module).is_some()
            || kernel.files().modules_without_btf.contains(module)
            || lists.any(|list| list.has_module(module))
            || kernel.has_function(option.symbol)
    }

    pub(crate) fn plan(self, kernel: &Kernel, options: Options) -> Plan {
        Planner::new(kernel, options, self.name(), &HOOKED_MODULES).run(self.0.plan)
    }
}

impl Pool {
    pub fn of(call: &Read<'_>) -> Self {
        match ReadPath::named(&call.probe).map_or(Self::Local, |path| path.pool) {
            Self::Local if call.remote_lid().is_some() => Self::Remote,
            pool => pool,
        }
    }
}

impl Deref for ReadPath {
    type Target = Descriptor;

    fn deref(&self) -> &Descriptor {
        self.0
    }
}

impl PartialEq for ReadPath {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for ReadPath {}

impl fmt::Debug for ReadPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
