//! The forms in which kernels come, good and bad, and the cache behind them.

#![cfg(test)]

#[path = "../common/mod.rs"]
mod common;

mod bad_input;
mod boot;
mod cache;
mod copies;
mod distributions;
mod forms;
mod images;
mod interrupted;
mod labels;
mod limits;
mod modules;
mod packages;
mod properties;
mod roots;
mod rules;
mod run;
mod shared;
mod symbols;
mod tools;
