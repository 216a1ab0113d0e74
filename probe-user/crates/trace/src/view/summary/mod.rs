//! The result of `report` as a document, JSON and CSV.

pub mod csv;
pub mod json;
mod plot;
mod tables;
mod units;

use anyhow::Result;
use kcompat_report::{
    View,
    document::{Block, Document, Tone},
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
            tables::resets(self),
            tables::readers(self),
            tables::losses(self),
            plots,
            counters,
        ];
        Document {
            conclusion: Some(Tone::Strong.span(totals(&self.recordings))),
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

fn totals(recordings: &[Recording]) -> String {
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
