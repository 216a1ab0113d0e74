//! Compares two types, and describes the changes in words. `docs/layouts.md` defines when two
//! layouts are the same.

mod change;
mod compare;
pub mod describe;
mod matching;

pub use self::{
    change::{Change, ChangeKind},
    compare::{Limits, compare, compare_within},
    matching::{Match, are_related, lacks_module_btf, match_definitions},
};
