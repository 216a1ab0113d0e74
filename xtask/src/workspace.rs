//! Locates files in the workspace, and runs cargo in it.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::files;
use crate::process::{LONG, Run};

/// Returns the folder of the workspace's `Cargo.toml`.
pub fn root() -> &'static Path {
    // Checkouts that share a target folder also share this crate's build, so the run-time
    // CARGO_MANIFEST_DIR takes precedence over the compile-time one.
    static PACKAGE: LazyLock<PathBuf> = LazyLock::new(|| {
        env::var_os("CARGO_MANIFEST_DIR")
            .map_or_else(|| env!("CARGO_MANIFEST_DIR").into(), PathBuf::from)
    });
    PACKAGE.parent().unwrap_or(&PACKAGE)
}

/// Returns the path of `name` in `xtask/guest`, which holds everything that runs inside a guest.
pub(crate) fn guest_source(name: &str) -> PathBuf {
    root().join("xtask/guest").join(name)
}

/// Returns a command that runs the invoking cargo in the workspace's root.
pub(crate) fn cargo() -> Command {
    cargo_at(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

/// Returns a command that runs the cargo at `program` in the workspace's root.
pub(crate) fn cargo_at(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root());
    // `cargo run` sets these for xtask. If they were inherited, a build script that watches one
    // would rerun whenever builds through xtask alternate with direct builds.
    for (name, _) in env::vars_os() {
        let name = name.to_string_lossy();
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&*name);
        }
    }
    command
}

/// A package in `Cargo.lock`.
#[derive(Deserialize)]
pub(crate) struct Package {
    pub name: String,
    pub version: String,
    pub license: Option<String>,
    /// `None` for a member of the workspace.
    pub source: Option<String>,
    manifest_path: PathBuf,
}

impl Package {
    pub fn folder(&self) -> &Path {
        self.manifest_path.parent().unwrap_or(&self.manifest_path)
    }
}

/// The output of `cargo metadata`.
#[derive(Deserialize)]
pub(crate) struct Metadata {
    pub packages: Vec<Package>,
    pub target_directory: PathBuf,
}

/// Runs `cargo metadata`, which downloads any package that is not cached.
pub(crate) fn metadata() -> Result<Metadata> {
    metadata_of(root())
}

/// Like [`metadata`], for the workspace in `folder`.
pub(crate) fn metadata_of(folder: &Path) -> Result<Metadata> {
    let text = cargo()
        .current_dir(folder)
        .args(["metadata", "--format-version=1", "--locked"])
        .capture(LONG)?;
    Ok(serde_json::from_str(&text)?)
}

/// Returns the source folder of a package in `Cargo.lock`.
pub fn package_folder(name: &str) -> Result<PathBuf> {
    let packages = metadata()?.packages;
    let found = packages.iter().find(|package| package.name == name);
    Ok(found
        .with_context(|| format!("no package is called {name}"))?
        .folder()
        .to_owned())
}

/// Returns the folder that `cargo xtask dist` writes the packages to.
pub fn dist_folder() -> Result<PathBuf> {
    Ok(metadata()?.target_directory.join("dist"))
}

/// Returns the first bundled amd64 kernel of a series.
pub(crate) fn fixture(series: &str) -> Result<PathBuf> {
    let is_wanted = |file: &PathBuf| {
        files::name(file).is_ok_and(|name| {
            name.starts_with(&format!("debian-{series}.")) && name.contains("-amd64.")
        })
    };
    files::list(&root().join("fixtures"))?
        .into_iter()
        .find(is_wanted)
        .with_context(|| format!("no fixture is of {series}"))
}

/// Builds `kcompat` in the dev profile and returns the binary's path.
pub fn build_kcompat() -> Result<PathBuf> {
    eprintln!("xtask: building kcompat");
    build(cargo().args(["build", "--package", "kcompat", "--bin", "kcompat"]))
}

/// Runs a `cargo build` of one binary, and returns the path that cargo reports.
pub(crate) fn build(command: &mut Command) -> Result<PathBuf> {
    build_with(command, &[])
}

/// Like [`build`], for `cargo rustc`. `flags` apply only to the binary's crate.
pub(crate) fn build_with(command: &mut Command, flags: &[&str]) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Artifact {
        executable: PathBuf,
    }

    let messages = tempfile::NamedTempFile::new()?;
    command
        .args(["--locked", "--quiet"])
        .arg("--message-format=json-render-diagnostics")
        .args(flags.first().map(|_| "--"))
        .args(flags)
        .stdout(messages.reopen()?)
        .run(LONG)?;
    files::read_text(messages.path())?
        .lines()
        .rev()
        .find_map(|line| serde_json::from_str::<Artifact>(line).ok())
        .map(|artifact| artifact.executable)
        .context("cargo succeeded but named no binary")
}
