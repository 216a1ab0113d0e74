//! Results in each form of output. Renderers return strings and print nothing.

mod code;
mod finding;
pub mod html;
pub mod json;
pub mod kernels;
pub mod markdown;
mod result;
pub mod text;
pub mod verdicts;
pub mod words;

pub use self::{
    code::Code,
    finding::{Finding, Location, Verdict},
    result::{Attachment, BUILTIN, CheckResult, HookKind, Offset, RelocationResult},
    text::escape_controls,
};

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
    pub fn refusal(self) -> anyhow::Error {
        anyhow::anyhow!("this result cannot be written as {self:?}")
    }
}
