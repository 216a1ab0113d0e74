//! Holds kcompat's table of distributions against their real servers. No test does that.

use std::process::Command;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::process::{LONG, Run, SHORT};
use crate::{cache, workspace};

#[derive(Deserialize)]
struct Available {
    distributions: Vec<Distro>,
}

#[derive(Deserialize)]
struct Distro {
    name: String,
    releases: Vec<String>,
}

/// Resolves every flavour and architecture of each release of `only`, or of all distributions.
/// With `download`, it also reads each release's default kernel.
pub fn check(only: &[String], download: bool) -> Result<()> {
    let (binary, scratch) = (workspace::build_kcompat()?, cache::scratch()?);
    let kernels = || {
        let mut command = Command::new(&binary);
        command.env("KCOMPAT_CACHE", scratch.path()).arg("kernels");
        command
    };
    let listed = kernels()
        .args(["--available", "--format", "json"])
        .capture(SHORT)?;
    let mut distros = serde_json::from_str::<Available>(&listed)?.distributions;
    for name in only {
        let is_known = distros.iter().any(|distro| distro.name == *name);
        ensure!(is_known, "there is no distribution {name}");
    }
    distros.retain(|distro| only.is_empty() || only.contains(&distro.name));

    let mut failed = Vec::new();
    for Distro { name, releases } in &distros {
        for name in releases.iter().map(|release| format!("{name}:{release}")) {
            eprintln!("xtask: {name}");
            let mut result = kernels()
                .args(["--available", &format!("{name}/*/*")])
                .run(LONG);
            if download {
                result = result.and_then(|()| kernels().args(["-k", &name]).run(LONG));
            }
            failed.extend(result.is_err().then_some(name));
        }
    }
    ensure!(
        failed.is_empty(),
        "these names failed: {}",
        failed.join(", ")
    );
    Ok(())
}
