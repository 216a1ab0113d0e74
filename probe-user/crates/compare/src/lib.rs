//! Compares type layouts across kernels.
//!
//! - [`type_diff`] compares two types. The three commands are built on it.
//! - [`show`] follows names across many kernels, and groups their definitions by layout.
//! - [`diff`] lists the changes between two kernels, and traces each to its root cause.
//! - [`lock`] writes layouts to a lock file, and checks kernels against one.
//! - [`view`] renders the results of `show` and `diff`.

pub mod diff;
pub mod lock;
mod missing;
pub mod show;
pub mod type_diff;
pub mod view;
