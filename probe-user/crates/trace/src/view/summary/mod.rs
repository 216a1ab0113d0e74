//! What `report` found.

pub mod csv;
pub mod json;
mod plot;
mod tables;

use anyhow::Result;
use kcompat_report::{
    Format,
    html::Html,
    json::KernelEntry,
    markdown::Markdown,
    text::{FAINT, PLAIN, STRONG, Text},
    words::count,
};

use self::tables::Table;
use crate::summary::Summary;

pub fn render(summary: &Summary, format: Format) -> Result<String> {
    Ok(match format {
        Format::Text { colour } => as_text(summary, colour),
        Format::Json => kcompat_report::json::render::<KernelEntry<'_>>(
            &[],
            json::Body::new(summary),
            &summary.errors,
        )?,
        Format::Markdown => as_markdown(summary),
        Format::Html => as_html(summary),
        _ => return Err(format.refusal()),
    })
}

fn totals(summary: &Summary) -> String {
    let sum = |field: fn(&crate::summary::Recording) -> u64| {
        summary
            .recordings
            .iter()
            .map(field)
            .fold(0, u64::saturating_add)
    };
    format!(
        "{}, {}, {} failed, {} lost",
        count(sum(|one| one.reads), "read"),
        count(sum(|one| one.resets), "reset"),
        sum(|one| one.failed),
        sum(|one| one.lost)
    )
}

fn as_text(summary: &Summary, colour: bool) -> String {
    let mut text = Text::new(colour);
    for Table {
        title,
        header,
        rows,
    } in tables::all(summary)
    {
        text.line(STRONG, title);
        let header = header
            .iter()
            .map(|name| (FAINT, name.to_uppercase()))
            .collect();
        let rows = rows
            .into_iter()
            .map(|row| row.into_iter().map(|cell| (PLAIN, cell)).collect());
        text.table(2, &std::iter::once(header).chain(rows).collect::<Vec<_>>());
        text.gap();
    }
    text.line(STRONG, &totals(summary));
    text.finish()
}

fn as_markdown(summary: &Summary) -> String {
    let mut document = Markdown::default();
    document.heading(2, &totals(summary));
    summary
        .warnings()
        .iter()
        .for_each(|warning| document.paragraph(&format!("Warning: {warning}")));
    for Table {
        title,
        header,
        rows,
    } in tables::all(summary)
    {
        document.heading(3, title);
        document.table(&header, rows);
    }
    document.problems(&summary.errors);
    document.finish()
}

fn as_html(summary: &Summary) -> String {
    let mut page = Html::new("kcompat report", &totals(summary));
    page.filter("Filter by host, process or counter");
    page.problems(&summary.errors);
    for warning in summary.warnings() {
        page.open("p", "card")
            .element("b", "warn", "! ")
            .text(&warning)
            .close();
    }
    for Table {
        title,
        header,
        rows,
    } in tables::all(summary)
    {
        if title == tables::COUNTERS {
            plot::all(&mut page, summary);
        }
        page.element("h2", "", title)
            .table_of("item", &header, rows);
    }
    page.finish()
}
