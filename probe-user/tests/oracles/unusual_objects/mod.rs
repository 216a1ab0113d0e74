//! Unusual, malformed and very large objects. They are compiled here because no guest loads them.

mod architectures;
mod growth;
mod malformed;
mod moving_rules;
mod projects;

use std::process::Command;

use crate::common::{Run, Sandbox};

const AMD64: &str = "-k 6.12-amd64-generic";

/// Compiles `source` to `NAME.o`, with the test programs' `common.h` included.
#[track_caller]
fn compile(sandbox: &Sandbox, name: &str, flags: &str, source: &str) {
    let headers = xtask::workspace::package_folder("libbpf-sys").unwrap();
    let file = sandbox.write(
        format!("{name}.c"),
        format!("#include \"common.h\"\n{source}\n"),
    );
    let mut clang = Command::new("clang-22");
    clang
        .args(["-O2", "-target", "bpfel", "-mcpu=v3", "-w", "-c"])
        .args(flags.split_whitespace())
        .arg("-I")
        .arg(xtask::programs::source(""))
        .arg("-I")
        .arg(headers.join("libbpf/src"))
        .arg(file)
        .current_dir(sandbox.path(""));
    Run::of(&mut clang).assert_status(0);
}
