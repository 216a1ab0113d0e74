//! Builds kernel folders that lack some of their files.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::Sandbox;

pub const MANIFEST: &str = "kcompat-fixture.json";
const LEFT_OUT: &str = "kcompat-left-out.bin";
/// Stands for the BTF of every module.
pub const MODULES: &str = "*.btf";
/// Copies the kernel folder `whole` to `name`, without the files in `omitted`.
pub fn copy_without(sandbox: &Sandbox, name: &str, omitted: &[&str]) {
    fs::create_dir_all(sandbox.path(name)).unwrap();
    for entry in fs::read_dir(sandbox.path("whole")).unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        let kind = match file.as_str() {
            LEFT_OUT => MANIFEST,
            module if module.ends_with(".btf") => MODULES,
            other => other,
        };
        let [from, to] = ["whole", name].map(|folder| Path::new(folder).join(&file));
        if omitted.contains(&kind) {
            continue;
        } else if file != MANIFEST {
            fs::hard_link(sandbox.path(from), sandbox.path(to)).unwrap();
            continue;
        }
        let mut manifest: Value = serde_json::from_slice(&sandbox.read(from)).unwrap();
        let evidence = manifest["evidence"].as_array_mut().unwrap();
        evidence.retain(|name| !omitted.contains(&name.as_str().unwrap()));
        if omitted.contains(&MODULES) {
            (manifest["modules"], manifest["extent"]) = (json!([]), json!("part"));
        }
        sandbox.write(to, manifest.to_string());
    }
}

/// Returns a sandbox with the test objects, and the bundled `series` without `omitted` as folder
/// `k`.
pub fn kernel_without(series: &str, omitted: &[&str]) -> Sandbox {
    let sandbox = Sandbox::with_programs();
    sandbox.unpack(series, "whole");
    copy_without(&sandbox, "k", omitted);
    sandbox
}

pub fn remove_lines(sandbox: &Sandbox, file: &str, should_remove: impl Fn(&str) -> bool) {
    let text = String::from_utf8(sandbox.read(file)).unwrap();
    let kept: String = text
        .split_inclusive('\n')
        .filter(|line| !should_remove(line))
        .collect();
    assert_ne!(kept, text, "{file}");
    // The file is a hard link, so writing to it would change the original.
    fs::remove_file(sandbox.path(file)).unwrap();
    sandbox.write(file, kept);
}
