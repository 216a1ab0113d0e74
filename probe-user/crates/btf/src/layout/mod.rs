//! A type flattened into members with offsets, and its spelling in C.

mod build;
pub mod pair;
pub mod path;
mod pointee;
mod shape;
mod spell;

pub use self::{
    build::Builder,
    pair::are_alike,
    path::locate,
    pointee::Pointee,
    shape::{Body, Member, Placed, Shape, Spelling, Value},
    spell::declare,
};
