//! What the verifier knows of a number, and how arithmetic and comparisons change that.
//!
//! The verifier refuses what it cannot prove, so these bounds have to be exactly as tight as the
//! kernel's own: tighter would pass a program that it refuses, and looser would fail one that loads.

mod arithmetic;
mod bounds;
mod compare;
mod interval;
#[cfg(test)]
mod tests;

pub use self::{
    arithmetic::compute,
    bounds::Bounds,
    compare::{Comparison, compare},
    interval::Width,
};

/// Answers whether the kernel has a feature.
pub type Has<'a> = &'a dyn Fn(kcompat_releases::feature::Feature) -> bool;
