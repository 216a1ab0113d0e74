//! `show` on many names, which it looks up in batches and writes as it goes.

use std::{io::Read as _, process::Stdio};

use crate::common::Sandbox;

/// Enough pairs of a name and a kernel for several batches.
const MANY: &str = "show ib_* no_such_* *_lock file.* -k bundled";

#[test]
fn streamed_output_is_what_is_written_at_once() {
    let sandbox = Sandbox::new();
    let reports = "--report json=all.json --report markdown=all.md";
    let at_once = sandbox
        .kcompat(&format!("{MANY} {reports}"))
        .assert_status(1);
    for (format, expected) in [
        ("text", at_once.stdout.clone().into_bytes()),
        ("json", sandbox.read("all.json")),
        ("markdown", sandbox.read("all.md")),
    ] {
        let streamed = sandbox.kcompat(&format!("{MANY} --format {format}"));
        let streamed = streamed
            .assert_status(1)
            .assert_stderr_has("no_such_* is in no kernel");
        assert!(streamed.stdout.as_bytes() == expected, "{format}");
    }
    sandbox
        .kcompat(&format!("{MANY} -o streamed.txt"))
        .assert_status(1);
    assert!(sandbox.read("streamed.txt") == at_once.stdout.as_bytes());
}

#[test]
fn a_reader_that_stops_early_does_not_change_the_exit_status() {
    let sandbox = Sandbox::new();
    for (last, status) in [("no_such_name", 1), ("TASK_RUNNING_*", 1), ("BPF_ANY", 0)] {
        let mut command = sandbox.command();
        command.args(["show", "*", last, "-k", "6.12"]);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        child
            .stdout
            .take()
            .unwrap()
            .read_exact(&mut [0; 100])
            .unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(status), "{last}");
    }
}

#[test]
fn a_kernel_among_others_has_the_definitions_that_it_has_alone() {
    let sandbox = Sandbox::new();
    let show = |kernels: &str| {
        sandbox
            .kcompat(&format!(
                "show *_ops *_state task_struct.* -k {kernels} --format json"
            ))
            .json()
    };
    let together = show("bundled");
    for (index, kernel) in together["kernels"]
        .as_array()
        .unwrap()
        .iter()
        .enumerate()
        .step_by(3)
    {
        let definitions = |page: &serde_json::Value, index: usize| -> Vec<_> {
            let items = page["items"].as_array().unwrap().iter();
            let all =
                items.flat_map(|item| item["kernels"][index]["definitions"].as_array().unwrap());
            // The letters are those of one result.
            all.cloned()
                .map(|mut definition| {
                    definition["layout"].take();
                    definition
                })
                .collect()
        };
        let alone = definitions(&show(kernel["label"].as_str().unwrap()), 0);
        assert!(
            alone.len() > 500 && alone == definitions(&together, index),
            "{kernel}"
        );
    }
}
