//! What each Linux release added to eBPF: the facts that a kernel's own files do not reveal.
//!
//! Every table that goes by release is in this crate, with the kernel source that it comes from.
//! [`backports`] places a kernel in a [`ReleaseRange`], which the other tables are then asked about.
//! They answer `None` where the releases of the range disagree.

pub mod backports;
pub mod config;
#[macro_use]
pub mod feature;
pub mod helpers;
pub mod hooks;
pub mod kfuncs;
pub mod maps;
mod options;
mod release;
pub mod renamed_options;
pub mod syscalls;
mod table;
pub mod tracing;
pub mod uapi;
pub mod verifier;

pub use self::{
    release::{Release, ReleaseRange},
    table::NEWEST,
};
