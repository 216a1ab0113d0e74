//! `check` on eBPF objects and locks, and its config. `guest/loads.rs` loads the same objects.
#![cfg(test)]

#[path = "../common/mod.rs"]
mod common;

mod baseline;
mod config;
mod evidence;
mod loaders;
mod lock;
mod pointers;
mod records;
mod relocations;
mod restrictions;
mod rust;
mod summary;
mod verdicts;
