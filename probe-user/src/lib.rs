//! Kernel struct layouts from BTF.
//!
//! Rust eBPF has no CO-RE. A program that has to run on many kernels takes each offset as a
//! read-only global, and its loader finds the offset on the kernel at hand:
//!
//! ```no_run
//! let offset: u64 = kcompat::offset_of("perf_event.attr.read_format")?;
//! # Ok::<(), anyhow::Error>(())
//! ```
//!
//! [`Layouts`] does the same for many members, and for kernels other than the running one.

mod api;

pub use api::{Layouts, offset_of};
