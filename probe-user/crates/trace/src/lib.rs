//! Tracing the kernel's counter read paths.

#[cfg(target_os = "linux")]
pub mod doctor;
pub mod live;
mod plan;
pub mod recording;
pub mod runtime;
pub mod summary;
#[cfg(target_os = "linux")]
mod sys;
pub mod view;

pub use self::plan::{Options, Outcome, ReadPath, Selection, check};
