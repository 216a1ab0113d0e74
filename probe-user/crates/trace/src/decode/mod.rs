//! Turns ring-buffer records into reads: the part that all read paths share.

pub mod bytes;
pub mod call;
pub mod devices;
mod payloads;
pub mod ring;
