//! The tools with which a read path picks its hooks and offsets for one kernel.

pub mod argument;
mod caller;
pub mod exit;
pub mod field;
mod findings;
pub mod function;
pub mod hook;
mod member;
pub mod obstacle;
pub mod planner;
pub mod support;
