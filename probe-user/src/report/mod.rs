//! Results as text, JSON and Markdown. Renderers return strings and print nothing.

pub mod check;
pub mod doctor;
mod json;
pub mod kernels;
mod markdown;
pub mod show;
mod text;
pub mod trace;

pub use self::{json::schemas, text::clean};

/// A form of output.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Format {
    Text { colour: bool },
    Json,
    Markdown,
}
