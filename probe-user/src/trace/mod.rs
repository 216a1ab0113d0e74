//! Loading a plan into the running kernel, and what it then records. Only this module uses aya.

#[cfg(target_os = "linux")]
mod clock;
#[cfg(target_os = "linux")]
mod decode;
#[cfg(target_os = "linux")]
mod load;
#[cfg(target_os = "linux")]
mod privilege;
mod record;
#[cfg(target_os = "linux")]
mod tracer;

pub use self::record::{Cause, Counter, End, Filter, Lost, Read, Record, Start};
#[cfg(target_os = "linux")]
pub use self::{privilege::require_privileges, tracer::Tracer};

/// How to trace.
#[derive(Clone, Debug)]
pub struct Settings {
    pub filter: Filter,
    /// The ring buffer's size. It is rounded up to a power of two.
    pub ring_bytes: u32,
    /// How many reads to record, at most.
    pub count: Option<u64>,
}
