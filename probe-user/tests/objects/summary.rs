//! The summary of `check`: the oldest working kernel, and the size of the default output.

use std::fs;

use serde_json::{Value, json};

use crate::common::{Sandbox, programs::list, root};

#[test]
fn each_distribution_has_its_oldest_working_kernel_and_what_holds_back_the_others() {
    let sandbox = Sandbox::with_programs();
    sandbox.write(
        "first.o",
        fs::read(root().join("examples/c/objects/first.bpf.o")).unwrap(),
    );
    let kernels = "-k 6.12-arm64 -k 6.12-amd64-generic -k 5.10 -k 6.1";
    let report = sandbox
        .kcompat(&format!("check first.o {kernels} --format json"))
        .json();
    let [amd64, arm64] = list(&report["support"]) else {
        panic!("{}", report["support"]);
    };
    assert_eq!(amd64["oldest_working"], "debian-6.1.0-50-amd64");
    assert_eq!(
        amd64["kernels"][0]["obstacles"],
        json!([{"code": "field-missing", "subject": "task_struct.__state"}])
    );
    assert_eq!(arm64["oldest_working"], arm64["kernels"][0]["kernel"]);

    sandbox
        .kcompat("check probe.o -k 5.10 -k 6.1")
        .assert_stdout_has("newer debian-6.1.0-50-amd64 (fail): field-missing");
    // An accepted failure is no success.
    sandbox.write(
        "kcompat.toml",
        "[[accept]]\ncode = 'field-missing'\nreason = 'later'",
    );
    let report = sandbox
        .kcompat("check first.o -k 5.10 --format json")
        .assert_status(0)
        .json();
    assert_eq!(report["support"][0]["oldest_working"], Value::Null);
}

#[test]
fn a_large_project_fits_in_about_a_hundred_lines_and_a_comment() {
    let (sandbox, names) = Sandbox::with_objects("bpfel");
    let kernels: String = (0..60)
        .map(|index| format!(" -k node{index}={}", ["5.10", "6.1", "7.3"][index % 3]))
        .collect();
    let line = format!("check . {kernels} --report markdown=../summary.md");
    let brief = sandbox
        .kcompat(&line)
        .assert_status(1)
        .assert_stdout_has("--all lists")
        .stdout;
    assert!(brief.lines().count() <= 130, "{brief}");
    assert!(sandbox.read("../summary.md").len() < 65_536);

    let line = "check . -k 5.10";
    let (brief, all) = (
        sandbox.kcompat(line).stdout,
        sandbox.kcompat(&format!("{line} --all")).stdout,
    );
    assert!(names.iter().all(|name| all.contains(name)));
    let report = sandbox.kcompat(&format!("{line} --format json")).json();
    for result in list(&report["results"]) {
        for finding in result["findings"].as_array().unwrap() {
            let title = format!("{}[{}]", finding["verdict"], finding["code"]).replace('"', "");
            assert!(brief.contains(&title), "no {title} in:\n{brief}");
        }
    }
}

#[test]
fn sarif_points_at_the_file_in_the_repository_that_has_the_line() {
    let sandbox = Sandbox::with_programs();
    let uri = |folder: &str, object: &str| {
        let mut command = sandbox.command();
        command.current_dir(sandbox.path(folder));
        let run = crate::common::Run::of(
            command.args(["check", object, "-k", "6.1", "--format", "sarif"]),
        );
        let place = &run.json()["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
        json!([
            place["artifactLocation"]["uri"],
            place["region"]["startLine"]
        ])
    };
    sandbox.write(".git/HEAD", "");
    sandbox.write("build/out.o", sandbox.read("probe.o"));
    assert_eq!(uri("build", "out.o"), json!(["build/out.o", 1]));
    sandbox.write("a/probe.bpf.c", "another file of that name");
    sandbox.write(
        "bpf src/probe.bpf.c",
        fs::read(xtask::programs::source("probe.bpf.c")).unwrap(),
    );
    assert_eq!(uri("build", "out.o"), json!(["bpf%20src/probe.bpf.c", 20]));
}
