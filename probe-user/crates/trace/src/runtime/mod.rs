//! Loading a plan into the running kernel, and what it then records. Only this module uses aya.

#[cfg(target_os = "linux")]
mod clock;
#[cfg(target_os = "linux")]
mod decode;
#[cfg(target_os = "linux")]
mod globals;
#[cfg(target_os = "linux")]
mod load;
#[cfg(target_os = "linux")]
mod privilege;
#[cfg(target_os = "linux")]
mod probes;
#[cfg(target_os = "linux")]
mod session;
#[cfg(target_os = "linux")]
mod tally;
#[cfg(target_os = "linux")]
mod tracer;
#[cfg(target_os = "linux")]
mod watch;

#[cfg(target_os = "linux")]
pub use self::{
    privilege::{lockdown_mode, require_no_lockdown, require_privileges},
    probes::try_to_attach,
    tracer::Tracer,
    watch::open_host,
};
use crate::plan::Selection;
pub(crate) use crate::recording::{
    Attach, Attribute, Cause, Counter, Detach, End, Filter, Lost, Read, Record, SCHEMA, Skip,
    Start, Via, counted_port,
};

/// The size of each probe's ring buffer, unless the user chooses another.
pub const DEFAULT_RING_KIB: u32 = 8192;

/// How to trace.
#[derive(Clone, Debug)]
pub struct Settings {
    pub selection: Selection,
    pub filter: Filter,
    /// The size of each probe's ring buffer. It is rounded up to a power of two.
    pub ring_bytes: u32,
    /// How many reads and resets to record, at most.
    pub count: Option<u64>,
}

/// Whether `bytes`, a call and then its values, decode.
#[cfg(target_os = "linux")]
pub fn decodes(bytes: &[u8]) -> bool {
    decode::Decoder::new(
        crate::plan::ReadPath::Perf,
        clock::Clock::default(),
        Vec::new(),
    )
    .replay(bytes)
}
