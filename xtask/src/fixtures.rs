//! Making `fixtures/`, the kernels that are embedded in kcompat as `bundled`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use serde::Serialize;

use crate::debian::{self, Package};
use crate::process::{LONG, Run};
use crate::{cache, files, workspace};

const SERIES: [&str; 4] = ["5.10", "6.1", "6.12", "newest"];
const MODULES: &str = "ib_*,rdma_*,iw_cm,mlx5_ib";
const SUFFIX: &str = ".kcompat.tar.zst";

#[derive(Serialize)]
struct Manifest {
    schema: u32,
    fixtures: Vec<Fixture>,
}

#[derive(Serialize)]
struct Fixture {
    file: String,
    sha256: String,
    suite: String,
    packages: Vec<Package>,
}

/// Imports each series, and only then replaces the fixtures and their manifest.
pub fn make() -> Result<()> {
    let kcompat = workspace::build_kcompat()?;
    let staging = cache::scratch()?;
    let fixtures = SERIES
        .iter()
        .map(|series| import(&kcompat, series, staging.path()))
        .collect::<Result<Vec<_>>>()?;

    let folder = workspace::root().join("fixtures");
    files::create_dir(&folder)?;
    for old in files::list(&folder)? {
        if files::name(&old)?.ends_with(SUFFIX) {
            files::remove(&old)?;
        }
    }
    for Fixture { file, .. } in &fixtures {
        files::copy(&staging.path().join(file), &folder.join(file))?;
        eprintln!("xtask: wrote fixtures/{file}");
    }
    let manifest = Manifest {
        schema: 1,
        fixtures,
    };
    let json = serde_json::to_string_pretty(&manifest)?;
    files::write(&folder.join("manifest.json"), json + "\n")
}

fn import(kcompat: &Path, series: &str, into: &Path) -> Result<Fixture> {
    let kernel = debian::kernel(series)?;
    eprintln!("xtask: importing {}", kernel.release);
    let printed = Command::new(kcompat)
        .arg("import")
        .args(&kernel.files)
        .args(["--modules", MODULES, "--into"])
        .arg(into)
        .capture(LONG)?;
    let path = match printed.lines().collect::<Vec<_>>()[..] {
        [path] if path.ends_with(SUFFIX) => PathBuf::from(path),
        _ => bail!(
            "expected one fixture of {}, but kcompat printed:\n{printed}",
            kernel.release
        ),
    };
    Ok(Fixture {
        file: files::name(&path)?.to_owned(),
        sha256: files::sha256(&path)?,
        suite: kernel.suite,
        packages: kernel.packages,
    })
}
