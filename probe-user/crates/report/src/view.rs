//! A command's result, in the formats that all commands have.

use anyhow::Result;

use crate::{document::Document, write};

/// An output format that every [`View`] can be written in.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Format {
    Text { colour: bool },
    Json,
    Markdown,
    Html,
}

/// The presentation of one command's result.
pub trait View {
    /// Returns the result as a person reads it.
    fn document(&self) -> Document<'_>;

    /// Returns the result as a program reads it.
    fn json(&self) -> Result<String>;

    /// Returns the result in `format`.
    fn render(&self, format: Format) -> Result<String> {
        Ok(match format {
            Format::Text { colour } => write::text::render(self.document(), colour),
            Format::Json => self.json()?,
            Format::Markdown => write::markdown::render(self.document()),
            Format::Html => write::html::render(self.document()),
        })
    }
}
