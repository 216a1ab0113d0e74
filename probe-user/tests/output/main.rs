//! What people and other programs get: diffs, summaries, pages, metrics, packages and the manual.
#![cfg(test)]

#[path = "../common/mod.rs"]
mod common;

mod changes;
mod diff;
mod files;
mod manual;
mod report;
