//! Debian's kernel packages, by series.

mod apt;
mod index;
mod resolve;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use self::apt::Apt;
use self::resolve::Series;
use crate::process::{Run, SHORT};
use crate::{cache, files};

/// The system packages that downloading needs.
pub const PACKAGES: &[&str] = &["debian-archive-keyring"];

const RECORD: &str = "packages.json";

struct Suite {
    name: &'static str,
    /// The one series of a stable release. Other suites move on, and must be asked.
    series: Option<[u32; 2]>,
}

#[rustfmt::skip]
const SUITES: &[Suite] = &[
    Suite { name: "bullseye", series: Some([5, 10]) },
    Suite { name: "bookworm", series: Some([6, 1]) },
    Suite { name: "trixie", series: Some([6, 12]) },
    Suite { name: "trixie-backports", series: None },
    Suite { name: "forky", series: None },
];

/// One package, as the signed package list describes it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Package {
    /// Such as `linux-image-6.1.0-50-amd64`.
    pub name: String,
    /// Such as `6.1.176-1`.
    pub version: String,
    /// The hash of its file.
    pub sha256: String,
}

/// The downloaded packages of one kernel.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct KernelPackages {
    /// What `uname -r` prints, such as `6.1.0-50-amd64`.
    pub release: String,
    /// The suite that they came from, such as `bookworm`.
    pub suite: String,
    /// The version of the `linux-image` package.
    pub version: String,
    /// The packages with the image, modules and config. The first is `linux-image`, which is
    /// empty where the kernel is split over several.
    pub files: Vec<PathBuf>,
    /// What each of `files` is.
    pub packages: Vec<Package>,
    /// The header and kbuild packages; none if the lab cannot boot it or Debian dropped them.
    pub(crate) headers: Vec<PathBuf>,
    /// The compiler and libraries that `headers` depend on.
    pub(crate) build_depends: Vec<String>,
}

/// The stock amd64 kernel of a series, such as `6.12` or `newest`. See [`kernel_for`].
pub fn kernel(series: &str) -> Result<KernelPackages> {
    kernel_for(series, "amd64", "amd64")
}

/// The last kernel of a series that the mirror serves. Later calls return the same, offline.
///
/// `arch` is Debian's name for the architecture, and `flavour` is how the release ends: `amd64`,
/// `cloud-amd64`, `armmp`.
pub fn kernel_for(series: &str, arch: &str, flavour: &str) -> Result<KernelPackages> {
    let wanted: Series = series.parse()?;
    let folder = cache::entry(&format!("debs/{series}-{arch}-{flavour}"), |folder| {
        let kernel = resolve::download(wanted, arch, flavour, folder)
            .with_context(|| format!("cannot get Debian's {series} kernel for {flavour}"))?;
        files::write(&folder.join(RECORD), serde_json::to_vec_pretty(&kernel)?)
    })?;
    let mut kernel: KernelPackages = serde_json::from_slice(&files::read(&folder.join(RECORD))?)
        .with_context(|| format!("{} is damaged; remove it", folder.display()))?;
    for file in kernel.files.iter_mut().chain(&mut kernel.headers) {
        *file = folder.join(&file);
    }
    Ok(kernel)
}

/// The amd64 packages of the compiler, kbuild, pahole and libraries that go with a kernel's headers.
pub(crate) fn build_tools(kernel: &KernelPackages) -> Result<Vec<PathBuf>> {
    let folder = cache::entry(&format!("debs/tools-{}", kernel.release), |folder| {
        eprintln!("xtask: downloading the compiler of {}", kernel.release);
        // pahole had no package of its own before bookworm; this one brings it in every suite.
        let names = [&kernel.build_depends[..], &["dwarves".to_owned()]].concat();
        closure(kernel, "amd64", &names, folder).map(drop)
    })?;
    files::list(&folder)
}

/// Downloads packages of a kernel's suite into `folder`, with all that they depend on.
pub(crate) fn closure(
    kernel: &KernelPackages,
    arch: &str,
    names: &[String],
    folder: &Path,
) -> Result<Vec<PathBuf>> {
    let mut suites = vec![kernel.suite.as_str()];
    suites.extend(kernel.suite.strip_suffix("-backports"));
    Apt::open(&suites, arch)?.download_closure(names, folder)?;
    files::list(folder)
}

/// Unpacks packages over each other in `root`, and runs none of their scripts.
pub(crate) fn unpack(packages: &[PathBuf], root: &Path) -> Result<()> {
    for package in packages {
        Command::new("dpkg-deb")
            .arg("--extract")
            .args([package, root])
            .capture(SHORT)?;
    }
    Ok(())
}
