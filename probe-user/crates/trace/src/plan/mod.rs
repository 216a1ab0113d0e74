//! The hook catalogue, and which hooks and offsets a kernel gets.
//!
//! `check --builtin` reports a [`Plan`] and `trace` loads it, so the two cannot disagree. Each
//! [`ReadPath`] has a file here, which says what it needs to a `Planner`.

mod field;
mod findings;
mod function;
mod hwstats;
mod mad;
mod obstacle;
mod outcome;
mod perf;
mod planner;
mod sys_exit;
mod sysfs;
mod uverbs;

use std::fmt;

use kcompat_btf::Bytes;
use kcompat_kernel::Kernel;
use kcompat_report::Attachment;
use schemars::JsonSchema;
use serde::Serialize;

pub use self::outcome::{Outcome, Selection, check};
use self::planner::Planner;
pub use self::{
    obstacle::Obstacle,
    planner::{has_fexit, has_ring_buffers},
};
pub use kcompat_report::HookKind;

/// Every module that a hook can be in.
pub const MODULES: [&str; 5] = [
    "ib_core",
    "ib_uverbs",
    "ib_uverbs_support",
    "ib_umad",
    "mlx5_ib",
];

/// A path by which counters are read.
#[derive(Clone, Copy, Debug, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ReadPath {
    /// Flow counters, through `ibv_read_counters`.
    Uverbs,
    /// A driver's statistics, through `hw_counters/` and netlink.
    Hwstats,
    /// InfiniBand PortCounters, through `counters/`, umad and the wire.
    Mad,
    /// `read` and `readv` on perf events.
    Perf,
}

impl ReadPath {
    pub const ALL: [Self; 4] = [Self::Uverbs, Self::Hwstats, Self::Mad, Self::Perf];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|probe| probe.name() == name)
    }

    /// Whether its counters are a process's own, and not a device's.
    pub fn is_per_process(self) -> bool {
        match self {
            Self::Uverbs | Self::Perf => true,
            Self::Hwstats | Self::Mad => false,
        }
    }

    /// Whether its counters can saturate and be reset.
    pub fn has_resets(self) -> bool {
        match self {
            Self::Mad => true,
            Self::Uverbs | Self::Hwstats | Self::Perf => false,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Uverbs => "uverbs",
            Self::Hwstats => "hwstats",
            Self::Mad => "mad",
            Self::Perf => "perf",
        }
    }
}

/// One program, and where it is attached.
#[derive(Clone, Debug, Eq, JsonSchema, PartialEq, Serialize)]
pub struct Hook {
    pub probe: ReadPath,
    pub kind: HookKind,
    /// The function or the tracepoint.
    pub target: String,
    /// The module that has the function; null for vmlinux.
    pub module: Option<String>,
    /// The program's name in the eBPF object.
    #[serde(skip)]
    pub program: &'static str,
    /// If the probe can do without it: what is then missing. Hooks that share this go together.
    #[serde(skip)]
    pub part: Option<&'static str>,
    /// Whether it alone sees a call begin, so that nothing else would notice if it did not run.
    #[serde(skip)]
    pub is_sole_witness: bool,
}

impl Hook {
    /// The target as a kprobe names it. With its module, another module's namesake is no obstacle.
    pub fn qualified_target(&self) -> String {
        match &self.module {
            Some(module) => format!("{module}:{}", self.target),
            None => self.target.clone(),
        }
    }
}

impl From<&Hook> for Attachment {
    fn from(hook: &Hook) -> Self {
        Self {
            probe: hook.probe.name(),
            kind: hook.kind,
            target: hook.target.clone(),
            module: hook.module.clone(),
        }
    }
}

impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Attachment::from(self).fmt(f)
    }
}

/// An offset that the program is given.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Offset {
    /// The member, such as `file.private_data`; or a type alone, whose size is then meant.
    pub path: &'static str,
    /// In bytes.
    pub offset: Bytes,
    /// The name that the program has for it.
    #[serde(skip)]
    pub global: &'static str,
}

/// What the user has ruled out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Plan as for a kernel that has no fentry and fexit.
    pub no_fexit: bool,
    /// Plan as for a kernel that has no kprobes.
    pub no_kprobes: bool,
    /// Plan as for a kernel that never preempts its own code.
    pub no_rescue: bool,
}

/// What one probe does on one kernel, and what stands in its way.
#[derive(Clone, Debug)]
pub struct Plan {
    pub probe: ReadPath,
    /// In the order in which to attach them.
    pub hooks: Vec<Hook>,
    pub offsets: Vec<Offset>,
    pub obstacles: Vec<Obstacle>,
}

impl Plan {
    pub fn new(kernel: &Kernel, probe: ReadPath, options: Options) -> Self {
        let mut planner = Planner::new(kernel, probe, options);
        if let Some(arch) = planner.basics() {
            match probe {
                ReadPath::Uverbs => uverbs::plan(&mut planner, arch),
                ReadPath::Hwstats => hwstats::plan(&mut planner),
                ReadPath::Mad => mad::plan(&mut planner),
                ReadPath::Perf => perf::plan(&mut planner),
            }
        }
        planner.finish()
    }
}
