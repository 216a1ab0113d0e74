//! Compares two types, and describes the changes in words. `docs/layouts.md` defines when two
//! layouts are the same.

mod change;
mod compare;
pub mod describe;
mod matching;

pub use self::{
    change::{Change, ChangeKind},
    compare::compare,
};
pub(crate) use self::{
    compare::{Limits, compare_within, parameter_names},
    matching::{Match, NEW, OLD, are_related, match_definitions, opposite},
};
