//! Lists that are recovered from an image and its modules, against the same kernel booted.

use std::{collections::BTreeSet, fs};

use xtask::{debian, lab::Guest};

use crate::{common::Sandbox, tools::link};

fn agrees_with_the_booted_kernel(series: &str, arch: &str) {
    let name = if arch == "amd64" {
        series.to_owned()
    } else {
        format!("{series}-{arch}")
    };
    let folder = Guest::new(&name).unwrap().kernel_folder().unwrap();
    let booted = |list: &str| fs::read_to_string(folder.join(list)).unwrap();
    let (traceable, kallsyms) = (booted("available_filter_functions"), booted("kallsyms"));
    let loaded: BTreeSet<_> = (traceable.lines())
        .filter_map(|line| line.split_once(" [")?.1.strip_suffix(']'))
        .collect();

    let sandbox = Sandbox::new();
    link(&sandbox, &debian::kernel_for(series, arch, arch).unwrap());
    let modules = Vec::from_iter(loaded).join(",");
    let fixture = sandbox
        .kcompat(&format!("import debs --into fleet --modules {modules}"))
        .exits(0);
    sandbox.unpack_file(&sandbox.path(fixture.stdout.trim()), "open");
    let recovered = |list: &str| String::from_utf8(sandbox.read(format!("open/{list}"))).unwrap();

    // Every symbol of vmlinux, with its class, in its order.
    let of_vmlinux = |list: &str| -> Vec<String> {
        let lines = list.lines().filter(|line| !line.contains('['));
        lines
            .map(|line| line.split_once(' ').unwrap().1.to_owned())
            .collect()
    };
    assert!(
        of_vmlinux(&kallsyms) == of_vmlinux(&recovered("kallsyms")),
        "{name}"
    );

    let set = |list: &str| -> BTreeSet<String> {
        let lines = list
            .lines()
            .filter(|line| !line.starts_with("__ftrace_invalid_address"));
        lines.map(str::to_owned).collect()
    };
    let (expected, found) = (
        set(&traceable),
        set(&recovered("available_filter_functions")),
    );
    let differences: Vec<_> = expected.symmetric_difference(&found).take(20).collect();
    assert!(
        expected.len() > 30_000 && differences.is_empty(),
        "{name}: {differences:?}"
    );

    // The package also has the events of the modules that were not loaded.
    let (expected, mut found) = (
        set(&booted("available_events")),
        set(&recovered("available_events")),
    );
    let systems: BTreeSet<_> = expected
        .iter()
        .map(|event| event.split(':').next())
        .collect();
    found.retain(|event| systems.contains(&event.split(':').next()));
    let differences: Vec<_> = expected.symmetric_difference(&found).take(20).collect();
    assert!(differences.is_empty(), "{name}: {differences:?}");

    // And so the verdicts agree, with no boot.
    let run = sandbox.kcompat("check --builtin --deny-warnings -k debs");
    run.exits(0).prints("4 ok");
}

#[test]
fn on_6_1() {
    agrees_with_the_booted_kernel("6.1", "amd64");
}

#[test]
fn on_6_12() {
    agrees_with_the_booted_kernel("6.12", "amd64");
}

#[test]
#[ignore = "the wider set of guests: cargo xtask test --full"]
fn on_other_kernels() {
    for (series, arch) in [("5.10", "amd64"), ("newest", "amd64"), ("6.12", "arm64")] {
        agrees_with_the_booted_kernel(series, arch);
    }
}
