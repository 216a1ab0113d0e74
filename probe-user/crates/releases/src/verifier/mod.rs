//! What the verifier tracks and demands, by release.

pub mod arguments;
pub mod context;
mod kfuncs;
pub mod maps;
mod rules;

pub use self::{kfuncs::SpecialKfunc, rules::*};
