//! What kcompat says of kernels: `show`, `check`, `kernels`, `import`, and the formats of those.

#![cfg(test)]

#[path = "../common/mod.rs"]
mod common;

mod cases;
mod formats;
mod functions;
mod import;
mod properties;
mod ranges;
mod show;
mod words;
