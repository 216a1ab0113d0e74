//! Builds, fixtures and the QEMU lab for kcompat's developers.
//!
//! `cargo xtask` is a thin binary over this library, and kcompat's tests use it directly.
//! `docs/development.md` is the manual.

#![warn(missing_docs)]

pub mod accuracy;
pub mod action;
pub mod bench;
pub mod cache;
pub mod debian;
pub mod demo;
pub mod dist;
mod dwarf;
pub mod ebpf;
mod files;
pub mod fixtures;
pub mod fuzz;
pub mod go;
pub mod guest_programs;
pub mod kubernetes;
pub mod lab;
pub mod lint;
pub mod mirrors;
mod process;
pub mod programs;
pub mod reads;
pub mod relocations;
pub mod rules;
pub mod system;
pub mod test;
pub mod vm;
pub mod workspace;
