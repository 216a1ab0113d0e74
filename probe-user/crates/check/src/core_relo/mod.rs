//! An object's CO-RE relocations on one kernel: their results, and the problems that follow.

mod best_candidate;
mod diagnose;
mod resolve;

pub use self::resolve::{Relocations, Resolution};
