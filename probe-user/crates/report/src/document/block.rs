//! A document and the blocks that it is made of.

use maud::Markup;

use super::{diagnostic::Explanation, matrix::Matrix, span::Span, table::Table};

/// One command's result, as a person reads it.
pub struct Document<'a> {
    /// The command, such as `kcompat diff`.
    pub title: &'static str,
    /// What the whole document is about, such as the two kernels of a diff.
    pub heading: Option<String>,
    /// The totals or the overall answer. A terminal shows them last, and the other formats first.
    pub conclusion: Option<Span>,
    /// A page's subtitle, for a document with no conclusion.
    pub subtitle: Option<String>,
    /// The placeholder in a page's filter box.
    pub filter_hint: &'static str,
    /// The inputs that could not be read. Text leaves them out, since they go to standard error;
    /// Markdown and HTML are read apart from that log.
    pub errors: &'a [String],
    /// Shown where the errors are.
    pub warnings: Vec<String>,
    /// Built as they are written, so that the blocks for a whole kernel are never all in memory.
    pub blocks: Box<dyn Iterator<Item = Block<'a>> + 'a>,
}

impl<'a> Document<'a> {
    pub fn new(title: &'static str, blocks: impl IntoIterator<Item = Block<'a>> + 'a) -> Self {
        Self {
            title,
            heading: None,
            conclusion: None,
            subtitle: None,
            filter_hint: "Filter",
            errors: &[],
            warnings: Vec::new(),
            blocks: Box::new(blocks.into_iter()),
        }
    }
}

/// One part of a document.
pub enum Block<'a> {
    Section(Section<'a>),
    /// Blocks that a page keeps collapsed behind `summary`. The other formats show just the blocks.
    Details {
        summary: &'static str,
        body: Vec<Self>,
    },
    Paragraph(Span),
    List(Vec<String>),
    /// A list that may have thousands of short items, which Markdown and HTML run together.
    Names(Vec<String>),
    Table(Table),
    /// Lines that are shown as they are, in a fixed-width font.
    Log(Vec<String>),
    /// Listings that a page puts side by side, at the top of their section.
    Listings(Vec<Listing<'a>>),
    /// Verdicts by program and kernel, with the diagnostics behind them.
    Matrix(Matrix<'a>),
    /// A page leaves it out, as its matrix opens to each diagnostic.
    Explanation(Explanation<'a>),
    Figure(Figure<'a>),
}

impl<'a> Block<'a> {
    /// Returns a plain section.
    pub fn section(title: impl Into<String>, body: Vec<Self>) -> Self {
        Self::Section(Section {
            title: title.into(),
            remark: String::new(),
            card: None,
            body,
        })
    }

    /// Returns a figure that `draw` makes.
    pub fn figure(draw: impl Fn() -> Markup + 'a) -> Self {
        Self::Figure(Box::new(draw))
    }
}

/// A drawing that only a page has. The other writers never call it, so it costs them nothing.
///
/// It must pass names through [`escape_controls`](crate::escape_controls); maud escapes the rest.
pub type Figure<'a> = Box<dyn Fn() -> Markup + 'a>;

/// Blocks under a heading.
pub struct Section<'a> {
    pub title: String,
    /// A few words that follow the title; may be empty.
    pub remark: String,
    pub card: Option<Card>,
    pub body: Vec<Block<'a>>,
}

/// Makes a section collapsible on a page, and lets the filter hide it as a whole.
pub struct Card {
    /// Whether it starts expanded.
    pub is_open: bool,
    /// A hint at the content for when it is collapsed, such as `3 layouts`; may be empty.
    pub preview: String,
}

impl Card {
    /// On a page with more cards than this, each should start collapsed.
    pub const MAX_OPEN: usize = 8;
}

/// A C declaration, and the kernels that have it.
pub struct Listing<'a> {
    /// The letter by which tables refer to it. A terminal shows this in place of the title.
    pub key: String,
    pub title: String,
    pub kernels: Vec<&'a str>,
    pub lines: Vec<String>,
    /// A drawing of the declaration. A page shows it, and collapses the code.
    pub figure: Option<Figure<'a>>,
}
