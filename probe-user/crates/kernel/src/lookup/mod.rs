//! Finding types, members, functions and tracepoints in a kernel by the names that users type.

mod member;
pub mod presence;
mod query;
pub mod search;
pub mod suggest;
mod syntax;
mod tracepoint;

pub use self::{
    member::find_member,
    presence::{Presence, look_up, why_replaced},
    query::Query,
    search::{Definition, ItemKind},
    suggest::Suggestions,
    tracepoint::arguments as tracepoint_arguments,
};
