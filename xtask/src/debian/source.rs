//! Downloads and unpacks Debian's `linux-source` packages.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow};

use super::apt::Apt;
use super::resolve::Series;
use crate::cache;
use crate::process::{LONG, Run};

/// Returns a folder with the files of a series' source that match `patterns`, as tar reads them.
/// `part` names that selection in the cache.
pub(crate) fn source(series: &str, part: &str, patterns: &[&str]) -> Result<PathBuf> {
    let name = format!("linux-source-{series}");
    cache::entry(&format!("sources/{name}-{part}"), |folder| {
        let scratch = cache::scratch()?;
        let package = download(series.parse()?, &name, scratch.path())
            .with_context(|| format!("cannot get {name}"))?;
        super::unpack(&[package], scratch.path())?;
        let archive = scratch.path().join(format!("usr/src/{name}.tar.xz"));
        Command::new("tar")
            .args(["--extract", "--strip-components=1", "--wildcards", "--file"])
            .arg(archive)
            .args(patterns)
            .current_dir(folder)
            .capture(LONG)
            .map(drop)
    })
}

fn download(series: Series, name: &str, folder: &Path) -> Result<PathBuf> {
    let mut result = Err(anyhow!("no suite has it"));
    for suite in series.suites() {
        eprintln!("xtask: downloading {name} from {suite}");
        result = Apt::open(&[suite], "amd64").and_then(|apt| apt.download(name, folder));
        if result.is_ok() {
            break;
        }
    }
    result
}
