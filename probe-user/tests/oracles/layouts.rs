//! Compares the struct layouts of real kernels with bpftool's.

use std::{collections::BTreeSet, path::Path, process::Command};

use serde_json::{Value, json};

use crate::common::{Run, Sandbox, fixtures};

const PREFIXES: [&str; 6] = ["ib_", "rdma_", "perf_", "sk_", "task_", "tcp"];

/// Returns bpftool's types indexed by id, with `void` at 0.
fn dump(files: &[&Path]) -> Vec<Value> {
    let mut types = vec![Value::Null];
    for (index, file) in files.iter().enumerate() {
        let mut bpftool = Command::new(xtask::system::program("bpftool").unwrap());
        bpftool.args(["--json", "btf", "dump", "file"]).arg(file);
        if index > 0 {
            bpftool.arg("--base-btf").arg(files[0]);
        }
        let mut dumped = Run::of(&mut bpftool).assert_status(0).json();
        types.append(dumped["types"].as_array_mut().unwrap());
    }
    types
}

fn bit_size(types: &[Value], id: &Value, pointer: u64) -> u64 {
    let found = &types[id.as_u64().unwrap() as usize];
    let inner = || bit_size(types, &found["type_id"], pointer);
    match found["kind"].as_str().unwrap() {
        "PTR" => pointer,
        "ARRAY" => found["nr_elems"].as_u64().unwrap() * inner(),
        _ => found["size"].as_u64().map_or_else(inner, |size| size * 8),
    }
}

/// Returns each struct and union whose name has one of `PREFIXES`, as one line of text.
fn bpftool_layouts(types: &[Value]) -> BTreeSet<String> {
    let long = types.iter().find(|ty| ty["name"] == "long unsigned int");
    let pointer = long.unwrap()["size"].as_u64().unwrap() * 8;
    let describe = |record: &Value| {
        let name = record["name"].as_str()?;
        PREFIXES.iter().find(|prefix| name.starts_with(**prefix))?;
        let member = |member: &Value| {
            let width = member["bitfield_size"].as_u64();
            let size = width.unwrap_or_else(|| bit_size(types, &member["type_id"], pointer));
            let name = member["name"].as_str().filter(|&name| name != "(anon)");
            json!([name, member["bits_offset"], size])
        };
        let members: Vec<_> = record["members"].as_array()?.iter().map(member).collect();
        Some(json!([name, record["size"], members]).to_string())
    };
    types.iter().filter_map(describe).collect()
}

fn kcompat_layouts(page: &Value) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for item in page["items"].as_array().unwrap() {
        let is_record = item["kind"] == "struct" || item["kind"] == "union";
        let definitions = item["kernels"][0]["definitions"].as_array().unwrap();
        for definition in definitions.iter().filter(|_| is_record) {
            let member =
                |member: &Value| json!([member["name"], member["bit_offset"], member["bit_size"]]);
            let members: Vec<_> = definition["members"]
                .as_array()
                .unwrap()
                .iter()
                .map(member)
                .collect();
            found.insert(json!([item["name"], definition["size"], members]).to_string());
        }
    }
    found
}

#[test]
fn every_bundled_kernel_has_the_layouts_that_bpftool_reads() {
    for fixture in fixtures() {
        let sandbox = Sandbox::new();
        let whole = sandbox.unpack_file(&fixture, "whole");
        let mut files = vec![sandbox.write("kernel/vmlinux", sandbox.read("whole/vmlinux"))];
        if whole.join("ib_core.btf").exists() {
            files.push(sandbox.write("kernel/ib_core", sandbox.read("whole/ib_core.btf")));
        }
        let expected = bpftool_layouts(&dump(&files.iter().map(AsRef::as_ref).collect::<Vec<_>>()));
        let globs = PREFIXES.map(|prefix| format!("{prefix}*")).join(" ");
        let page = sandbox.kcompat(&format!("show {globs} -k kernel --format json"));
        let found = kcompat_layouts(&page.assert_status(0).json());
        assert!(expected.len() > 200, "{}", fixture.display());
        let differences: Vec<_> = expected.symmetric_difference(&found).take(4).collect();
        assert!(
            differences.is_empty(),
            "{}: {differences:#?}",
            fixture.display()
        );
    }
}
