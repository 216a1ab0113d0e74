//! The recording format: JSON Lines, as `docs/formats.md` describes it.
//!
//! `trace` serializes these types and `report` deserializes them. So that recordings of later
//! versions open too, unknown fields and record types are ignored, nearly every field may be
//! absent, and the values of `probe`, `via`, `attribute` and `cause` are held as text.

mod cgroup;
mod encoder;
mod filter;
mod process;
mod read;
mod read_json;
pub(crate) mod reader;
mod record;
mod skip;
mod text;

pub use self::{
    encoder::Encoder,
    filter::{Filter, Kind},
    process::{Process, ProcessEntry},
    read::{Attribute, Counter, Read, Via},
    record::{Attach, Cause, Detach, End, Lost, Record, SCHEMA, Start},
    skip::Skip,
    text::Text,
};
