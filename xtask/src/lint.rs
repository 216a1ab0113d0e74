//! The checks of form: rustfmt, clippy, rustdoc, shellcheck, actionlint, gofmt and `go vet`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::{LONG, Run, SHORT};
use crate::{action, ebpf, files, go, guest_programs, system, workspace};

type Check = fn() -> Result<()>;

/// Runs every check, even after one has failed, and allows no warning.
pub fn run() -> Result<()> {
    system::require(&["git", "shellcheck"])?;
    let checks: [(&str, Check); 8] = [
        ("rustfmt", rustfmt),
        ("shellcheck", shellcheck),
        ("actionlint", action::lint),
        ("gofmt and go vet", go::lint),
        ("clippy", clippy),
        ("clippy for BPF", ebpf::clippy),
        ("rustfmt and clippy for guests", guest_programs::lint),
        ("rustdoc", rustdoc),
    ];
    let mut failed = Vec::new();
    for (name, check) in checks {
        eprintln!("xtask: {name}");
        if let Err(error) = check() {
            eprintln!("xtask: {error:#}");
            failed.push(name);
        }
    }
    ensure!(
        failed.is_empty(),
        "these checks failed: {}",
        failed.join(", ")
    );
    Ok(())
}

fn rustfmt() -> Result<()> {
    workspace::cargo()
        .args(["fmt", "--all", "--check"])
        .run(SHORT)
}

fn clippy() -> Result<()> {
    // `--all-targets` leaves out the test targets that have `test = false`.
    for targets in ["--all-targets", "--test=*"] {
        workspace::cargo()
            .args(["clippy", "--workspace", "--locked", targets])
            .args(["--", "--deny", "warnings"])
            .run(LONG)?;
    }
    Ok(())
}

fn rustdoc() -> Result<()> {
    workspace::cargo()
        .args(["doc", "--workspace", "--lib", "--no-deps", "--locked"])
        .env("RUSTDOCFLAGS", "--deny warnings")
        .run(LONG)
}

fn shellcheck() -> Result<()> {
    let listed = Command::new("git")
        .args([
            "ls-files",
            "-z",
            "--cached",
            "--others",
            "--exclude-standard",
        ])
        .current_dir(workspace::root())
        .capture(SHORT)?;
    let scripts: Vec<PathBuf> = listed
        .split_terminator('\0')
        .map(|name| workspace::root().join(name))
        .filter(|file| is_shell_script(file))
        .collect();
    Command::new("shellcheck").args(scripts).run(SHORT)
}

/// Commands have no extension, so their first line tells.
fn is_shell_script(path: &Path) -> bool {
    let mut start = Vec::new();
    let readable = File::open(path).is_ok_and(|file| file.take(80).read_to_end(&mut start).is_ok());
    let start = String::from_utf8_lossy(&start);
    let first_line = start.lines().next().unwrap_or_default();
    let names_a_shell = first_line.starts_with("#!") && first_line.ends_with("sh");
    readable && (names_a_shell || files::has_extension(path, "sh"))
}
