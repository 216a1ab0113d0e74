//! `report`.

use crate::{
    inputs,
    transcript::{snapshot, snapshot_formats},
};

#[test]
fn formats() {
    let formats = ["text", "json", "markdown", "html", "csv"];
    snapshot_formats(
        "report",
        &inputs::sandbox(),
        "report recording-1.jsonl",
        &formats,
    );
}

#[test]
fn callers() {
    let lines = [
        "report recording-1-callers.jsonl",
        "report recording-1-callers.jsonl --format csv",
    ];
    snapshot("report_callers", &inputs::sandbox(), &lines);
}

#[test]
fn damaged_recordings() {
    let sandbox = inputs::sandbox();
    let whole = String::from_utf8(sandbox.read("recording-1.jsonl")).unwrap();
    let lines: Vec<_> = whole.lines().collect();
    let (start, end) = (lines[..4].join("\n"), lines[lines.len() - 1]);
    sandbox.write("cut.jsonl", format!("{start}\n"));
    sandbox.write("damaged.jsonl", format!("{start}\n{{\"type\":\n{end}\n"));
    let lines = [
        "report cut.jsonl",
        "report damaged.jsonl",
        "report lock-1.lock",
    ];
    snapshot("report_damaged", &sandbox, &lines);
}
