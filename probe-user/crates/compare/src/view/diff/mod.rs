//! The result of `diff` as a document and JSON.

mod document;
mod grouping;
pub mod json;

pub use self::document::DiffView;
