//! Types across kernels: `show`, `kernels`, `import` and the formats that they write.

#![cfg(test)]

#[path = "../common/mod.rs"]
mod common;
