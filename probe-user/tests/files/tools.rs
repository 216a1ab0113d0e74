//! Making inputs with each format's own tools, and telling which kernels came of them.

use std::process::Command;

use serde_json::Value;

use crate::common::{Run, Sandbox, btf::Btf};

/// A vmlinux with `struct s`, whose size tells one from another.
pub fn vmlinux(size: u32) -> Btf {
    let mut btf = Btf::new();
    btf.structure("s", size, &[("a", Btf::INT, 0)]);
    btf
}

/// Runs a bash script in the sandbox, and gives what it printed.
#[track_caller]
pub fn shell(sandbox: &Sandbox, script: &str) -> String {
    let mut bash = Command::new("bash");
    bash.args(["-euo", "pipefail", "-c", script]);
    Run::of(bash.current_dir(sandbox.path(""))).exits(0).stdout
}

/// What `kernels` says with these flags.
#[track_caller]
pub fn kernels(sandbox: &Sandbox, flags: &str) -> Vec<Value> {
    let run = sandbox.kcompat(&format!("kernels --format json {flags}"));
    run.exits(0).json()["kernels"].as_array().unwrap().clone()
}

/// One text field of each kernel, joined by spaces.
#[track_caller]
pub fn each(sandbox: &Sandbox, flags: &str, field: &str) -> String {
    let listed = kernels(sandbox, flags);
    let texts = listed
        .iter()
        .map(|kernel| kernel[field].as_str().unwrap_or("null"));
    texts.collect::<Vec<_>>().join(" ")
}
