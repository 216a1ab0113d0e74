//! Flattening, addressing and comparing types. `docs/show.md` defines when two layouts are the same.

mod axes;
mod build;
mod change;
mod compare;
mod member;
mod page;
mod pair;
mod path;
pub mod phrase;
mod presence;
mod query;
mod search;
mod shape;
mod spell;
mod suggest;
mod syntax;
mod tracepoint;

pub use self::{
    axes::{Axis, Line, Stop},
    build::Builder,
    change::{Change, What},
    compare::{Limits, compare, compare_within},
    member::find_member,
    page::{Difference, Item, Layout, Page, partners},
    pair::are_alike,
    path::locate,
    presence::{Presence, look_up},
    query::Query,
    search::{Definition, ItemKind},
    shape::{Body, Member, Placed, Shape, Spelling, is_clipped, is_same_value},
    spell::declare,
    suggest::Suggestions,
    tracepoint::arguments as tracepoint_arguments,
};
