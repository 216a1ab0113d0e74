//! Results in each form of output. Renderers return strings and print nothing.

mod change;
pub mod check;
pub mod diff;
pub mod doctor;
mod html;
mod json;
pub mod kernels;
mod markdown;
pub mod metrics;
pub mod show;
pub mod summary;
mod text;
pub mod trace;

pub use self::{json::schemas, text::clean};

/// A form of output.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Format {
    Text { colour: bool },
    Json,
    Markdown,
    Html,
    Junit,
    Sarif,
    Csv,
}

impl Format {
    /// The error for a result that has no such form.
    fn refusal(self) -> anyhow::Error {
        anyhow::anyhow!("this result cannot be written as {self:?}")
    }
}
