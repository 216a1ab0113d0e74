//! Flattening, addressing and comparing types. `docs/show.md` defines when two layouts are the same.

mod axes;
mod build;
mod change;
mod compare;
mod page;
mod pair;
mod path;
mod presence;
mod query;
mod search;
mod shape;
mod spell;
mod suggest;
mod tracepoint;

pub use self::{
    axes::{Axis, Line, Stop},
    build::Builder,
    change::{Change, What},
    compare::compare,
    page::{Difference, Item, Layout, Page},
    path::locate,
    presence::Presence,
    query::Query,
    search::{Definition, ItemKind},
    shape::{Body, Member, Placed, Shape, Spelling},
    suggest::Suggestions,
};
