//! The Go program that `kcompat run` is tested with. It is built offline, on Debian's cilium/ebpf.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::{LONG, Run, SHORT};
use crate::{cache, programs, system};

/// The system packages needed to build it.
pub(crate) const PACKAGES: &[&str] = &["golang-github-cilium-ebpf-dev", "golang-go"];

fn source() -> PathBuf {
    programs::source("go/count_getpid.go")
}

fn go() -> Command {
    let mut command = Command::new("go");
    // Debian's libraries are in a GOPATH, and not in modules.
    command.envs([
        ("GO111MODULE", "off"),
        ("GOPATH", "/usr/share/gocode"),
        ("CGO_ENABLED", "0"),
    ]);
    command
}

/// Builds the program for `arch`, which is `amd64` or `arm64`.
pub fn program(arch: &str) -> Result<PathBuf> {
    let key = cache::key(&[source()])?;
    let folder = cache::entry(&format!("programs/go-{arch}-{key}"), |folder| {
        system::require(PACKAGES)?;
        go().env("GOARCH", arch)
            .args(["build", "-o"])
            .args([folder.join("count_getpid"), source()])
            .run(LONG)
    })?;
    Ok(folder.join("count_getpid"))
}

/// Runs gofmt and `go vet`.
pub(crate) fn lint() -> Result<()> {
    system::require(PACKAGES)?;
    let changes = Command::new("gofmt")
        .arg("-d")
        .arg(source())
        .capture(SHORT)?;
    ensure!(changes.is_empty(), "gofmt would change this:\n{changes}");
    go().arg("vet").arg(source()).run(LONG)
}
