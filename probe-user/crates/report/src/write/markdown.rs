//! Writes a document as GitHub-flavoured Markdown.

use std::iter;

use annotate_snippets::Renderer;

use crate::{
    document::{Block, Cell, Document, Explanation, Matrix},
    escape::escape_controls,
};

/// The room for the titles of a matrix's columns.
const MATRIX_WIDTH: usize = 140;
/// The output is a part of a larger page, such as a CI job's summary, so it has no `#` heading.
const TOP_LEVEL: usize = 2;

pub fn render(document: Document<'_>) -> String {
    let mut out = Markdown::default();
    let mut level = TOP_LEVEL;
    if let Some(conclusion) = &document.conclusion {
        let topic = document.heading.as_deref().unwrap_or(document.title);
        out.heading(level, &format!("{topic}: {}", conclusion.text));
        level += 1;
    }
    for warning in &document.warnings {
        out.paragraph(&format!("Warning: {warning}"));
    }
    out.blocks(level, document.blocks);
    if !document.errors.is_empty() {
        out.table_header(["Could not be read"]);
        document.errors.iter().for_each(|error| out.row([error]));
    }
    out.output
}

#[derive(Default)]
struct Markdown {
    output: String,
}

impl Markdown {
    /// Writes `blocks`, with their outermost headings at `level`.
    fn blocks<'a>(&mut self, level: usize, blocks: impl IntoIterator<Item = Block<'a>>) {
        for block in blocks {
            match block {
                Block::Section(section) => {
                    let title = format!("{} {}", section.title, section.remark);
                    self.heading(level, title.trim_end());
                    self.blocks(level + 1, section.body);
                }
                Block::Details { body, .. } => self.blocks(level, body),
                Block::Paragraph(span) => self.paragraph(&span.text),
                Block::List(items) => {
                    self.blank_line();
                    items.iter().for_each(|item| self.line("- ", item));
                }
                Block::Log(lines) => self.code("", &lines),
                Block::Names(names) => self.paragraph(&names.join(", ")),
                Block::Table(table) => {
                    self.table_header(table.header);
                    for row in &table.rows {
                        self.row(row.iter().map(Cell::text));
                    }
                }
                Block::Listings(listings) => {
                    for listing in listings {
                        self.heading(level, &listing.title);
                        self.paragraph(&format!("On {}.", listing.kernels.join(", ")));
                        self.code("c", &listing.lines);
                    }
                }
                Block::Matrix(matrix) => self.matrix(&matrix),
                Block::Explanation(explanation) => self.explanation(level, &explanation),
                Block::Figure(_) => {}
            }
        }
    }

    fn matrix(&mut self, matrix: &Matrix<'_>) {
        let (columns, needs_legend) = matrix.compact(MATRIX_WIDTH);
        if matrix.rows.is_empty() {
            return;
        }
        let subject = match matrix.folder {
            "" => "Subject".to_owned(),
            folder => format!("In {folder}"),
        };
        let titles = columns.iter().map(|column| column.title.as_str());
        self.table_header([&subject, "Program"].into_iter().chain(titles));
        for row in &matrix.rows {
            let results = columns.iter().map(|column| row.result(column));
            let verdicts = results
                .map(|result| result.map_or_else(String::new, |result| matrix.cell_text(result)));
            let names = match row.program {
                Some(_) => ["", &row.title],
                None => [&row.title, "(all)"],
            };
            self.row(names.map(str::to_owned).into_iter().chain(verdicts));
        }
        if needs_legend {
            self.table_header(["Column", "Kernels"]);
            for column in &columns {
                self.row([&column.title, &matrix.legend_text(column)]);
            }
        }
    }

    fn explanation(&mut self, level: usize, explanation: &Explanation<'_>) {
        let Explanation { diagnostic, places } = explanation;
        let finding = diagnostic.finding;
        let title = format!("{}: {}", diagnostic.level(), finding.code.name());
        self.heading(level, &title);
        let mut found = vec![finding.message.clone()];
        let subject = diagnostic.unstated_subject();
        found.extend(subject.map(|subject| format!("subject: {subject}")));
        found.extend(diagnostic.notes());
        self.table_header(["Found", "On", "What to do"]);
        self.row([&found.join("; "), &places.join("; "), &finding.help]);
        if let Some(location) = &finding.location {
            let mut lines = vec![location.to_string()];
            lines.extend(diagnostic.snippet(&Renderer::plain()));
            self.code("", &lines);
        }
        if !finding.log.is_empty() {
            self.code("", &finding.log);
        }
    }

    fn heading(&mut self, level: usize, text: &str) {
        self.blank_line();
        self.output.extend(iter::repeat_n('#', level));
        self.line(" ", text);
    }

    fn paragraph(&mut self, text: &str) {
        self.blank_line();
        self.line("", text);
    }

    fn table_header<'a>(&mut self, titles: impl IntoIterator<Item = &'a str>) {
        let titles: Vec<_> = titles.into_iter().collect();
        self.blank_line();
        self.row(&titles);
        self.row(titles.iter().map(|_| "---"));
    }

    fn row(&mut self, cells: impl IntoIterator<Item: AsRef<str>>) {
        for cell in cells {
            self.output += "| ";
            self.text(cell.as_ref());
            self.output += " ";
        }
        self.output += "|\n";
    }

    /// Writes a code block whose fence is longer than any run of backticks in `lines`.
    fn code(&mut self, language: &str, lines: &[String]) {
        let runs = lines.iter().flat_map(|line| line.split(|c| c != '`'));
        let fence = "`".repeat(runs.map(str::len).fold(2, usize::max) + 1);
        self.blank_line();
        self.output.extend([&fence, language, "\n"]);
        for line in lines {
            self.output.extend([&escape_controls(line), "\n"]);
        }
        self.output.extend([&fence, "\n"]);
    }

    fn blank_line(&mut self) {
        if !self.output.is_empty() {
            self.output.push('\n');
        }
    }

    fn line(&mut self, marker: &str, text: &str) {
        self.output += marker;
        self.text(text);
        self.output.push('\n');
    }

    /// Writes `text` with everything escaped that Markdown would take for markup.
    fn text(&mut self, text: &str) {
        let text = escape_controls(text);
        for (at, character) in text.char_indices() {
            let is_markup = match character {
                // An underscore inside a word is not emphasis, and C names are full of them.
                '_' => {
                    !(text[..at].ends_with(char::is_alphanumeric)
                        && text[at + 1..].starts_with(char::is_alphanumeric))
                }
                '>' => at == 0,
                '\\' | '`' | '*' | '[' | ']' | '<' | '|' | '&' | '#' | '~' | '$' => true,
                _ => false,
            };
            if is_markup {
                self.output.push('\\');
            }
            self.output.push(character);
        }
    }
}
