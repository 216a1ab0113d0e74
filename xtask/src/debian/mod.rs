//! Downloads and unpacks Debian's kernel packages, selected by series.

mod apt;
mod index;
mod packages;
mod resolve;
mod source;
mod suites;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use self::apt::Apt;
pub use self::packages::{KernelPackages, Package};
use self::resolve::Series;
pub(crate) use self::source::source;
use crate::process::{Run, SHORT};
use crate::{cache, files};

const MANIFEST: &str = "packages.json";

/// Returns the stock amd64 kernel of a series, such as `6.12` or `newest`. See [`kernel_for`].
pub fn kernel(series: &str) -> Result<KernelPackages> {
    kernel_for(series, "amd64", "amd64")
}

/// Downloads the mirror's latest kernel of a series. Later calls return it from the cache, offline.
///
/// `arch` is Debian's name for the architecture, and `flavour` is how the release ends: `amd64`,
/// `cloud-amd64`, `armmp`.
pub fn kernel_for(series: &str, arch: &str, flavour: &str) -> Result<KernelPackages> {
    let wanted: Series = series.parse()?;
    let folder = cache::entry(&format!("debs/{series}-{arch}-{flavour}"), |folder| {
        let kernel = resolve::download(wanted, arch, flavour, folder)
            .with_context(|| format!("cannot get Debian's {series} kernel for {flavour}"))?;
        files::write(&folder.join(MANIFEST), serde_json::to_vec_pretty(&kernel)?)
    })?;
    let mut kernel: KernelPackages = serde_json::from_slice(&files::read(&folder.join(MANIFEST))?)
        .with_context(|| format!("{} is damaged; remove it", folder.display()))?;
    for file in kernel.files.iter_mut().chain(&mut kernel.headers) {
        *file = folder.join(&file);
    }
    Ok(kernel)
}

/// Returns a mirror of one suite's `main` for amd64 that has only the kernel of `flavour`. Its
/// `InRelease`, its `Packages` and that kernel's packages are as apt downloaded them.
pub fn mirror(suite: &str, flavour: &str) -> Result<PathBuf> {
    cache::entry(&format!("debs/mirror-{suite}-{flavour}"), |folder| {
        let apt = Apt::open(&[suite], "amd64")?;
        apt.save_lists(&folder.join("dists").join(suite))?;
        let index = apt.index()?;
        let image = index
            .current(flavour)
            .and_then(|release| index.image(release));
        let downloads = cache::scratch()?;
        for package in image.with_context(|| format!("{suite} has no kernel for {flavour}"))? {
            let path = folder.join(&package.filename);
            files::create_dir(path.parent().unwrap_or(folder))?;
            files::rename(&apt.download(&package.name, downloads.path())?, &path)?;
        }
        Ok(())
    })
}

/// Downloads the amd64 compiler, kbuild, pahole and libraries that match a kernel's headers.
pub(crate) fn build_tools(kernel: &KernelPackages) -> Result<Vec<PathBuf>> {
    let folder = cache::entry(&format!("debs/tools-{}", kernel.release), |folder| {
        eprintln!("xtask: downloading the compiler of {}", kernel.release);
        // pahole had no package of its own before bookworm; `dwarves` provides it in every suite.
        let names = [&kernel.build_depends[..], &["dwarves".to_owned()]].concat();
        download_with_dependencies(kernel, "amd64", &names, folder).map(drop)
    })?;
    files::list(&folder)
}

/// Downloads packages from a kernel's suite into `folder`, with their transitive dependencies.
pub(crate) fn download_with_dependencies(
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

/// Downloads one amd64 package, and returns its file.
pub fn package(suite: &str, name: &str) -> Result<PathBuf> {
    let folder = cache::entry(&format!("debs/{suite}-{name}"), |folder| {
        Apt::open(&[suite], "amd64")?
            .download(name, folder)
            .map(drop)
    })?;
    let file = files::list(&folder)?.pop();
    file.with_context(|| format!("{} is empty; remove it", folder.display()))
}

/// Returns a folder in which the packages `names` are unpacked, without their dependencies.
pub(crate) fn unpacked(suite: &str, arch: &str, names: &[&str]) -> Result<PathBuf> {
    let entry = format!("libraries/{suite}-{arch}-{}", names.join("-"));
    cache::entry(&entry, |folder| {
        let (apt, downloads) = (Apt::open(&[suite], arch)?, cache::scratch()?);
        for name in names {
            unpack(&[apt.download(name, downloads.path())?], folder)?;
        }
        Ok(())
    })
}

/// Returns a folder in which an amd64 package of the newest suite is unpacked, with its dependencies.
pub(crate) fn newest_system(name: &str) -> Result<PathBuf> {
    let suite = suites::SUITES.last().context("there is no suite")?.name;
    cache::entry(&format!("systems/{suite}-amd64-{name}"), |folder| {
        eprintln!("xtask: downloading {name} of {suite}");
        let downloads = cache::scratch()?;
        Apt::open(&[suite], "amd64")?.download_closure(&[name.to_owned()], downloads.path())?;
        unpack(&files::list(downloads.path())?, folder)
    })
}

/// Unpacks packages into `root`, without running their maintainer scripts.
pub(crate) fn unpack(packages: &[PathBuf], root: &Path) -> Result<()> {
    for package in packages {
        Command::new("dpkg-deb")
            .arg("--extract")
            .args([package, root])
            .capture(SHORT)?;
    }
    Ok(())
}
