//! The results of `doctor` and `report` as documents, JSON and CSV.

#[cfg(target_os = "linux")]
pub mod doctor;
pub mod summary;
