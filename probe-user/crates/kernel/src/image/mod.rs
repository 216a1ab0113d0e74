//! Extracts BTF from kernel binaries (boot images, ELF files and raw BTF), and recovers their
//! symbols, config and events.
//!
//! Each format has `has_magic`, which recognises the start of a file, and `extract`.

pub mod boot;
pub mod bzimage;
pub mod elf;
pub mod modinfo;
pub mod pe;
pub mod pvh;
pub mod raw_btf;
mod recover;
