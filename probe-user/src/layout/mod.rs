//! Flattening, addressing and comparing types. `docs/layouts.md` defines when two layouts are the same.

mod axes;
mod build;
mod change;
mod compare;
mod member;
mod page;
mod pair;
mod partner;
mod path;
pub mod phrase;
mod pointee;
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
    page::{Difference, Item, Layout, Page, Variant},
    pair::are_alike,
    partner::{Partners, are_related, is_unseen, partners},
    path::locate,
    pointee::Pointee,
    presence::{Presence, look_up, why_replaced},
    query::Query,
    search::{Definition, ItemKind},
    shape::{Body, Member, Placed, Shape, Spelling, Value},
    spell::declare,
    suggest::Suggestions,
    tracepoint::arguments as tracepoint_arguments,
};
