//! The Go programs that the tests run in guests. They are built on Debian's cilium/ebpf.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::{LONG, Run, SHORT};
use crate::{cache, debian, programs, system};

/// The system packages needed to build [`program`].
pub(crate) const PACKAGES: &[&str] = &["golang-github-cilium-ebpf-dev", "golang-go"];

/// The suite that has the release of cilium/ebpf whose rules `check` follows, and its Go.
const LOADER_SUITE: &str = "forky";
const LOADER_GO: &str = "1.26";

fn loader_source() -> PathBuf {
    programs::source("go/loader.go")
}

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

/// Builds the program that `kcompat run` is tested with, for `arch`, which is `amd64` or `arm64`.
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

/// Builds the amd64 program that loads objects with cilium/ebpf.
pub fn loader() -> Result<PathBuf> {
    let key = cache::key(&[loader_source()])?;
    let folder = cache::entry(&format!("programs/go-loader-{key}"), |folder| {
        let packages = [
            &format!("golang-{LOADER_GO}-go"),
            &format!("golang-{LOADER_GO}-src"),
            "golang-github-cilium-ebpf-dev",
            "golang-golang-x-sys-dev",
        ];
        let root = debian::unpacked(LOADER_SUITE, "amd64", &packages)?;
        let go_root = root.join(format!("usr/lib/go-{LOADER_GO}"));
        Command::new(go_root.join("bin/go"))
            .envs([("GO111MODULE", "off"), ("CGO_ENABLED", "0")])
            .env("GOROOT", &go_root)
            .env("GOPATH", root.join("usr/share/gocode"))
            // Without a go.mod, Go assumes an older version of the language.
            .args(["build", &format!("-gcflags=all=-lang=go{LOADER_GO}"), "-o"])
            .args([folder.join("go-loader"), loader_source()])
            .run(LONG)
    })?;
    Ok(folder.join("go-loader"))
}

/// Runs gofmt and `go vet`.
pub(crate) fn lint() -> Result<()> {
    system::require(PACKAGES)?;
    let changes = Command::new("gofmt")
        .arg("-d")
        .args([source(), loader_source()])
        .capture(SHORT)?;
    ensure!(changes.is_empty(), "gofmt would change this:\n{changes}");
    go().arg("vet").arg(source()).run(LONG)
}
