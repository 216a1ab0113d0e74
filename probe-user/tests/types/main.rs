//! What kcompat says of kernels: `show`, `check`, `kernels`, `import`, and the formats of those.

#![cfg(test)]

#[path = "../common/mod.rs"]
mod common;

mod cases;
mod check;
mod formats;
mod functions;
mod import;
mod oracle;
mod properties;
mod show;
mod unseen;
mod words;
