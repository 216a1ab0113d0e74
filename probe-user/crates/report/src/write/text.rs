//! Writes a document as text for a terminal.

use std::iter;

use annotate_snippets::Renderer;

use super::terminal::{GUTTER, Terminal};
use crate::document::{
    Block, Cell, Diagnostic, Document, Listing, Matrix, Row, Section, Span, Table, TextLayout, Tone,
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
        Block::Matrix(content) => matrix(out, indent, content),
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

/// The grid follows the diagnostics, so that it is still on the screen at the end.
fn matrix(out: &mut Terminal, indent: usize, mut matrix: Matrix<'_>) {
    for next in &matrix.diagnostics {
        diagnostic(out, indent, next);
        out.blank_line();
    }
    let (columns, needs_legend) = matrix.compact(MATRIX_WIDTH);
    let titles = || {
        columns
            .iter()
            .map(|column| Tone::Strong.span(&column.title))
    };
    if needs_legend {
        let legend: Vec<[Cell; 2]> = iter::zip(titles(), &columns)
            .map(|(title, column)| [title.into(), column.kernels.join(", ").into()])
            .collect();
        out.columns(indent, &legend);
    }
    let cells = |row: &Row<'_>| -> Vec<Cell> {
        let verdicts = columns.iter().map(|column| {
            let result = row.result(column);
            result.map_or_else(Span::default, |result| {
                Tone::from(result.verdict).span(matrix.cell_text(result))
            })
        });
        let program = Tone::Plain.span(format!("{:INDENT$}{}", "", row.program));
        iter::once(program)
            .chain(verdicts)
            .map(Cell::from)
            .collect()
    };
    for rows in matrix.rows.chunk_by(|a, b| a.input == b.input) {
        let header = iter::once(Tone::Strong.span(rows[0].input)).chain(titles());
        let mut grid = vec![header.map(Cell::from).collect()];
        grid.extend(rows.iter().map(cells));
        out.blank_line();
        out.columns(indent, &grid);
    }
}

fn diagnostic(out: &mut Terminal, indent: usize, diagnostic: &Diagnostic<'_>) {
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
    fields.extend(diagnostic.places().map(|place| field("in", place)));
    fields.push(field("help", finding.help.clone()));
    out.columns(indent, &fields);
}
