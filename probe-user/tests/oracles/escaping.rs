//! Names with control characters and markup are escaped in every output format.

use std::process::Command;

use serde_json::json;

use crate::{
    common::{Run, Sandbox, btf::Btf, recording},
    pages,
};

const HOSTILE_NAME: &str = "=1+1\u{1b}[2J<img/src=x>\"'&|[a](b)`\u{202e}]]>\n#";

/// Returns commands whose output has `HOSTILE_NAME` as a label, type, member, process and counter.
fn commands() -> (Sandbox, Vec<Vec<String>>) {
    let sandbox = Sandbox::with_programs();
    for (file, size) in [("old", 4), ("new", 8)] {
        let mut btf = Btf::new();
        let int = btf.int(HOSTILE_NAME, size);
        btf.structure(HOSTILE_NAME, size, &[(HOSTILE_NAME, int, 0)]);
        sandbox.write(file, btf.bytes());
    }
    let lines = [1, 2].map(|second| {
        let mut read = recording::read(second, HOSTILE_NAME, second);
        (read["comm"], read["device"]) = (HOSTILE_NAME.into(), HOSTILE_NAME.into());
        read
    });
    sandbox.write("recording", recording::recording(HOSTILE_NAME, &lines));
    let object = HOSTILE_NAME.replace(['/', '='], "");
    sandbox.write(&object, sandbox.read("probe.o"));
    let label = format!("{}=6.1", HOSTILE_NAME.replace(['/', '=', '['], ""));
    let lines = [
        vec!["show", "*", "-k", "old", "-k", "new"],
        vec!["diff", "old", "new"],
        vec!["check", &object, "-k", &label],
        vec!["report", "recording"],
    ];
    let lines = lines.map(|words| words.into_iter().map(str::to_owned).collect());
    (sandbox, lines.into())
}

fn run(sandbox: &Sandbox, line: &[String], format: &str) -> String {
    let run = sandbox.run(line.iter().map(String::as_str).chain(["--format", format]));
    assert!(
        run.status < 2 && run.stdout.contains("img"),
        "{line:?}: {run:?}"
    );
    run.stdout
}

#[test]
fn names_are_escaped_in_text_markdown_and_html() {
    let (sandbox, lines) = commands();
    for line in &lines {
        assert!(!run(&sandbox, line, "text").contains(['\u{1b}', '\u{202e}']));
        let rendered = Command::new("cmark-gfm")
            .args(["--unsafe", "--extension", "table"])
            .arg(sandbox.write("page.md", run(&sandbox, line, "markdown")))
            .output();
        let rendered = String::from_utf8(rendered.unwrap().stdout).unwrap();
        assert!(
            rendered.contains("&lt;img") && !rendered.contains("<img") && !rendered.contains("<a "),
            "{rendered}"
        );
        let seen = pages::evaluate(
            &run(&sandbox, line, "html"),
            800,
            "return [all('img').length, page.body.textContent.includes('<img')]",
        );
        assert_eq!(seen, json!([0, true]));
    }
}

#[test]
fn names_are_escaped_in_csv_junit_and_sarif() {
    let (sandbox, lines) = commands();
    let sheet = run(&sandbox, &lines[3], "csv");
    let rows: Vec<_> = csv::Reader::from_reader(sheet.as_bytes())
        .into_records()
        .map(Result::unwrap)
        .collect();
    assert!(
        rows.len() == 2
            && rows[0][6].starts_with("'=1+1")
            && rows.iter().flatten().all(|cell| !cell.starts_with('=')),
        "{sheet}"
    );
    let parse = "import sys, xml.etree.ElementTree as tree; print(len(tree.parse(sys.argv[1]).findall('.//testcase')))";
    Run::of(
        Command::new("python3")
            .args(["-c", parse])
            .arg(sandbox.write("junit", run(&sandbox, &lines[2], "junit"))),
    )
    .assert_status(0)
    .assert_stdout_has("3");
    let sarif: serde_json::Value =
        serde_json::from_str(&run(&sandbox, &lines[2], "sarif")).unwrap();
    let message = sarif["runs"][0]["results"][0]["message"]["text"]
        .as_str()
        .unwrap();
    assert!(
        message.contains("img") && !message.contains("[a](b)"),
        "{message}"
    );
}
