//! Reads compressed streams, and walks tar, zip, deb and rpm archives. It knows nothing of kernels.
//!
//! Each format has `has_magic`, which recognises the start of a file, and `walk`, which reads the
//! members that the caller selects into memory. Nothing is written to disk, so a member's path is
//! only a name.

mod compression;
pub(crate) mod deb;
mod entry;
mod find;
mod limit;
mod members;
pub(crate) mod path;
mod peek;
pub(crate) mod rpm;
pub(crate) mod tar;
mod xz;
pub(crate) mod zip;

pub(crate) use self::{
    compression::Compression,
    entry::Entry,
    find::{MAX_DEPTH, find_members},
    limit::Limit,
    peek::peek,
};
pub use self::{
    compression::decompress,
    deb::control_field,
    members::{embedded_stream, for_each_member, is_archive, is_compressed, read_whole},
    path::resolve_below,
};
