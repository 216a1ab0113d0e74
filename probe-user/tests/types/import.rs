//! `import` and `kernels`.

use serde_json::{Value, json};

use crate::common::{Sandbox, btf::Btf};

/// The folder `node`, with a struct in vmlinux and in each of the modules `one` and `two`.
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
        .exits(0)
        .prints("fleet/node.kcompat.tar.zst");
    for command in ["kernels", "show in_*"] {
        let [before, after] = ["node", "fleet"].map(|source| {
            let mut document = sandbox
                .kcompat(&format!("{command} -k {source} --format json"))
                .exits(0)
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
        .exits(0)
        .prints("2 modules")
        .prints("config, symbols");
}

#[test]
fn the_same_input_gives_the_same_bytes() {
    let sandbox = sandbox();
    sandbox.kcompat("import node --into a").exits(0);
    sandbox.kcompat("import a --into b").exits(0);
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
        .exits(0);
    let found = statuses(&sandbox, "in_base in_one in_two in_none -k fleet");
    assert_eq!(found, json!(["present", "present", "unknown", "absent"]));
    assert_eq!(statuses(&sandbox, "in_t* -k fleet"), json!(["unknown"]));
}

#[test]
fn a_different_fixture_is_replaced_only_on_request() {
    let sandbox = sandbox();
    sandbox.kcompat("import node --into fleet").exits(0);
    sandbox.kcompat("import node --into fleet").exits(0);
    let first = sandbox.read("fleet/node.kcompat.tar.zst");
    sandbox
        .kcompat("import node --into fleet --modules one")
        .exits(2)
        .complains("--force");
    assert_eq!(sandbox.read("fleet/node.kcompat.tar.zst"), first);
    sandbox
        .kcompat("import node --into fleet --modules one --force")
        .exits(0);
    assert_ne!(sandbox.read("fleet/node.kcompat.tar.zst"), first);
}

#[test]
fn a_label_cannot_lead_out_of_the_folder() {
    let sandbox = sandbox();
    sandbox
        .kcompat("import ..=node --into fleet")
        .exits(0)
        .prints("fleet/_.kcompat.tar.zst");
}

#[test]
fn the_manifest_of_the_bundled_kernels_is_true() {
    let folder = crate::common::root().join("fixtures");
    let manifest: Value =
        serde_json::from_slice(&std::fs::read(folder.join("manifest.json")).unwrap()).unwrap();
    let listed = manifest["fixtures"].as_array().unwrap();
    let bundled = Sandbox::new()
        .kcompat("kernels -k bundled --format json")
        .exits(0)
        .json();
    assert_eq!(listed.len(), bundled["kernels"].as_array().unwrap().len());
    for fixture in listed {
        let mut sum = std::process::Command::new("sha256sum");
        sum.arg(folder.join(fixture["file"].as_str().unwrap()));
        crate::common::Run::of(&mut sum)
            .exits(0)
            .prints(fixture["sha256"].as_str().unwrap());
    }
}

#[test]
fn a_fixture_of_some_names_is_small_and_says_the_same_of_them() {
    let sandbox = Sandbox::new();
    let names = "rdma_port_counter ib_umad_file vfs_read finish_task_switch block_rq_issue";
    let line = format!(
        "import k=6.1 --into fleet --names {}",
        names.replace(' ', ",")
    );
    sandbox.kcompat(&line).exits(0);
    assert!(
        sandbox.read("fleet/k.kcompat.tar.zst").len() * 2
            < std::fs::read(crate::common::fixture("6.1")).unwrap().len()
    );
    let [whole, cut] = ["k=6.1", "fleet"].map(|source| {
        let page = sandbox.kcompat(&format!("show {names} -k {source} --format json"));
        page.exits(0).json()["items"].clone()
    });
    assert_eq!(whole, cut);
    let others = "task_struct vfs_write rdma_counter ib_uverbs_file no_such_name -k fleet";
    assert_eq!(
        statuses(&sandbox, others),
        json!(["unknown", "unknown", "unknown", "unknown", "absent"])
    );
    sandbox
        .kcompat("check --builtin -k fleet")
        .exits(3)
        .prints("fixture-partial");
}

#[test]
fn the_bundled_kernels_give_every_axis_and_real_verdicts() {
    let sandbox = Sandbox::new();
    let page = sandbox
        .kcompat("show rdma_port_counter -k bundled")
        .exits(0);
    page.prints("Version (")
        .prints("Arch (")
        .prints("Flavour (")
        .prints("40 bytes");
    let check = sandbox
        .kcompat("check --builtin -k bundled --format json")
        .exits(1)
        .json();
    for (index, result) in check["results"].as_array().unwrap().iter().enumerate() {
        let arch = &check["kernels"][index / 4]["arch"];
        let is_built_for = arch == "amd64" || arch == "arm64";
        assert_eq!(result["verdict"] == "fail", !is_built_for, "{result}");
        assert_ne!(result["verdict"], "unknown", "{result}");
    }
    let sizes = crate::common::fixtures()
        .into_iter()
        .map(|file| file.metadata().unwrap().len());
    assert!(sizes.sum::<u64>() < 30_000_000);
}
