//! Writes a document as text for a terminal.

use std::iter;

use annotate_snippets::Renderer;

use super::terminal::{GUTTER, Terminal};
use crate::document::{
    Block, Cell, Document, Explanation, Listing, Matrix, Row, Section, Span, Table, TextLayout,
    Tone,
};

const INDENT: usize = 2;
/// The room for the titles of a matrix's columns.
const MATRIX_WIDTH: usize = 84;
/// The room for the first cell of a stacked row, which fits any verdict.
const STACKED_WIDTH: usize = 7;

/// A document with no blocks gives no text at all, as `diff` does for equal files.
pub fn render(document: Document<'_>, colour: bool) -> String {
    let mut blocks = document.blocks.peekable();
    if blocks.peek().is_none() {
        return String::new();
    }
    let mut out = Terminal {
        colour,
        output: String::new(),
    };
    if let Some(heading) = &document.heading {
        out.line(0, Tone::Strong, heading);
    }
    for next in blocks {
        out.blank_line();
        block(&mut out, 0, next);
    }
    if let Some(conclusion) = &document.conclusion {
        out.blank_line();
        out.line(0, conclusion.tone, &conclusion.text);
    }
    out.output
}

fn block(out: &mut Terminal, indent: usize, content: Block<'_>) {
    match content {
        Block::Section(content) => section(out, indent, content),
        Block::Details { body, .. } => body.into_iter().for_each(|next| block(out, indent, next)),
        Block::Paragraph(span) => out.paragraph(indent, span.tone, &span.text),
        Block::Log(lines) => {
            for line in &lines {
                out.line(indent, Tone::Plain, line);
            }
        }
        Block::List(items) | Block::Names(items) => {
            for item in &items {
                out.paragraph(indent, Tone::Plain, item);
            }
        }
        Block::Table(content) => table(out, indent, content),
        Block::Listings(all) => all.iter().for_each(|next| listing(out, indent, next)),
        Block::Matrix(content) => matrix(out, indent, &content),
        Block::Explanation(content) => explanation(out, indent, content),
        Block::Figure(_) => {}
    }
}

/// Only the innermost sections are indented. A blank line sets off the title of the others.
fn section(out: &mut Terminal, mut indent: usize, section: Section<'_>) {
    let (title, remark) = (section.title, section.remark);
    labelled(
        out,
        indent,
        Tone::Strong.span(title),
        Tone::Caution.span(remark),
    );
    if section
        .body
        .iter()
        .any(|next| matches!(next, Block::Section(_)))
    {
        out.blank_line();
    } else {
        indent += INDENT;
    }
    for next in section.body {
        block(out, indent, next);
    }
}

/// Writes `text` wrapped beside `label`.
fn labelled(out: &mut Terminal, indent: usize, label: Span, text: Span) {
    out.columns(indent, &[[label.into(), text.into()]]);
}

fn field(name: &str, value: impl Into<Cell>) -> [Cell; 2] {
    [Tone::Faint.span(name).into(), value.into()]
}

fn table(out: &mut Terminal, indent: usize, table: Table) {
    let (header, mut rows) = (table.header, table.rows);
    match table.layout {
        TextLayout::Header => {
            let title = |title: &&str| Tone::Faint.span(title.to_uppercase()).into();
            rows.insert(0, header.iter().map(title).collect());
            out.columns(indent, &rows);
        }
        TextLayout::Omitted => {}
        TextLayout::NoHeader => out.columns(indent, &rows),
        TextLayout::Caption => {
            out.line(indent, Tone::Faint, &format!("{}:", header[0]));
            out.columns(indent + INDENT, &rows);
        }
        TextLayout::Stacked => {
            for row in rows {
                let label = row[0]
                    .tone()
                    .span(format!("{:STACKED_WIDTH$}", row[0].text()));
                labelled(out, indent, label, row[1].tone().span(row[1].text()));
                let fields: Vec<_> = iter::zip(&header, row)
                    .skip(2)
                    .filter(|(_, cell)| !cell.text().is_empty())
                    .map(|(title, cell)| field(&title.to_lowercase(), cell))
                    .collect();
                out.columns(indent + STACKED_WIDTH + GUTTER, &fields);
            }
        }
    }
}

fn listing(out: &mut Terminal, indent: usize, listing: &Listing<'_>) {
    out.blank_line();
    let kernels = Tone::Faint.span(listing.kernels.join(", "));
    labelled(out, indent, Tone::Caution.span(&listing.key), kernels);
    for line in &listing.lines {
        out.line(indent + listing.key.len() + GUTTER, Tone::Plain, line);
    }
}

fn matrix(out: &mut Terminal, indent: usize, matrix: &Matrix<'_>) {
    let (columns, needs_legend) = matrix.compact(MATRIX_WIDTH);
    let titles = || {
        columns
            .iter()
            .map(|column| Tone::Strong.span(&column.title))
    };
    if needs_legend {
        let legend: Vec<[Cell; 2]> = iter::zip(titles(), &columns)
            .map(|(title, column)| [title.into(), matrix.legend_text(column).into()])
            .collect();
        out.columns(indent, &legend);
        out.blank_line();
    }
    let cells = |row: &Row<'_>| -> Vec<Cell> {
        let verdicts = columns.iter().map(|column| {
            let result = row.result(column);
            result.map_or_else(Span::default, |result| {
                Tone::from(result.verdict).span(matrix.cell_text(result))
            })
        });
        let title = match row.program {
            Some(_) => Tone::Plain.span(format!("{:INDENT$}{}", "", row.title)),
            None => Tone::Strong.span(&row.title),
        };
        iter::once(title).chain(verdicts).map(Cell::from).collect()
    };
    if !matrix.folder.is_empty() {
        out.line(indent, Tone::Faint, &format!("In {}", matrix.folder));
    }
    let header = iter::once(Span::default()).chain(titles());
    let mut grid = vec![header.map(Cell::from).collect()];
    grid.extend(matrix.rows.iter().map(cells));
    out.columns(indent, &grid);
}

fn explanation(out: &mut Terminal, indent: usize, explanation: Explanation<'_>) {
    let diagnostic = &explanation.diagnostic;
    let finding = diagnostic.finding;
    let title = Tone::from(finding.verdict).span(diagnostic.title());
    labelled(out, indent, title, Tone::Strong.span(&finding.message));
    let indent = indent + INDENT;
    if let Some(location) = &finding.location {
        out.line(indent, Tone::Faint, &format!("--> {location}"));
    }
    let renderer = if out.colour {
        Renderer::styled()
    } else {
        Renderer::plain()
    };
    for line in diagnostic.snippet(&renderer) {
        out.raw_line(indent, &line);
    }
    let subject = diagnostic.unstated_subject();
    let mut fields = Vec::from_iter(subject.map(|subject| field("subject", subject.to_owned())));
    fields.extend(diagnostic.notes().map(|note| field("note", note)));
    fields.extend(
        finding
            .log
            .iter()
            .enumerate()
            .map(|(index, line)| field(if index == 0 { "log" } else { "" }, line.clone())),
    );
    fields.extend(
        explanation
            .places
            .into_iter()
            .map(|place| field("in", place)),
    );
    fields.push(field("help", finding.help.clone()));
    out.columns(indent, &fields);
}
