//! What the verifier tracks and demands, by release.

pub mod context;
pub mod maps;
mod rules;
pub mod tracepoints;

pub use self::rules::*;
