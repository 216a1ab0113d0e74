//! Writes a document as one HTML file that loads nothing else.
//!
//! `page.js` runs the filter box, which hides each element of the class `item` that lacks the
//! words typed, in its text or its `data-words`. Inside a card it narrows the rows of tables and
//! byte maps. It also opens the rows of the matrix.

use annotate_snippets::Renderer;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::{
    document::{
        Block, Cell, Column, Diagnostic, Document, Listing, Matrix, Outcome, Row, Section, Table,
        TextLayout, Tone,
    },
    escape::escape_controls,
    finding::Verdict,
    words::{count, join_limited},
};

const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
/// With more kernels than this, those that have the same findings share a column of the matrix.
const MAX_COLUMNS: usize = 12;
/// How many names the filter shows or hides together.
const NAMES_PER_LINE: usize = 8;
/// How many kernels are named above a listing. Its declaration has them all.
const KERNELS_PER_LISTING: usize = 3;

pub fn render(document: Document<'_>) -> String {
    let conclusion = document.conclusion.map(|span| span.text);
    let subtitle = [document.heading, conclusion, document.subtitle];
    let subtitle: Vec<_> = subtitle.into_iter().flatten().collect();
    let page = html! {
        (DOCTYPE) "\n"
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                style { (PreEscaped(include_str!("page.css"))) }
                title { (document.title) }
            }
            body {
                "\n"
                h1 { (document.title) }
                p.faint { (escape_controls(&subtitle.join(": "))) }
                div.bar {
                    input #filter type="search" placeholder=(document.filter_hint)
                        aria-label=(document.filter_hint);
                    output #shown {}
                }
                @for error in document.errors {
                    p.card { b.fail { "✕ Could not be read: " } (escape_controls(error)) }
                }
                @for warning in &document.warnings {
                    p.card { b.warn { "! " } (escape_controls(warning)) }
                }
                "\n"
                @for next in document.blocks { (block(&next)) "\n" }
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
        "\n"
    };
    page.into_string()
}

fn block(content: &Block<'_>) -> Markup {
    match content {
        Block::Section(content) => section(content),
        Block::Details { summary, body } => html! {
            details.card {
                summary { (summary) }
                @for next in body { (block(next)) }
            }
        },
        Block::Paragraph(span) => html! {
            p class=[class(span.tone)] { (escape_controls(&span.text)) }
        },
        Block::List(items) => html! {
            ul { @for item in items { li { (escape_controls(item)) } } }
        },
        Block::Log(lines) => log(lines),
        Block::Names(names) => html! {
            @for line in names.chunks(NAMES_PER_LINE) {
                div.item { (escape_controls(&line.join(", "))) }
            }
        },
        Block::Table(content) => table(content),
        Block::Listings(listings) => html! {
            div.maps.listings { @for next in listings { (listing(next)) } }
        },
        Block::Matrix(content) => matrix(content),
        Block::Explanation(_) => html! {},
        Block::Figure(draw) => draw(),
    }
}

fn class(tone: Tone) -> Option<&'static str> {
    match tone {
        Tone::Plain => None,
        Tone::Strong => Some("strong"),
        Tone::Faint => Some("faint"),
        Tone::Good => Some("ok"),
        Tone::Caution => Some("warn"),
        Tone::Bad => Some("fail"),
    }
}

fn section(section: &Section<'_>) -> Markup {
    let title = escape_controls(&section.title);
    let remark = |text: &str| {
        html! {
            @if !text.is_empty() { span.remark { (escape_controls(text)) } }
        }
    };
    html! {
        @if let Some(card) = &section.card {
            details.card.item open[card.is_open] {
                summary { b { (title) } (remark(&section.remark)) (remark(&card.preview)) }
                div { @for next in &section.body { (block(next)) } }
            }
        } @else {
            h2 { (title) (remark(&section.remark)) }
            @for next in &section.body { (block(next)) }
        }
    }
}

fn table(table: &Table) -> Markup {
    html! {
        div.scroll {
            table {
                tr { @for title in &table.header { th { (title) } } }
                @for row in &table.rows {
                    tr class=(if table.is_filterable { "item" } else { "part" }) {
                        @for content in row { (cell(content)) }
                    }
                }
            }
        }
    }
}

fn cell(cell: &Cell) -> Markup {
    let all = match cell {
        Cell::Abridged { names, limit } if names.len() > *limit => {
            Some(escape_controls(&names.join(", ")).into_owned())
        }
        _ => None,
    };
    html! {
        td class=[class(cell.tone())] title=[&all] data-words=[&all] {
            (escape_controls(&cell.text()))
        }
    }
}

