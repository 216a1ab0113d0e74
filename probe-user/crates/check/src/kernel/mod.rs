//! What the rules know about a kernel, and what its files leave open.

mod facts;
mod gaps;
mod require;
mod rules;
mod similar;

pub use self::facts::{ChangedEnumerators, KernelFacts};
