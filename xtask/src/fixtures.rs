//! Generates `fixtures/`, the kernels that are embedded in kcompat as `bundled`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use serde::Serialize;

use crate::debian::{self, Package};
use crate::process::{LONG, Run};
use crate::{cache, dwarf, files, workspace};

/// Each bundled kernel's series, Debian architecture and flavour.
pub const KERNELS: [[&str; 3]; 12] = [
    ["5.10", "amd64", "amd64"],
    ["6.1", "amd64", "amd64"],
    ["6.12", "amd64", "amd64"],
    ["6.18", "amd64", "amd64"],
    ["newest", "amd64", "amd64"],
    ["6.12", "amd64", "cloud-amd64"],
    ["6.12", "amd64", "rt-amd64"],
    ["6.12", "arm64", "arm64"],
    ["6.12", "ppc64el", "powerpc64le"],
    ["6.12", "riscv64", "riscv64"],
    ["6.12", "s390x", "s390x"],
    ["6.12", "armhf", "armmp"],
];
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

/// Imports each kernel, and only then replaces the fixtures and their manifest.
pub fn make() -> Result<()> {
    let kcompat = workspace::build_kcompat()?;
    let staging = cache::scratch()?;
    let fixtures = KERNELS
        .into_iter()
        .map(|kernel| import(&kcompat, kernel, staging.path()))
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

fn import(kcompat: &Path, [series, arch, flavour]: [&str; 3], into: &Path) -> Result<Fixture> {
    let mut kernel = debian::kernel_for(series, arch, flavour)?;
    // Debian builds its armhf kernels without BTF.
    if arch == "armhf" {
        let debug = debian::kernel_for(series, arch, &format!("{flavour}-dbg"))?;
        kernel.files = vec![dwarf::kernel_folder(&kernel, &debug, MODULES)?];
        kernel.packages.extend(debug.packages);
    }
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
