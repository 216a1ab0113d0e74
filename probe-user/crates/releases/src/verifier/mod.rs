//! What the verifier tracks and demands, by release.

pub mod context;
mod kfuncs;
pub mod maps;
mod rules;
pub mod tracepoints;

pub use self::{kfuncs::SpecialKfunc, rules::*};
