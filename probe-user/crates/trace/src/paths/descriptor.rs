//! The interface between a read path and the rest of the crate.

use kcompat_releases::config::{self, ConfigOption};

use crate::{
    decode::call::Decode,
    plan::planner::{ObjectArch, Planner},
};

/// The usual [`Descriptor::needed_with`].
pub const IB_CORE: (&str, ConfigOption) = ("ib_core", config::INFINIBAND);

/// Whose counters a call reads. Summaries and metrics give each pool its own room.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Pool {
    /// An RDMA device of this host, or one of its ports.
    Local,
    /// A port that is known only by its LID.
    Remote,
    /// A network interface.
    Interface,
    /// The caller. Summaries key these by pid, and metrics by `comm`.
    Process,
}

/// Everything that the rest of the crate knows about one read path.
pub struct Descriptor {
    /// The value of `--probe`, and of `probe` in records and metrics.
    pub(crate) name: &'static str,
    /// One line for `--help`.
    pub(crate) help: &'static str,

    /// Adds the hooks and offsets for a kernel.
    pub(crate) plan: fn(&mut Planner<'_>, ObjectArch),
    /// The modules that the hooks can be in. A trace plans again when one loads or unloads.
    pub(crate) modules: &'static [&'static str],
    /// The RDMA module whose presence makes the read path necessary, and the option that builds it.
    /// A kernel that has it must not pass without the read path.
    pub(crate) needed_with: (&'static str, ConfigOption),
    /// The eBPF maps that only this read path uses, with their sizes. In the other read paths'
    /// copies of the object, these maps get one entry.
    pub(crate) maps: &'static [(&'static str, u32)],
    /// Returns a decoder for the calls that the eBPF programs send.
    pub(crate) decoder: fn() -> Box<dyn Decode>,

    /// Whose counters they are, unless a call addresses a remote port.
    pub(crate) pool: Pool,
    /// Whether the kernel guards the values from other users, so that the metrics must too.
    pub(crate) has_private_values: bool,
    /// Whether reads have a device. `--device` turns off a read path without one.
    pub(crate) has_device: bool,
    /// Whether the counters can saturate and be reset.
    pub(crate) has_resets: bool,
    /// Whether a counter without a `slot` is named by its position, which the live table omits.
    pub(crate) has_positional_names: bool,
    /// The counters that measure data, each with the bytes that one count stands for.
    pub(crate) data_counters: &'static [(&'static str, u32)],
}
