//! Validates each CI report format against its schema or a third-party parser.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::{
    common::programs::THREE_KERNELS,
    common::{Run, Sandbox, programs::list, schema},
};

const READ_JUNIT: &str = "
import junitparser, json
cases = [case for suite in junitparser.JUnitXml.fromfile('junit') for case in suite]
print(json.dumps([[case.name, [type(one).__name__ for one in case.result]] for case in cases]))";

#[test]
fn json_junit_sarif_and_markdown_reports_of_one_run_are_valid_and_consistent() {
    let sandbox = Sandbox::with_programs();
    let source = fs::read(xtask::programs::source("probe.bpf.c")).unwrap();
    sandbox.write("probe.bpf.c", source);
    sandbox
        .kcompat("lock rdma_port_counter -k 6.1")
        .assert_status(0);
    let reports = ["json", "junit", "sarif", "markdown"]
        .map(|format| format!("--report {format}={format}"))
        .join(" ");
    let line = format!(
        "check probe.o branches.o --builtin --lock kcompat.lock --relocations {THREE_KERNELS} {reports}"
    );
    sandbox
        .kcompat(&line)
        .assert_status(1)
        .assert_stdout_has("fail[field-missing]");
    let parsed = |name: &str| serde_json::from_slice::<Value>(&sandbox.read(name)).unwrap();

    let document = parsed("json");
    schema::check("check", std::slice::from_ref(&document));
    let results = list(&document["results"]);
    let failed = results
        .iter()
        .filter(|result| result["verdict"] == "fail")
        .count();

    let cases = Run::of(
        Command::new("/usr/bin/python3")
            .args(["-c", READ_JUNIT])
            .current_dir(sandbox.path("")),
    )
    .assert_status(0)
    .json();
    assert_eq!(list(&cases).len(), results.len());
    assert_eq!(
        list(&cases)
            .iter()
            .filter(|case| case[1] == json!(["Failure"]))
            .count(),
        failed
    );

    let official = xtask::workspace::package_folder("serde-sarif")
        .unwrap()
        .join("src/schema.json");
    schema::check_against(&fs::read(official).unwrap(), &[parsed("sarif")]);
    let sarif = parsed("sarif");
    let location = |result: &Value| result["locations"][0]["physicalLocation"].clone();
    let is_in_probe_source =
        |result: &&Value| location(result)["artifactLocation"]["uri"] == "probe.bpf.c";
    let found = list(&sarif["runs"][0]["results"])
        .iter()
        .find(is_in_probe_source)
        .unwrap();
    assert_eq!(
        json!([
            found["ruleId"],
            found["level"],
            location(found)["region"]["startLine"]
        ]),
        json!(["field-missing", "error", 20])
    );

    let summary = String::from_utf8(sandbox.read("markdown")).unwrap();
    assert!(
        summary.contains(&format!("{failed} fail")) && summary.contains("task_struct.state"),
        "{summary}"
    );
}
