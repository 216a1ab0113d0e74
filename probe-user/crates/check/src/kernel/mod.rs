//! What the rules know about a kernel, and what its files leave open.

mod facts;
mod gaps;
mod require;
mod similar;

pub use self::facts::KernelFacts;
