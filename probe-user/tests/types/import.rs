//! `import` and `kernels`.

use serde_json::{Value, json};

use crate::common::{Sandbox, btf::Btf, programs::list};

/// Returns a sandbox with the kernel folder `node`, which has one struct in vmlinux and one in each
/// of the modules `one` and `two`.
fn sandbox() -> Sandbox {
    let (sandbox, mut base) = (Sandbox::new(), Btf::new());
    base.structure("in_base", 4, &[("a", Btf::INT, 0)]);
    sandbox.write("node/vmlinux", base.bytes());
    for name in ["one", "two"] {
        let mut module = base.module();
        module.structure(&format!("in_{name}"), 8, &[("b", Btf::LONG, 0)]);
        sandbox.write(format!("node/{name}"), module.bytes());
    }
    sandbox.write("node/kallsyms", "ffffffff81234560 T start\n");
    sandbox.write("node/config", "CONFIG_BPF=y\n");
    sandbox
}

fn statuses(sandbox: &Sandbox, line: &str) -> Value {
    let page = sandbox
        .kcompat(&format!("show {line} --format json"))
        .json();
    let items = page["items"].as_array().unwrap().iter();
    items
        .map(|item| item["kernels"][0]["status"].clone())
        .collect()
}

#[test]
fn a_fixture_is_the_same_kernel_without_its_addresses() {
    let sandbox = sandbox();
    sandbox
        .kcompat("import node --into fleet")
        .assert_status(0)
        .assert_stdout_has("fleet/node.kcompat.tar.zst");
    for command in ["kernels", "show in_*"] {
        let [before, after] = ["node", "fleet"].map(|source| {
            let mut document = sandbox
                .kcompat(&format!("{command} -k {source} --format json"))
                .assert_status(0)
                .json();
            document["kernels"][0]["source"].take();
            document
        });
        assert_eq!(before, after);
    }
    sandbox.unpack_file(&sandbox.path("fleet/node.kcompat.tar.zst"), "open");
    assert_eq!(sandbox.read("open/kallsyms"), b"0 T start\n");
    sandbox
        .kcompat("kernels -k fleet")
        .assert_status(0)
        .assert_stdout_has("2 modules")
        .assert_stdout_has("config, symbols");
}

#[test]
fn the_same_input_gives_the_same_bytes() {
    let sandbox = sandbox();
    sandbox.kcompat("import node --into a").assert_status(0);
    sandbox.kcompat("import a --into b").assert_status(0);
    assert_eq!(
        sandbox.read("a/node.kcompat.tar.zst"),
        sandbox.read("b/node.kcompat.tar.zst")
    );
}

#[test]
fn modules_that_were_left_out_read_as_unknown() {
    let sandbox = sandbox();
    sandbox
        .kcompat("import node --into fleet --modules o*")
        .assert_status(0);
    let found = statuses(&sandbox, "in_base in_one in_two in_none -k fleet");
    assert_eq!(found, json!(["present", "present", "unknown", "absent"]));
    assert_eq!(statuses(&sandbox, "in_t* -k fleet"), json!(["unknown"]));
}

#[test]
fn a_different_fixture_is_replaced_only_on_request() {
    let sandbox = sandbox();
    sandbox.kcompat("import node --into fleet").assert_status(0);
    sandbox.kcompat("import node --into fleet").assert_status(0);
    let first = sandbox.read("fleet/node.kcompat.tar.zst");
    sandbox
        .kcompat("import node --into fleet --modules one")
        .assert_status(2)
        .assert_stderr_has("--force");
    assert_eq!(sandbox.read("fleet/node.kcompat.tar.zst"), first);
    sandbox
        .kcompat("import node --into fleet --modules one --force")
        .assert_status(0);
    assert_ne!(sandbox.read("fleet/node.kcompat.tar.zst"), first);
}

#[test]
fn a_label_cannot_escape_the_output_folder() {
    let sandbox = sandbox();
    sandbox
        .kcompat("import ..=node --into fleet")
        .assert_status(0)
        .assert_stdout_has("fleet/_.kcompat.tar.zst");
}

