//! `check` on eBPF objects and locks, its config, and its reports. `guest/loads.rs` loads the same objects.
#![cfg(test)]

#[path = "../common/mod.rs"]
mod common;

mod bad_input;
mod ci;
mod config;
mod evidence;
mod limits;
mod lock;
mod records;
mod relocations;
mod rust;
mod verdicts;

/// Three bundled kernels, of which the first has `task_struct.state`.
const THREE: &str = "-k 5.10 -k 6.1 -k 6.12-amd64-generic";
