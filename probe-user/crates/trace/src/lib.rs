//! Traces the kernel's counter read paths, and summarizes the recordings.
//!
//! Each [`ReadPath`] is a folder in `paths/` with a plan, a decoder and a descriptor. The rest of
//! the crate knows a read path only through its descriptor.
//!
//! 1. `plan/` picks the hooks and offsets for a kernel. [`check`] reports those plans and
//!    [`runtime`] loads them, so `check --builtin` and `trace` cannot disagree.
//! 2. `decode/` turns ring-buffer records into the records of a [`recording`], which [`live`] shows
//!    as tables or as metrics.
//! 3. [`summary`] reads recordings back, for `report`.
//!
//! Only [`runtime`] and [`doctor`] need Linux.
#![cfg_attr(
    not(target_os = "linux"),
    allow(dead_code, reason = "only the runtime uses decoders and hook details")
)]

mod decode;
#[cfg(target_os = "linux")]
pub mod doctor;
pub mod live;
mod object;
mod outcome;
mod paths;
mod plan;
pub mod recording;
pub mod runtime;
pub mod summary;
#[cfg(target_os = "linux")]
mod sys;
pub mod view;

pub use self::{
    decode::devices::rdma_devices,
    object::PreparedObject,
    outcome::{Outcome, Selection, check},
    paths::ReadPath,
    plan::planner::Options,
};