#[test]
fn the_manifest_matches_the_bundled_kernels() {
    let folder = crate::common::root().join("fixtures");
    let manifest: Value =
        serde_json::from_slice(&std::fs::read(folder.join("manifest.json")).unwrap()).unwrap();
    let listed = list(&manifest["fixtures"]);
    let bundled = Sandbox::new()
        .kcompat("kernels -k bundled --format json")
        .assert_status(0)
        .json();
    assert_eq!(listed.len(), bundled["kernels"].as_array().unwrap().len());
    for fixture in listed {
        let mut sum = std::process::Command::new("sha256sum");
        sum.arg(folder.join(fixture["file"].as_str().unwrap()));
        crate::common::Run::of(&mut sum)
            .assert_status(0)
            .assert_stdout_has(fixture["sha256"].as_str().unwrap());
    }
}

#[test]
fn a_fixture_limited_by_names_is_smaller_and_shows_them_identically() {
    let sandbox = Sandbox::new();
    let names = "rdma_port_counter ib_umad_file vfs_read finish_task_switch block_rq_issue";
    let line = format!(
        "import k=6.1 --into fleet --names {}",
        names.replace(' ', ",")
    );
    sandbox.kcompat(&line).assert_status(0);
    assert!(
        sandbox.read("fleet/k.kcompat.tar.zst").len() * 2
            < std::fs::read(crate::common::fixture("6.1")).unwrap().len()
    );
    let [whole, cut] = ["k=6.1", "fleet"].map(|source| {
        let page = sandbox.kcompat(&format!("show {names} -k {source} --format json"));
        page.assert_status(0).json()["items"].clone()
    });
    assert_eq!(whole, cut);
    let others = "task_struct vfs_write rdma_counter ib_uverbs_file no_such_name -k fleet";
    assert_eq!(
        statuses(&sandbox, others),
        json!(["unknown", "unknown", "unknown", "unknown", "absent"])
    );
    sandbox
        .kcompat("check --builtin -k fleet")
        .assert_status(3)
        .assert_stdout_has("fixture-partial");
}

#[test]
fn the_bundled_kernels_cover_every_axis_and_have_no_unknown_verdict() {
    let sandbox = Sandbox::new();
    let page = sandbox
        .kcompat("show rdma_port_counter -k bundled")
        .assert_status(0);
    page.assert_stdout_has("Version (")
        .assert_stdout_has("Arch (")
        .assert_stdout_has("Flavour (")
        .assert_stdout_has("40 bytes");
    let check = sandbox
        .kcompat("check --builtin -k bundled --format json")
        .assert_status(1)
        .json();
    for (index, result) in list(&check["results"]).iter().enumerate() {
        let arch = &check["kernels"][index / kcompat_trace::ReadPath::ALL.len()]["arch"];
        let is_built_for = arch == "amd64" || arch == "arm64";
        assert_eq!(result["verdict"] == "fail", !is_built_for, "{result}");
        assert_ne!(result["verdict"], "unknown", "{result}");
    }
    let sizes = crate::common::fixtures()
        .into_iter()
        .map(|file| file.metadata().unwrap().len());
    assert!(sizes.sum::<u64>() < 30_000_000);
}

#[test]
fn each_pattern_that_matches_nothing_is_reported() {
    let sandbox = sandbox();
    sandbox.write("node/ib_core", sandbox.read("node/one"));
    let line = "import node --modules ib-c[n-p]re,nosuch --names in_one,start,in_two,typo*";
    let run = sandbox
        .kcompat(&format!("{line} --into fleet"))
        .assert_status(0);
    let reported: Vec<_> = (run.stderr.lines().filter_map(|line| line.split('`').nth(1))).collect();
    assert_eq!(reported, ["nosuch", "in_two", "typo*"]);
    assert_eq!(statuses(&sandbox, "in_one -k fleet"), json!(["present"]));
    sandbox
        .kcompat(&format!("{line} --into denied --deny-warnings"))
        .assert_status(1);
    assert!(!sandbox.path("denied").exists());

    // A pattern needs to match in only one of the kernels.
    sandbox.write("bare/vmlinux", sandbox.read("node/vmlinux"));
    sandbox
        .kcompat("import bare node --into both --modules one --deny-warnings")
        .assert_status(0);
}

