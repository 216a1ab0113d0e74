//! What each Linux release added to eBPF: the facts that a kernel's own files do not reveal.
//!
//! Every table that goes by release is in this crate, with the kernel source that it comes from.
//! [`backports`] places a kernel in a [`ReleaseRange`], which the other tables are then asked about.
//! They answer `None` where the releases of the range disagree. Those in `tables/` are derived from
//! Linux's source, and give way to a kernel's [`OwnRules`].

pub mod backports;
pub mod config;
#[macro_use]
pub mod feature;
pub mod helpers;
pub mod hooks;
pub mod jit;
pub mod kfuncs;
pub mod lists;
pub mod map_shapes;
pub mod maps;
mod options;
mod own;
mod release;
pub mod renamed_options;
pub mod syscalls;
mod table;
pub mod tracing;
pub mod uapi;
pub mod verifier;

pub use self::{
    own::OwnRules,
    release::{Release, ReleaseRange},
    table::NEWEST,
};
