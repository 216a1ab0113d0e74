//! Parsers for the evidence: the text files that describe a kernel beyond its types.
//!
//! Each parser takes text that has been through [`crate::text::reader`], and looks lines up in
//! place, so a mapped kallsyms is never copied.

pub mod aliases;
mod config;
mod data;
mod events;
mod kind;
pub mod lines;
mod raw_config;
pub mod record;
mod symbol;
mod symbols;
pub mod system_map;
pub mod tracefs;

pub use self::{
    config::Config,
    data::{Deferred, FileData},
    events::EventList,
    kind::Evidence,
    raw_config::RawConfig,
    symbol::{Symbol, SymbolFormat},
    symbols::Symbols,
};
