//! Escaped, coloured and aligned lines for a terminal.

use std::{fmt::Write as _, iter};

use anstyle::{AnsiColor, Style};
use textwrap::{Options, WordSplitter, core::display_width};

use crate::{
    document::{Cell, Tone},
    escape::escape_controls,
};

/// The width that prose is wrapped to.
const WIDTH: usize = 110;
/// The spaces between two columns.
pub const GUTTER: usize = 2;

/// Text that is being written.
pub struct Terminal {
    pub colour: bool,
    pub output: String,
}

impl Terminal {
    /// Writes a line that is never wrapped.
    pub fn line(&mut self, indent: usize, tone: Tone, text: &str) {
        self.pad(indent);
        self.put(tone, &escape_controls(text));
        self.end_line();
    }

    /// Writes a line that is already escaped and coloured.
    pub fn raw_line(&mut self, indent: usize, text: &str) {
        self.pad(indent);
        self.output += text;
        self.end_line();
    }

    /// Writes wrapped text.
    pub fn paragraph(&mut self, indent: usize, tone: Tone, text: &str) {
        self.pad(indent);
        self.wrap(indent, tone, text);
    }

    /// Writes a blank line, except at the start or after another.
    pub fn blank_line(&mut self) {
        if !self.output.is_empty() && !self.output.ends_with("\n\n") {
            self.output.push('\n');
        }
    }

    /// Writes aligned columns. The last cell of each row is wrapped, and does not widen its column.
    pub fn columns<R: AsRef<[Cell]>>(&mut self, indent: usize, rows: &[R]) {
        let rows = rows.iter().filter_map(|row| row.as_ref().split_last());
        let mut widths = Vec::new();
        for (_, leading) in rows.clone() {
            widths.resize(widths.len().max(leading.len()), 0);
            for (width, cell) in widths.iter_mut().zip(leading) {
                *width = display_width(&escape_controls(&cell.text())).max(*width);
            }
        }
        for (last, leading) in rows {
            self.pad(indent);
            let mut column = indent;
            // A column that is empty in every row takes no room.
            for (cell, &width) in leading.iter().zip(&widths).filter(|(_, width)| **width > 0) {
                let text = cell.text();
                let text = escape_controls(&text);
                self.put(cell.tone(), &text);
                self.pad(width + GUTTER - display_width(&text));
                column += width + GUTTER;
            }
            match last {
                Cell::Span(_) | Cell::Abridged { .. } => {
                    self.wrap(column, last.tone(), &last.text())
                }
                Cell::List(items) => {
                    self.wrap(
                        column,
                        Tone::Plain,
                        items.first().map_or("", String::as_str),
                    );
                    for item in items.iter().skip(1) {
                        self.paragraph(column, Tone::Plain, item);
                    }
                }
            }
        }
    }

    /// Ends the current line, which has reached `column`, with `text` wrapped to that column.
    fn wrap(&mut self, column: usize, tone: Tone, text: &str) {
        let options = Options::new(WIDTH.saturating_sub(column).max(WIDTH / 2))
            .break_words(false)
            .word_splitter(WordSplitter::NoHyphenation);
        let text = escape_controls(text);
        for (index, line) in textwrap::wrap(&text, options).iter().enumerate() {
            self.pad(if index == 0 { 0 } else { column });
            self.put(tone, line);
            self.end_line();
        }
    }

    fn put(&mut self, tone: Tone, text: &str) {
        if self.colour && !text.is_empty() {
            let style = style(tone);
            let _ = write!(self.output, "{style}{text}{style:#}");
        } else {
            self.output += text;
        }
    }

    fn pad(&mut self, width: usize) {
        self.output.extend(iter::repeat_n(' ', width));
    }

    fn end_line(&mut self) {
        let end = self.output.trim_end_matches(' ').len();
        self.output.truncate(end);
        self.output.push('\n');
    }
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Strong => Style::new().bold(),
        Tone::Faint => Style::new().dimmed(),
        Tone::Good => AnsiColor::Green.on_default().bold(),
        Tone::Caution => AnsiColor::Yellow.on_default().bold(),
        Tone::Bad => AnsiColor::Red.on_default().bold(),
    }
}
