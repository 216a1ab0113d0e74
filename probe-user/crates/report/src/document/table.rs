//! Tables.

use std::borrow::Cow;

use super::span::{Span, Tone};
use crate::words::join_limited;

/// Rows of cells under a header.
pub struct Table {
    pub(crate) layout: TextLayout,
    pub(crate) header: Vec<&'static str>,
    pub(crate) rows: Vec<Vec<Cell>>,
    pub(crate) is_filterable: bool,
}

/// How a terminal shows a table. Markdown and HTML always show a grid with its header.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum TextLayout {
    /// Aligned columns under the header.
    Header,
    /// Aligned columns alone, for cells that explain themselves.
    NoHeader,
    /// Aligned columns, indented under the first column's title.
    Caption,
    /// For wide rows: a line with the first two cells, then a labelled line for each other cell.
    Stacked,
    /// Not at all, as another block says the same there.
    Omitted,
}

impl Table {
    pub fn new<R: IntoIterator<Item: Into<Cell>>>(
        layout: TextLayout,
        header: &[&'static str],
        rows: impl IntoIterator<Item = R>,
    ) -> Self {
        let cells = |row: R| row.into_iter().map(Into::into).collect();
        Self {
            layout,
            header: header.to_vec(),
            rows: rows.into_iter().map(cells).collect(),
            is_filterable: false,
        }
    }

    /// Lets a page's filter hide each row separately.
    pub fn filterable(self) -> Self {
        Self {
            is_filterable: true,
            ..self
        }
    }
}

/// One cell of a table.
pub enum Cell {
    Span(Span),
    /// Several remarks. In a table's last column, a terminal starts each on a new line.
    List(Vec<String>),
    /// The first few of some names. A page's filter finds them all.
    Abridged {
        names: Vec<String>,
        limit: usize,
    },
}

impl Cell {
    pub(crate) fn tone(&self) -> Tone {
        match self {
            Self::Span(span) => span.tone,
            Self::List(_) | Self::Abridged { .. } => Tone::Plain,
        }
    }

    /// Returns the cell's content as one line.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Span(span) => span.text.as_str().into(),
            Self::List(items) => items.join("; ").into(),
            Self::Abridged { names, limit } => join_limited(names, *limit).into(),
        }
    }
}

impl From<Span> for Cell {
    fn from(span: Span) -> Self {
        Self::Span(span)
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Tone::Plain.span(text).into()
    }
}
