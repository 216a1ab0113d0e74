//! Tracing the kernel's counter read paths.

#[cfg(target_os = "linux")]
pub mod doctor;
pub mod plan;
pub mod runtime;
pub mod summary;
#[cfg(target_os = "linux")]
mod sys;
pub mod view;
