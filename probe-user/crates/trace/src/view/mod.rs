//! The results in each format.

#[cfg(target_os = "linux")]
pub mod doctor;
pub mod summary;
