//! Tests `show`, `check`, `kernels` and `import` on kernels' types, and their stored and JSON
//! formats.

#![cfg(test)]

#[path = "../common/mod.rs"]
mod common;

mod cases;
mod formats;
mod functions;
mod import;
mod library;
mod properties;
mod ranges;
mod show;
mod words;
