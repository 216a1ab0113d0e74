//! Builds the release packages and the container image, which all hold the same files.

mod image;
mod licences;
mod packages;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use self::image::Image;
use crate::lab::Arch;
use crate::process::{Run, SHORT};
use crate::{cache, files, system, workspace};

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/kcompat"),
    ("fish", "share/fish/vendor_completions.d/kcompat.fish"),
    ("zsh", "share/zsh/vendor-completions/_kcompat"),
];

/// The files of `probe-user/packaging`, each with its folder below the prefix.
const PACKAGING: [(&str, &str); 4] = [
    ("kcompat.service", "lib/systemd/system"),
    ("alerts.yml", "share/kcompat"),
    ("dashboard.json", "share/kcompat"),
    ("daemonset.yml", "share/kcompat"),
];

/// Builds the statically linked release binary for this machine.
pub fn binary() -> Result<PathBuf> {
    binary_for(Arch::Amd64)
}

/// Builds the statically linked release binary for each architecture.
pub fn binaries() -> Result<[(Arch, PathBuf); 2]> {
    Ok([
        (Arch::Amd64, binary()?),
        (Arch::Arm64, binary_for(Arch::Arm64)?),
    ])
}

fn binary_for(arch: Arch) -> Result<PathBuf> {
    eprintln!("xtask: building kcompat for release on {}", arch.name());
    let mut cargo = arch.cargo("rustc")?;
    workspace::build_with(cargo.arg("--release"), &["-Ctarget-feature=+crt-static"])
}

/// Packs `binaries` into `folder`. The first must run on this machine.
///
/// Returns the paths of a tarball, a `.deb` and an RPM for each, and then that of the image.
pub fn pack(binaries: &[(Arch, PathBuf)], folder: &Path) -> Result<Vec<PathBuf>> {
    system::require(&["dpkg", "gzip", "rpm", "tar"])?;
    files::create_dir(folder)?;
    let scratch = cache::scratch()?;
    let (root, mut image) = (scratch.path().join("root"), Image::new()?);
    stage(
        &binaries.first().context("there is no binary")?.1,
        &root.join("usr"),
    )?;

    let mut packages = Vec::new();
    for &(arch, ref binary) in binaries {
        let installed = root.join("usr/bin/kcompat");
        install(&installed, files::read(binary)?)?;
        fs::set_permissions(installed, Permissions::from_mode(0o755))?;
        Command::new("chmod")
            .args(["-R", "u=rwX,go=rX"])
            .arg(&root)
            .capture(SHORT)?;
        for pack in [packages::tarball, packages::deb, packages::rpm] {
            packages.push(pack(&root, arch, folder)?);
        }
        image.add(&root, arch)?;
    }
    packages.push(image.write(folder)?);
    Ok(packages)
}

fn install(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    files::create_dir(path.parent().context("no folder")?)?;
    files::write(path, contents)
}

/// Writes every file but the binary. `binary` makes the completions and the man pages.
fn stage(binary: &Path, prefix: &Path) -> Result<()> {
    let (source, doc) = (workspace::root(), prefix.join("share/doc/kcompat"));
    let copy = |from: &Path, to: &Path| install(to, files::read(from)?);
    for (name, folder) in PACKAGING {
        copy(
            &source.join("probe-user/packaging").join(name),
            &prefix.join(folder).join(name),
        )?;
    }
    for (shell, path) in COMPLETIONS {
        install(
            &prefix.join(path),
            Command::new(binary)
                .args(["completions", shell])
                .capture(SHORT)?,
        )?;
    }
    let pages = prefix.join("share/man/man1");
    Command::new(binary)
        .arg("man-pages")
        .arg(&pages)
        .capture(SHORT)?;
    Command::new("gzip")
        .arg("-9n")
        .args(files::list(&pages)?)
        .capture(SHORT)?;
    let texts = [
        "CHANGELOG.md",
        "README.md",
        "LICENSE-MIT",
        "LICENSE-APACHE",
        "fixtures/manifest.json",
    ]
    .map(|name| source.join(name));
    for file in files::walk(&source.join("docs"))?.iter().chain(&texts) {
        copy(file, &doc.join(file.strip_prefix(source)?))?;
    }
    install(&doc.join("copyright"), licences::text()?)
}
