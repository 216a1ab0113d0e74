//! The exit status and the output of each command, compared with the files in `expected/`.
//!
//! These tests need only Rust. `INSTA_UPDATE=always` rewrites the files; review their diff.
#![cfg(test)]

#[path = "../common/mod.rs"]
mod common;

mod check;
mod compare;
mod findings;
mod inputs;
mod kernels;
mod manual;
mod report;
mod transcript;

#[test]
fn the_committed_test_programs_match_their_sources() {
    xtask::ebpf::test_objects::check().unwrap();
}
