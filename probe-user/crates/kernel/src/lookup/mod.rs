//! Finding types, members, functions and tracepoints in a kernel by the names that users type.

mod member;
mod presence;
mod query;
mod search;
mod suggest;
mod syntax;
mod tracepoint;

pub use self::{
    member::find_member,
    presence::{Lookup, Presence, look_up, why_replaced},
    query::Query,
    search::{Definition, Hits, ItemKind, search},
    suggest::{Suggestions, suggest},
    tracepoint::arguments as tracepoint_arguments,
};
