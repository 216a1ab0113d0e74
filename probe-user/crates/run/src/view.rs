//! A row for each kernel, and the output of the runs that did not pass.

use anyhow::Result;
use kcompat_kernel::Kernel;
use kcompat_report::{
    View,
    document::{Block, Cell, Document, Span, Table, TextLayout, Tone},
    json::{self, KernelEntry},
    words::count,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::result::{Outcome, RunResult};

/// How many of a stream's last lines are shown, unless all output is asked for.
const MAX_LINES: usize = 100;

/// The fields of `run`'s JSON.
#[derive(JsonSchema, Serialize)]
pub struct Body<'a> {
    /// The command and its arguments.
    command: &'a [String],
    /// One for each kernel, in their order.
    results: &'a [RunResult],
}

/// The result of `run`.
pub struct RunView<'a> {
    pub kernels: &'a [Kernel],
    pub command: &'a [String],
    pub results: &'a [RunResult],
    /// The inputs that could not be read.
    pub errors: &'a [String],
    /// Whether to show all that was kept of every run's output.
    pub shows_all_output: bool,
}

impl View for RunView<'_> {
    fn document(&self) -> Document<'_> {
        let header = ["Kernel", "Result", "Time", "Reason"];
        let table = Table::new(TextLayout::Header, &header, self.results.iter().map(row));
        // The table comes last, so that it is still on the screen at the end.
        let outputs = self.results.iter().flat_map(|result| self.output(result));
        Document {
            conclusion: Some(self.conclusion()),
            errors: self.errors,
            ..Document::new("kcompat run", outputs.chain([Block::Table(table)]))
        }
    }

    fn json(&self) -> Result<String> {
        let (command, results) = (self.command, self.results);
        json::render::<KernelEntry<'_>>(self.kernels, Body { command, results }, self.errors)
    }
}

impl RunView<'_> {
    fn conclusion(&self) -> Span {
        let is_passed = |result: &&RunResult| result.outcome == Outcome::Passed;
        let (passed, all) = (
            self.results.iter().filter(is_passed).count(),
            self.results.len(),
        );
        let tone = if passed == all && self.errors.is_empty() {
            Tone::Good
        } else {
            Tone::Bad
        };
        tone.span(format!("passed in {passed} of {}", count(all, "kernel")))
    }

    /// Returns a section for each of the run's streams that has text.
    fn output(&self, result: &RunResult) -> Vec<Block<'static>> {
        let is_shown = self.shows_all_output || result.outcome != Outcome::Passed;
        let streams = [
            ("standard output", &result.stdout, is_shown),
            ("standard error", &result.stderr, is_shown),
            ("console", &result.console, true),
        ];
        let shown = streams
            .into_iter()
            .filter(|(_, text, is_shown)| *is_shown && !text.is_empty());
        let section = |(name, text, _): (_, &String, _)| {
            Block::section(format!("{}: {name}", result.kernel), self.last_lines(text))
        };
        shown.map(section).collect()
    }

    fn last_lines(&self, text: &str) -> Vec<Block<'static>> {
        let hidden = if self.shows_all_output {
            0
        } else {
            text.lines().count().saturating_sub(MAX_LINES)
        };
        let note = (hidden > 0).then(|| {
            let note = format!("--show-output shows {} before these", count(hidden, "line"));
            Block::Paragraph(Tone::Faint.span(note))
        });
        // The writers would escape a tab, as they do every control character.
        let lines = text
            .lines()
            .skip(hidden)
            .map(|line| line.replace('\t', "    "));
        note.into_iter()
            .chain([Block::Log(lines.collect())])
            .collect()
    }
}

fn row(result: &RunResult) -> [Cell; 4] {
    let outcome = match result.outcome {
        Outcome::Passed => Tone::Good.span("passed"),
        Outcome::Failed => Tone::Bad.span("failed"),
        Outcome::TimedOut => Tone::Bad.span("timed out"),
        Outcome::Panicked => Tone::Bad.span("panicked"),
        Outcome::NotRun => Tone::Caution.span("could not run"),
    };
    let time = result.seconds.map(|seconds| format!("{seconds:.1} s"));
    [
        result.kernel.clone().into(),
        outcome.into(),
        time.unwrap_or_default().into(),
        result.reason.clone().unwrap_or_default().into(),
    ]
}
