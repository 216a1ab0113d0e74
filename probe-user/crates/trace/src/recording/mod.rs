//! The recording format: JSON Lines, as `docs/formats.md` describes it.
//!
//! `trace` serializes these types and `report` deserializes them. So that recordings of later
//! versions open too, unknown fields and record types are ignored, nearly every field may be
//! absent, and the values of `probe`, `via`, `attribute` and `cause` are held as text.

mod read;
pub(crate) mod reader;
mod record;
mod text;

pub use self::{
    read::{Attribute, Counter, Read, Via},
    record::{Attach, Cause, Detach, End, Filter, Lost, Record, SCHEMA, Skip, Start},
    text::Text,
};
