//! The results of `show` and `diff` as documents and JSON.

mod byte_map;
mod change;
pub mod diff;
pub mod show;
