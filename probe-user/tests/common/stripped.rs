//! Kernel folders with some of their files taken away.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::Sandbox;

pub const MANIFEST: &str = "kcompat-fixture.json";
const LEFT_OUT: &str = "kcompat-left-out.bin";
/// Stands for the BTF of every module.
pub const MODULES: &str = "*.btf";
/// Makes the kernel folder `name`, with all files of the folder `whole` but those in `gone`.
pub fn copy_without(sandbox: &Sandbox, name: &str, gone: &[&str]) {
    fs::create_dir_all(sandbox.path(name)).unwrap();
    for entry in fs::read_dir(sandbox.path("whole")).unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        let kind = match file.as_str() {
            LEFT_OUT => MANIFEST,
            module if module.ends_with(".btf") => MODULES,
            other => other,
        };
        let [from, to] = ["whole", name].map(|folder| Path::new(folder).join(&file));
        if gone.contains(&kind) {
            continue;
        } else if file != MANIFEST {
            fs::hard_link(sandbox.path(from), sandbox.path(to)).unwrap();
            continue;
        }
        let mut manifest: Value = serde_json::from_slice(&sandbox.read(from)).unwrap();
        let evidence = manifest["evidence"].as_array_mut().unwrap();
        evidence.retain(|one| !gone.contains(&one.as_str().unwrap()));
        if gone.contains(&MODULES) {
            (manifest["modules"], manifest["extent"]) = (json!([]), json!("part"));
        }
        sandbox.write(to, manifest.to_string());
    }
}

/// A sandbox with the test programs, and the bundled `series` less `gone` as the folder `k`.
pub fn kernel_without(series: &str, gone: &[&str]) -> Sandbox {
    let sandbox = Sandbox::with_programs();
    sandbox.unpack(series, "whole");
    copy_without(&sandbox, "k", gone);
    sandbox
}

pub fn remove_lines(sandbox: &Sandbox, file: &str, is_gone: impl Fn(&str) -> bool) {
    let text = String::from_utf8(sandbox.read(file)).unwrap();
    let kept: String = text
        .split_inclusive('\n')
        .filter(|line| !is_gone(line))
        .collect();
    assert_ne!(kept, text, "{file}");
    // The file is a hard link.
    fs::remove_file(sandbox.path(file)).unwrap();
    sandbox.write(file, kept);
}
