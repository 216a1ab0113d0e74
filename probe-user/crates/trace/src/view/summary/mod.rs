//! The result of `report` as a document, JSON and CSV.

pub mod csv;
pub mod json;
mod plot;
pub(crate) mod tables;
pub(crate) mod units;

use std::collections::BTreeSet;

use anyhow::Result;
use kcompat_report::{
    View,
    document::{Block, Document, Span, Tone},
    json::KernelEntry,
    words::count,
};

use crate::summary::{Recording, Summary};

impl View for Summary {
    fn document(&self) -> Document<'_> {
        let counters = tables::counters(self);
        let plots = counters
            .is_some()
            .then(|| Block::figure(|| plot::draw_all(self)));
        let blocks = [
            tables::recordings(self),
            tables::gaps(self),
            tables::reset_events(self),
            tables::resetters(self),
            tables::falls(self),
            tables::readers(self),
            tables::failures(self),
            tables::losses(self),
            plots,
            counters,
        ];
        Document {
            conclusion: Some(conclusion(self)),
            filter_hint: "Filter by host, process or counter",
            errors: &self.errors,
            warnings: self.warnings(),
            ..Document::new("kcompat report", blocks.into_iter().flatten())
        }
    }

    fn json(&self) -> Result<String> {
        kcompat_report::json::render::<KernelEntry<'_>>(&[], json::Body::new(self), &self.errors)
    }
}

fn conclusion(summary: &Summary) -> Span {
    let mut text = totals(&summary.recordings);
    if summary.falls().iter().len() > 0 {
        text += &format!(
            "; {} with no reset seen",
            count(summary.falls().total, "fall")
        );
    }
    let read_paths: BTreeSet<_> = summary
        .gaps
        .keys()
        .map(|[_, read_path, _]| &**read_path)
        .collect();
    if !read_paths.is_empty() {
        Tone::Bad.span(format!(
            "{text}; NOT TRACED: {}",
            Vec::from_iter(read_paths).join(", ")
        ))
    } else if summary.has_blind_spot() {
        Tone::Bad.span(format!("{text}; a filter matched nothing"))
    } else {
        Tone::Strong.span(text)
    }
}

pub(crate) fn totals(recordings: &[Recording]) -> String {
    let sum =
        |field: fn(&Recording) -> u64| recordings.iter().map(field).fold(0, u64::saturating_add);
    format!(
        "{}, {}, {} failed, {} lost",
        count(sum(|recording| recording.reads), "read"),
        count(sum(|recording| recording.resets), "reset"),
        sum(|recording| recording.failed),
        sum(|recording| recording.lost)
    )
}
