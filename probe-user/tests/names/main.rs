//! Kernels by name, from repositories that the tests make and serve on loopback.

#![cfg(test)]

#[path = "../common/mod.rs"]
mod common;
#[allow(dead_code, reason = "this target uses only some helpers")]
#[path = "../files/tools.rs"]
mod tools;

mod apt;
mod caching;
mod commands;
mod debian;
mod faults;
mod mirror;
mod rpm;
mod server;
mod transport;