/// Returns the first of `kernels`, and how many others there are.
fn first_kernels(kernels: &[&str], limit: usize) -> String {
    let labels: Vec<_> = kernels.iter().map(|&label| label.to_owned()).collect();
    escape_controls(&join_limited(&labels, limit)).into_owned()
}

fn listing(listing: &Listing<'_>) -> Markup {
    html! {
        div {
            h3 { (escape_controls(&listing.title)) }
            small.kernels { (first_kernels(&listing.kernels, KERNELS_PER_LISTING)) }
            @if let Some(draw) = &listing.figure { (draw()) }
            details open[listing.figure.is_none()] {
                summary.faint { "As declared on " (count(listing.kernels.len(), "kernel")) }
                p.faint { (escape_controls(&listing.kernels.join(", "))) }
                pre { @for line in &listing.lines { (escape_controls(line)) "\n" } }
            }
        }
    }
}

fn matrix(matrix: &Matrix<'_>) -> Markup {
    let needs_legend = matrix.kernel_count() > MAX_COLUMNS;
    let columns = if needs_legend {
        matrix.merged_columns(|result| (result.appearance(), result.findings))
    } else {
        matrix.columns()
    };
    html! {
        @if needs_legend { (legend(matrix, &columns)) }
        div.scroll.tall {
            table.matrix {
                thead {
                    tr {
                        th { "Program" small { (escape_controls(matrix.folder)) } }
                        @for column in &columns {
                            th title=(escape_controls(&column.kernels.join(", "))) {
                                (escape_controls(&column.title))
                                @if needs_legend { small { (first_kernels(&column.kernels, 1)) } }
                            }
                        }
                    }
                }
                @for row in &matrix.rows { "\n" (matrix_row(matrix, &columns, row)) }
            }
        }
    }
}

fn log(lines: &[String]) -> Markup {
    html! { pre { @for line in lines { (escape_controls(line)) "\n" } } }
}

fn legend(matrix: &Matrix<'_>, columns: &[Column<'_>]) -> Markup {
    let rows = columns
        .iter()
        .map(|column| [column.title.clone(), column.kernels.join(", ")]);
    html! {
        details.card {
            summary {
                (count(matrix.kernel_count(), "kernel")) " in " (count(columns.len(), "column"))
            }
            (table(&Table::new(TextLayout::Header, &["Column", "Kernels"], rows)))
        }
    }
}

/// Returns a program's verdicts, and under them its diagnostics, which a click on a verdict opens.
fn matrix_row(matrix: &Matrix<'_>, columns: &[Column<'_>], row: &Row<'_>) -> Markup {
    let title = escape_controls(&row.title);
    let cells = html! { @for column in columns { (matrix_cell(matrix, row.result(column))) } };
    let Some(program) = row.program else {
        return html! { tbody.input { tr { th { (title) } (cells) } } };
    };
    html! {
        tbody.item data-words=(escape_controls(row.input)) {
            tr { th { code { (title) } } (cells) }
            tr.more {
                td colspan=(columns.len() + 1) {
                    @for next in &matrix.diagnostics {
                        @if let Some(kernels) = next.kernels_of(row.input, program) {
                            (diagnostic(next, kernels))
                        }
                    }
                }
            }
        }
    }
}

fn matrix_cell(matrix: &Matrix<'_>, result: Option<Outcome<'_>>) -> Markup {
    let Some(result) = result else {
        return html! { td {} };
    };
    let sign = match result.verdict {
        Verdict::Ok => "✓",
        Verdict::Warn => "!",
        Verdict::Fail => "✕",
        Verdict::Unknown => "?",
        Verdict::Skipped => "–",
    };
    let text = matrix.cell_text(result);
    html! {
        td class=(result.verdict.name()) {
            @if result.findings.is_empty() { (sign) " " (text) }
            @else { button { (sign) " " (text) } }
        }
    }
}

fn diagnostic(diagnostic: &Diagnostic<'_>, kernels: &[&str]) -> Markup {
    let finding = diagnostic.finding;
    html! {
        div.finding {
            p {
                b class=(finding.verdict.name()) { (diagnostic.title()) }
                " " (escape_controls(&finding.message))
            }
            @if let Some(location) = &finding.location {
                pre {
                    small { (escape_controls(&location.to_string())) }
                    (diagnostic.snippet(&Renderer::plain()).join("\n"))
                }
            }
            @if let Some(subject) = diagnostic.unstated_subject() {
                p { b { "Subject: " } code { (escape_controls(subject)) } }
            }
            @for note in diagnostic.notes() { p { (escape_controls(&note)) } }
            @if !finding.log.is_empty() { (log(&finding.log)) }
            p.faint { "On " (escape_controls(&kernels.join(", "))) }
            p { b { "Help: " } (escape_controls(&finding.help)) }
        }
    }
}
