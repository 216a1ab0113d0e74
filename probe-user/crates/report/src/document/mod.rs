//! The document model that text, Markdown and HTML are written from.
//!
//! A view says what there is to tell, and each writer decides how it looks. All strings in a
//! document are plain text, which the writers escape.

mod block;
mod diagnostic;
mod matrix;
mod span;
mod table;

pub use self::{
    block::{Block, Card, Document, Figure, Listing, Section},
    span::{Span, Tone},
    table::{Cell, Table, TextLayout},
};
pub(crate) use self::{
    diagnostic::{Diagnostic, Explanation},
    matrix::{Column, Matrix, Outcome, Row},
};
