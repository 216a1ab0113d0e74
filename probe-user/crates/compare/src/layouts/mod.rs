//! Comparing types. `docs/layouts.md` defines when two layouts are the same.

mod axes;
mod change;
mod compare;
mod page;
mod partner;
pub mod phrase;

pub use self::{
    axes::{Axis, Line, Stop},
    change::{Change, What},
    compare::{Limits, compare, compare_within},
    page::{Difference, Item, Layout, Page, Variant},
    partner::{Partners, are_related, is_unseen, partners},
};
