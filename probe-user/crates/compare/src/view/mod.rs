//! The results in each format.

mod change;
pub mod diff;
mod map;
pub mod show;
