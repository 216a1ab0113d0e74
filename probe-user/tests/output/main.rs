//! `diff` and `report`, output files, and the docs.
#![cfg(test)]

#[path = "../common/mod.rs"]
mod common;

mod changes;
mod diff;
mod files;
mod manual;
mod report;
mod streaming;
