//! Compares `check`'s verdicts with real libbpf loads, and runs the library's example.

use std::path::Path;

use serde_json::Value;

use crate::{
    common::{KCOMPAT, Sandbox, programs::list},
    lab,
};

pub fn run(test: &str) {
    let (sandbox, objects) = Sandbox::with_objects("bpfel");
    let example = Path::new(KCOMPAT).with_file_name("examples/read_format");
    assert!(
        example.exists(),
        "build it with `cargo build --example read_format`"
    );
    let guest = lab::guest(test)
        .program(xtask::programs::loader().unwrap())
        .program(example);
    let script = format!(
        "cd '{}' && loader *.o >/run/loads 2>/run/log && cp /run/loads /run/log \"$OUT\" && read_format '{}' perf stat -o /dev/null -e task-clock true",
        xtask::programs::objects("bpfel").unwrap().display(),
        xtask::ebpf::samples()
            .unwrap()
            .join("read-format")
            .display(),
    );
    let outcome = guest
        .run(&script)
        .unwrap_or_else(|error| panic!("{error:#}"));
    // perf asks for the times enabled and running.
    assert_eq!(outcome.stdout.trim(), "read_format 3", "{}", outcome.stderr);

    let folder = guest.kernel_folder().unwrap();
    let flags = [
        "check",
        "--relocations",
        "--format=json",
        "-k",
        folder.to_str().unwrap(),
    ];
    let report = sandbox
        .run(flags.into_iter().chain(objects.iter().map(String::as_str)))
        .assert_status(1)
        .json();
    let loads =
        xtask::reads::parse(&std::fs::read_to_string(outcome.out.join("loads")).unwrap()).unwrap();
    assert_eq!(loads.len(), list(&report["results"]).len());
    let disagrees = |load: &Value| {
        let is_same_program = |result: &&Value| {
            result["subject"] == load["object"] && result["program"] == load["program"]
        };
        let (result, works) = (
            list(&report["results"])
                .iter()
                .find(is_same_program)
                .unwrap(),
            load["outcome"] == "works",
        );
        let verdict_matches = if works {
            result["verdict"] == "ok" || result["verdict"] == "warn"
        } else {
            result["verdict"] == "fail"
        };
        let patched = if works && load["object"] == "relocations.o" {
            list(&result["relocations"])
        } else {
            &[]
        };
        let mut wrong = patched.iter().filter(|relocation| {
            load["values"][relocation["instruction"].as_u64().unwrap() as usize]
                != relocation["value"]
        });
        (!verdict_matches || wrong.next().is_some()).then(|| format!("{load}\n{result}"))
    };
    let wrong: Vec<_> = loads.iter().filter_map(disagrees).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}
