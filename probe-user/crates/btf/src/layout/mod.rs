//! Layouts: a type expanded into its members with their offsets and sizes, and its spelling in C.

mod build;
mod enum_value;
pub mod pair;
pub mod path;
mod pointee;
mod shape;
mod sharing;
mod spelling;
mod walk;

pub use self::{
    build::ShapeBuilder,
    enum_value::EnumValue,
    pair::are_similar_names,
    path::locate,
    pointee::Pointee,
    shape::{Body, FlatMember, Member, Shape, TypeName},
    sharing::ShapePool,
    spelling::{Spelling, declare},
};
