//! Kernel struct layouts from BTF.
//!
//! Rust eBPF has no CO-RE. A program that has to run on many kernels takes each offset as a
//! read-only global, and its loader looks the offset up in the running kernel:
//!
//! ```no_run
//! let offset: u64 = kcompat::offset_of("perf_event.attr.read_format")?;
//! # Ok::<(), kcompat::Error>(())
//! ```
//!
//! [`Layouts`] does the same for many members, and for kernels other than the running one.
//! [`Error`] tells a member that is absent from one that cannot be looked up. The library needs no
//! privileges, and writes no file.
//!
//! # Features
//!
//! A loader should depend on this crate with `default-features = false`.
//!
//! | Feature | Adds |
//! |---|---|
//! | `bundled` (default) | The built-in kernels, which [`Layouts::open`] then knows by name. |
//! | `cli` (default) | The `kcompat` binary and its dependencies. |

#![warn(missing_docs)]

mod error;
mod layouts;

pub use self::{
    error::Error,
    layouts::{Layouts, offset_of},
};
