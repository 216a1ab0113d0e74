//! Finds types, members, functions and tracepoints in kernels, by the names that users write.
//!
//! [`Query`] parses a name, [`search()`] finds its definitions in one kernel, and [`Lookup`] decides
//! whether a name without any is absent or unknown.

mod hits;
mod member;
mod presence;
mod query;
mod roots;
mod search;
mod suggest;
mod syntax;
mod tracepoint;

pub use self::{
    hits::{Definition, Hits, ItemKind},
    member::{MemberError, find_member},
    presence::{Lookup, Presence, look_up, why_replaced},
    query::Query,
    roots::{Root, all as roots},
    search::{search, search_roots},
    suggest::{Suggestions, suggest},
    tracepoint::tracepoint_arguments,
};
