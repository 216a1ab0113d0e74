//! Tests `show`, on the bundled kernels and on small synthetic ones.

use serde_json::{Value, json};

use crate::common::{Sandbox, btf::Btf};

/// `struct s { int a; TYPE b; }`, with `b` at `offset` bits.
fn kernel(is_long: bool, offset: u32) -> Vec<u8> {
    let mut btf = Btf::new();
    let (ty, bytes) = if is_long {
        (Btf::LONG, 8)
    } else {
        (Btf::INT, 4)
    };
    btf.structure(
        "s",
        offset / 8 + bytes,
        &[("a", Btf::INT, 0), ("b", ty, offset)],
    );
    btf.bytes()
}

fn first_definition(page: &Value, item: usize) -> &Value {
    &page["items"][item]["kernels"][0]["definitions"][0]
}

#[test]
fn the_page_has_each_layout_once_with_its_holes() {
    let page = Sandbox::new()
        .kcompat("show rdma_port_counter -k amd64-generic")
        .assert_status(0);
    let words = page.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "Version (debian, amd64, generic) 5.10",
        "A 64 bytes",
        "56 bytes",
        "lock shrank 32 -> 24",
        "struct rdma_counter_mode mode; 0 12 /* 4-byte hole */",
    ] {
        assert!(words.contains(part), "no `{part}` in:\n{}", page.stdout);
    }
    assert_eq!(words.matches("mode; 0 12").count(), 1);
    assert!(!page.stdout.contains('\x1b'));
}

#[test]
fn changes_are_reported_by_version_architecture_and_flavour() {
    let sandbox = Sandbox::new();
    for (name, bytes) in [
        ("ubuntu-4.10.0-1-generic-amd64", kernel(true, 64)),
        ("ubuntu-4.8.0-1-generic-amd64", kernel(false, 32)),
        ("ubuntu-4.10.0-1-generic-arm64", kernel(true, 128)),
        ("ubuntu-4.10.0-1-aws-amd64", kernel(false, 64)),
    ] {
        sandbox.write(format!("all/{name}.btf"), bytes);
    }
    let page = sandbox
        .kcompat("show s -k all --format json")
        .assert_status(0)
        .json();
    let summary = |difference: &Value| {
        let changes = difference["changes"].as_array().unwrap().iter();
        let of_b = changes.filter(|change| change["path"] == "b");
        let of_b: Vec<_> = of_b.map(|change| &change["change"]).collect();
        json!([difference["axis"], difference["to"], of_b])
    };
    let differences = page["items"][0]["differences"].as_array().unwrap();
    assert_eq!(
        json!(differences.iter().map(summary).collect::<Vec<_>>()),
        json!([
            [
                "version",
                "ubuntu-4.10.0-1-generic-amd64",
                ["moved", "resized"]
            ],
            ["arch", "ubuntu-4.10.0-1-generic-arm64", ["moved"]],
            ["flavour", "ubuntu-4.10.0-1-aws-amd64", ["resized"]],
        ])
    );
    let markdown = sandbox
        .kcompat("show s -k all --format markdown")
        .assert_status(0);
    markdown
        .assert_stdout_has("### Flavour")
        .assert_stdout_has("| 4.8 | A | 8 bytes |")
        .assert_stdout_has("```c");
}

#[test]
fn every_kind_of_name_is_shown() {
    let names = "union ib_gid,ib_port_state,atomic_t,vfs_read,rdma_counter.port,ib_uverbs_file";
    let flags = ["show", "-k", "6.12-amd64-generic", "--format", "json"];
    let page = Sandbox::new()
        .run(flags.into_iter().chain(names.split(',')))
        .assert_status(0)
        .json();
    let kinds: Vec<_> = page["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| &item["kind"])
        .collect();
    assert_eq!(
        kinds,
        ["union", "enum", "typedef", "function", "member", "struct"]
    );
    assert_eq!(first_definition(&page, 0)["size"], 16);
    let active = &first_definition(&page, 1)["values"][4];
    assert_eq!(active, &json!({"name": "IB_PORT_ACTIVE", "value": 4}));
    assert_eq!(first_definition(&page, 2)["members"][0]["name"], "counter");
    assert_eq!(
        first_definition(&page, 3)["parameters"][0]["type"],
        "struct file *"
    );
    assert_eq!(first_definition(&page, 4)["bit_size"], 32);
    assert!(
        first_definition(&page, 5)["modules"]
            .as_array()
            .unwrap()
            .contains(&json!("ib_uverbs"))
    );
}

#[test]
fn a_module_type_is_unknown_without_the_module_btf() {
    let page = Sandbox::new().kcompat("show ib_umad_file -k 5.10 -k 6.1 --format json");
    let kernels = &page.assert_status(0).json()["items"][0]["kernels"];
    assert_eq!(kernels[0]["status"], "unknown");
    assert_eq!(kernels[0]["reason"], "no BTF for the module ib_umad");
    assert_eq!(kernels[1]["definitions"][0]["module"], "ib_umad");
}

#[test]
fn a_mistyped_name_gets_suggestions_and_other_names_are_still_shown() {
    let run = Sandbox::new().kcompat("show rdma_port_cuonter rdma_counter.prot mutex -k 6.1");
    (run.assert_status(1).assert_stdout_has("struct mutex {"))
        .assert_stderr_has("did you mean rdma_port_counter")
        .assert_stderr_has("rdma_counter.port");
}

#[test]
fn swapping_a_kernel_and_a_name_gives_a_hint() {
    let sandbox = Sandbox::new();
    sandbox
        .kcompat("show mutex 6.12")
        .assert_status(2)
        .assert_stderr_has("-k 6.12");
    sandbox
        .kcompat("show mutex -k task_struct")
        .assert_status(2)
        .assert_stderr_has("kcompat show task_struct");
}

#[test]
fn one_run_writes_several_formats() {
    let sandbox = Sandbox::new();
    sandbox.write("k.btf", kernel(false, 32));
    let run = sandbox.kcompat("show s -k k.btf -o page.txt --report json=a --report markdown=b");
    assert_eq!(run.assert_status(0).stdout, "");
    for (file, start) in [("page.txt", "struct s"), ("a", "{"), ("b", "## struct s")] {
        assert!(sandbox.read(file).starts_with(start.as_bytes()), "{file}");
    }
    (sandbox
        .kcompat("show s -k k.btf --report json=page.txt/inside")
        .assert_status(2)
        .assert_stdout_has("struct s"))
    .assert_stderr_has("page.txt/inside");
}

#[test]
fn escape_sequences_in_names_do_not_reach_the_terminal() {
    let (sandbox, mut btf) = (Sandbox::new(), Btf::new());
    btf.structure("s", 4, &[("\x1b[2Jx", Btf::INT, 0)]);
    sandbox.write("k.btf", btf.bytes());
    let page = sandbox
        .kcompat("show s -k k.btf")
        .assert_status(0)
        .assert_stdout_has("[2Jx");
    assert!(!page.stdout.contains('\x1b'));
}

#[test]
fn a_closed_pipe_is_not_an_error() {
    let (sandbox, (reader, writer)) = (Sandbox::new(), std::io::pipe().unwrap());
    drop(reader);
    let mut command = sandbox.command();
    command
        .args(["show", "task_struct", "-k", "6.1"])
        .stdout(writer);
    assert_eq!(
        crate::common::Run::of(&mut command).assert_status(0).stderr,
        ""
    );
}