#[test]
fn force_replaces_neither_an_input_nor_another_kind_of_file() {
    let sandbox = sandbox();
    sandbox.kcompat("import node --into fleet").assert_status(0);
    let file = "fleet/node.kcompat.tar.zst";
    let whole = sandbox.read(file);
    for source in ["fleet", file, "./fleet/../fleet/*"] {
        for cut in ["--modules one", "--names in_base"] {
            sandbox
                .kcompat(&format!("import {source} --into fleet {cut} --force"))
                .assert_status(2)
                .assert_stderr_has("is an input");
        }
    }
    assert_eq!(sandbox.read(file), whole);

    let archive = zstd::encode_all(&sandbox.read("node/vmlinux")[..], 1).unwrap();
    for other in [b"notes".to_vec(), archive] {
        sandbox.write(file, &other);
        sandbox
            .kcompat("import node --into fleet --force")
            .assert_status(2)
            .assert_stderr_has("is not a fixture");
        assert_eq!(sandbox.read(file), other);
    }
}

fn sample(version: u32) -> Vec<u8> {
    let path = format!("probe-user/tests/samples/fixture-{version}.kcompat.tar.zst");
    std::fs::read(crate::common::root().join(path)).unwrap()
}

#[test]
fn a_version_1_fixture_of_the_same_kernel_is_rewritten_only_on_request() {
    let sandbox = Sandbox::new();
    let file = "fleet/debian-6.1.0-1-rt-amd64.kcompat.tar.zst";
    sandbox.write("sample", sample(1));
    sandbox.write(file, sample(1));
    sandbox
        .kcompat("import sample --into fleet")
        .assert_status(0)
        .assert_stdout_has(file);
    assert_eq!(sandbox.read(file), sample(1));
    sandbox
        .kcompat("import fleet --into fleet --force")
        .assert_status(0);
    sandbox.unpack_file(&sandbox.path(file), "open");
    let manifest: Value =
        serde_json::from_slice(&sandbox.read("open/kcompat-fixture.json")).unwrap();
    assert_eq!(
        json!([manifest["schema"], manifest["btf_origin"]]),
        json!([2, "own"])
    );
}

#[test]
fn a_version_2_fixture_is_still_read() {
    let sandbox = Sandbox::new();
    sandbox.write("sample", sample(2));
    sandbox
        .kcompat("import k=sample --into again")
        .assert_status(0);
    for source in ["sample", "again"] {
        let listed = sandbox.kcompat(&format!("kernels -k {source} --format json"));
        let kernel = &listed.assert_status(0).json()["kernels"][0];
        assert_eq!(
            json!([
                kernel["release"],
                kernel["btf_origin"],
                kernel["evidence"]["event_formats"]
            ]),
            json!(["6.1.0-1-rt-amd64", "external", true])
        );
        let found = statuses(&sandbox, &format!("in_base in_one in_two -k {source}"));
        assert_eq!(found, json!(["present", "present", "unknown"]));
    }
    sandbox.unpack_file(&sandbox.path("again/k.kcompat.tar.zst"), "open");
    assert_eq!(
        sandbox.read("open/event_formats"),
        b"sched:sched_switch common:0:8 prev_comm[16]:8:16 prev_pid:24:4\n"
    );
}

#[test]
fn kernels_without_btf_have_distinct_ids_and_keep_their_architecture() {
    let sandbox = Sandbox::new();
    for (release, option) in [("4.19.0-1-amd64", "X86_64"), ("4.19.0-1-arm64", "ARM64")] {
        let config = format!("CONFIG_BPF=y\nCONFIG_{option}=y\n");
        sandbox.write(format!("nodes/{release}/config"), config);
        sandbox.write(format!("nodes/{release}/kallsyms"), "0 T start\n");
    }
    sandbox
        .kcompat("import nodes --into fleet")
        .assert_status(0);
    sandbox
        .kcompat("import nodes --into cut --names start")
        .assert_status(0);
    for source in ["nodes", "fleet", "cut"] {
        let listed = sandbox.kcompat(&format!("kernels -k {source} --format json"));
        let listed = listed.assert_status(0).json();
        let [first, second] = [0, 1].map(|index| &listed["kernels"][index]);
        assert_eq!(
            json!([first, second].map(|kernel| [&kernel["arch"], &kernel["btf_origin"]])),
            json!([["amd64", "missing"], ["arm64", "missing"]]),
            "{source}"
        );
        assert_ne!(first["id"], second["id"]);
    }
    sandbox
        .kcompat("kernels -k fleet")
        .assert_stdout_has("no BTF");
}
