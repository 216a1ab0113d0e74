//! Tests the published schemas, and a sample of each version of the stored formats.

use std::{env, fs};

use kcompat_kernel::{Cache, KernelSet, Spec};
use serde_json::{Value, json};

use crate::common::{Run, Sandbox, root, schema};

#[test]
fn the_published_schemas_are_current() {
    for (name, generated) in schemas() {
        let text = serde_json::to_string_pretty(&generated).unwrap() + "\n";
        if env::var_os("KCOMPAT_BLESS").is_some() {
            fs::write(schema::path(name), &text).unwrap();
        }
        let published = fs::read_to_string(schema::path(name)).unwrap();
        assert!(
            published == text,
            "{name} is stale; run the tests with KCOMPAT_BLESS=1"
        );
    }
}

#[test]
fn every_json_document_is_valid_against_its_schema() {
    let sandbox = Sandbox::new();
    for (name, line) in [
        ("show", "show rdma_* vfs_read file.f_op no_such_name"),
        ("check", "check --builtin"),
        ("kernels", "kernels"),
    ] {
        let document = sandbox
            .kcompat(&format!("{line} -k bundled --format json"))
            .json();
        assert_eq!(document["schema"], 1);
        schema::check(name, &[document]);
    }
}

#[test]
fn a_version_1_recording_is_valid_against_the_schema() {
    let text = ["recording-1.jsonl", "recording-1-callers.jsonl"].map(|name| {
        fs::read_to_string(root().join("probe-user/tests/samples").join(name)).unwrap()
    });
    let lines = xtask::reads::parse(&text.concat()).unwrap();
    schema::check("recording", &lines);
    for kind in [
        "start", "read", "reset", "process", "lost", "attach", "detach", "skip", "end",
    ] {
        assert!(lines.iter().any(|line| line["type"] == kind), "{kind}");
    }
}

#[test]
fn a_version_1_fixture_is_still_read() {
    let sandbox = Sandbox::new();
    let sample = root().join("probe-user/tests/samples/fixture-1.kcompat.tar.zst");
    sandbox.write("sample", fs::read(sample).unwrap());
    let listed = sandbox
        .kcompat("kernels -k sample --format json")
        .assert_status(0)
        .json();
    let kernel = &listed["kernels"][0];
    let identity =
        ["label", "distro", "release", "arch", "flavour", "extent"].map(|field| &kernel[field]);
    assert_eq!(
        json!(identity),
        json!([
            "debian-6.1.0-1-rt-amd64",
            "debian",
            "6.1.0-1-rt-amd64",
            "amd64",
            "rt",
            "running"
        ])
    );
    for evidence in [
        "config",
        "kallsyms",
        "available_filter_functions",
        "available_events",
    ] {
        assert_eq!(kernel["evidence"][evidence], true, "{evidence}");
    }
    let page = sandbox
        .kcompat("show in_base in_one in_two -k sample --format json")
        .json();
    let items = page["items"].as_array().unwrap().iter();
    let found: Value = (items.map(|item| &item["kernels"][0]))
        .map(|kernel| json!([kernel["status"], kernel["definitions"][0]["size"]]))
        .collect();
    assert_eq!(
        found,
        json!([["present", 4], ["present", 8], ["unknown", null]])
    );
}

#[test]
fn a_version_3_fixture_still_has_its_image_and_modules() {
    let sample = root().join("probe-user/tests/samples/fixture-3.kcompat.tar.zst");
    let spec = Spec::parse(sample.as_os_str()).unwrap();
    let kernel = KernelSet::only(spec, &Cache::default()).unwrap();
    let files = kernel.boot_files().unwrap();
    assert_eq!(&files.image().unwrap()[0x38..0x3c], b"ARM\x64");
    let modules = files.modules(&["inside", "upper"]).unwrap();
    let names: Vec<_> = modules.iter().map(|module| &module.name).collect();
    assert_eq!(names, ["lower", "upper"]);
    assert!(modules[0].bytes.starts_with(b"\x7fELF"));
}

#[test]
fn a_version_4_fixture_is_still_read_with_its_base() {
    let sandbox = Sandbox::new();
    let sample = root().join("probe-user/tests/samples/fixture-4.kcompat.tar.zst");
    let mut command = sandbox.command();
    command.args(["show", "--format=json", "grown", "added", "in_module", "-k"]);
    let page = Run::of(command.arg(sample)).assert_status(0).json();
    let sizes = page["items"].as_array().unwrap().iter();
    let sizes: Value = sizes
        .map(|item| item["kernels"][0]["definitions"][0]["size"].clone())
        .collect();
    assert_eq!(sizes, json!([12, 4, 16]));
}

#[test]
fn a_fixture_of_a_later_version_asks_for_an_upgrade() {
    let sandbox = Sandbox::new();
    sandbox.unpack("5.10", "k");
    sandbox.write("k/kcompat-fixture.json", r#"{"schema": 99}"#);
    sandbox
        .kcompat("kernels -k k")
        .assert_status(2)
        .assert_stderr_has("version 99")
        .assert_stderr_has("upgrade kcompat");
}

fn schemas() -> [(&'static str, schemars::Schema); 9] {
    use kcompat_compare::view::{diff, show};
    use kcompat_distro::view as available;
    use kcompat_report::{
        json::{Document, KernelEntry, schema},
        kernels, verdicts,
    };
    use kcompat_trace::{
        recording::Record,
        view::{doctor, summary},
    };

    type Of<Body> = Document<KernelEntry<'static>, Body>;
    [
        ("show", schema::<Of<show::json::Body<'_>>>()),
        ("check", schema::<Of<verdicts::json::Body<'_>>>()),
        (
            "kernels",
            schema::<Document<kernels::Entry<'_>, kernels::Body>>(),
        ),
        (
            "available",
            schema::<Document<available::Entry<'_>, available::Body>>(),
        ),
        ("doctor", schema::<Of<doctor::Body<'_>>>()),
        ("diff", schema::<Of<diff::json::Body<'_>>>()),
        ("report", schema::<Of<summary::json::Body<'_>>>()),
        ("run", schema::<Of<kcompat_run::view::Body<'_>>>()),
        ("recording", schema::<Record<'_>>()),
    ]
}
