//! The three writers of a [`Document`](crate::document::Document).

pub mod html;
pub mod markdown;
mod terminal;
pub mod text;
