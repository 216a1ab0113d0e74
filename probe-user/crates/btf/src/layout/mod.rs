//! A type flattened into members with offsets, and its spelling in C.

mod build;
pub mod pair;
pub mod path;
mod pointee;
mod shape;
mod spelling;
mod walk;

pub use self::{
    build::ShapeBuilder,
    pair::are_similar_names,
    path::locate,
    pointee::Pointee,
    shape::{Body, EnumValue, FlatMember, Member, Shape},
    spelling::{Spelling, declare},
};
