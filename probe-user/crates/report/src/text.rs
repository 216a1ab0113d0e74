//! Text for a terminal. Names come from files and processes, and must never act on it.

use std::{borrow::Cow, fmt::Write as _};

use anstyle::{AnsiColor, Style};
use textwrap::core::display_width;

pub use crate::words::count;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// The width that prose is wrapped to.
const WIDTH: usize = 110;

/// `text` with control characters, and those that reverse the direction of writing, as escapes.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    let acts = |letter: char| {
        letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(acts) {
        return text.into();
    }
    let escape = |letter: char| {
        if acts(letter) {
            letter.escape_default().to_string()
        } else {
            letter.to_string()
        }
    };
    text.chars().map(escape).collect::<String>().into()
}

/// One cell of a table.
pub type Cell = (Style, String);

/// Text that is being written.
pub struct Text {
    colour: bool,
    written: String,
}

impl Text {
    pub fn new(colour: bool) -> Self {
        Self {
            colour,
            written: String::new(),
        }
    }

    pub fn line(&mut self, style: Style, text: &str) {
        self.put(style, &escape_controls(text));
        self.end_line();
    }

    /// Ends a paragraph, unless none has begun.
    pub fn gap(&mut self) {
        if !self.written.is_empty() && !self.written.ends_with("\n\n") {
            self.written.push('\n');
        }
    }

    /// Aligned columns. The last cell of each row is wrapped, and does not widen its column.
    pub fn table(&mut self, indent: usize, rows: &[Vec<Cell>]) {
        let mut widths = Vec::new();
        for row in rows {
            let inner = &row[..row.len().saturating_sub(1)];
            widths.resize(widths.len().max(inner.len()), 0);
            for (width, (_, text)) in widths.iter_mut().zip(inner) {
                *width = display_width(&escape_controls(text)).max(*width);
            }
        }
        for (last, inner) in rows.iter().filter_map(|row| row.split_last()) {
            self.pad(indent);
            let mut column = indent;
            for ((style, text), width) in inner.iter().zip(&widths) {
                let text = escape_controls(text);
                self.put(*style, &text);
                // A column that is empty in every row takes no room.
                let room = if *width == 0 { 0 } else { width + 2 };
                self.pad(room - display_width(&text));
                column += room;
            }
            self.wrap(last, column);
        }
    }

    fn wrap(&mut self, (style, text): &Cell, column: usize) {
        let options = textwrap::Options::new(WIDTH.saturating_sub(column).max(WIDTH / 2))
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        for (index, line) in textwrap::wrap(&escape_controls(text), options)
            .iter()
            .enumerate()
        {
            self.pad(if index == 0 { 0 } else { column });
            self.put(*style, line);
            self.end_line();
        }
    }

    fn put(&mut self, style: Style, text: &str) {
        let style = if self.colour && !text.is_empty() {
            style
        } else {
            PLAIN
        };
        let _ = write!(self.written, "{style}{text}{style:#}");
    }

    fn pad(&mut self, width: usize) {
        self.written.extend(std::iter::repeat_n(' ', width));
    }

    fn end_line(&mut self) {
        self.written
            .truncate(self.written.trim_end_matches(' ').len());
        self.written.push('\n');
    }

    pub fn finish(self) -> String {
        self.written
    }
}

/// The name of a layout or a column: A to Z, then AA.
pub fn letter(index: usize) -> String {
    let last = char::from(b'A' + (index % 26) as u8);
    (index / 26).checked_sub(1).map(letter).unwrap_or_default() + &last.to_string()
}
