//! kcompat against other tools: bpftool, clang, Chromium, cmark-gfm, Prometheus, junitparser and
//! the package managers.
//!
//! `cargo xtask test` installs them and runs these tests.
#![cfg(test)]

#[path = "../common/mod.rs"]
mod common;

mod action;
mod bad_objects;
mod builtin;
mod ci_reports;
mod dashboard;
mod dist;
mod escaping;
mod layouts;
mod metrics;
mod missing_evidence;
mod missing_types;
mod pages;
mod relocations;
mod report_growth;
mod shipped;
mod unusual_objects;
mod whole_diff;
