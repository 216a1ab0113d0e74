//! Reads BTF, and turns its types into layouts.
//!
//! - [`Btf`] is the BTF of a vmlinux, a module or an eBPF object. Opening one only finds where each
//!   record starts, and [`Btf::open_indexed`] reads even that from a stored index. Names are looked
//!   up in the raw bytes, and [`Btf::get`] decodes one type at a time.
//! - [`layout`] expands a type into a [`layout::Shape`]: everything that it holds by value, with
//!   offsets and sizes, independent of the BTF that it came from.
//! - [`Alignment`] renumbers one build's BTF like another's, so that a fixture can store the difference.
//! - [`blob`] and [`index`] are the shared bytes and the name index under a `Btf`. The kernel's
//!   other files use them too.
//!
//! Damaged BTF gives an error, never a panic or a hang. This crate writes no file.

mod align;
pub mod blob;
mod btf;
mod decoder;
mod digest;
mod distilled;
pub mod index;
pub mod layout;
mod lookup;
mod module;
mod name_index;
mod query;
mod raw;
mod record;
mod stored_index;
mod subset;
mod sys;
mod tags;
mod trimmed;
mod types;
mod write;

pub use self::{
    align::Alignment,
    btf::Btf,
    digest::Digests,
    distilled::with_distilled_base,
    lookup::{DatasecEntry, NamedType, essential_name},
    name_index::name_key,
    query::Encoding,
    raw::{Header, has_magic},
    tags::DeclarationTag,
    types::{Bits, Bytes, Field, Integer, Kind, MAX_DEPTH, Qualifier, Type, TypeId},
    write::file_header,
};
