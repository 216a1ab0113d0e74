//! Turns ring-buffer records into reads: the part that all read paths share.

pub mod bytes;
pub mod call;
mod callers;
pub mod devices;
pub mod namespace;
pub mod netlink;
mod payloads;
pub mod ring;
