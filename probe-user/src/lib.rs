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
//!
//! The items on this page are stable. The modules that it does not show are the inside of the
//! `kcompat` binary, and change without notice.

// Each module uses only those before it.
mod sys;

mod blob;

mod index;

#[doc(hidden)]
pub mod btf;

#[doc(hidden)]
pub mod source;

#[doc(hidden)]
pub mod kernel;

#[doc(hidden)]
pub mod layout;

#[doc(hidden)]
pub mod program;

#[doc(hidden)]
pub mod diff;

#[doc(hidden)]
pub mod lock;

#[doc(hidden)]
pub mod plan;

#[doc(hidden)]
pub mod check;

#[doc(hidden)]
pub mod trace;

#[doc(hidden)]
pub mod doctor;

#[doc(hidden)]
pub mod summary;

#[doc(hidden)]
pub mod report;

mod api;

#[doc(hidden)]
pub mod fuzz;

pub use api::{Layouts, offset_of};
#[doc(hidden)]
pub use blob::{check_mapped_files, guard_mapped_files};
