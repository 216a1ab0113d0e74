//! What a kernel's own files cannot tell. Every table by version is in this folder.

pub mod config;
pub mod helpers;
pub mod hooks;
pub mod options;
pub mod releases;
pub mod renamed_options;
pub mod syscalls;
pub mod uapi;

pub use self::releases::Release;
