//! Builds the release packages: a tarball and a `.deb` with the same files.

mod licences;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{LONG, Run, SHORT};
use crate::{cache, files, system, workspace};

const VERSION: &str = env!("CARGO_PKG_VERSION");

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/kcompat"),
    ("fish", "share/fish/vendor_completions.d/kcompat.fish"),
    ("zsh", "share/zsh/vendor-completions/_kcompat"),
];

/// Builds the statically linked release binary.
pub fn binary() -> Result<PathBuf> {
    eprintln!("xtask: building kcompat for release");
    let mut cargo = workspace::cargo();
    cargo.args([
        "rustc",
        "--release",
        "--package",
        "kcompat",
        "--bin",
        "kcompat",
    ]);
    workspace::build_with(&mut cargo, &["-Ctarget-feature=+crt-static"])
}

/// Packs `binary` into `folder`, and returns the paths of the tarball and the `.deb`.
pub fn pack(binary: &Path, folder: &Path) -> Result<[PathBuf; 2]> {
    system::require(&["dpkg", "gzip", "tar"])?;
    let arch = Command::new("dpkg")
        .arg("--print-architecture")
        .capture(SHORT)?;
    let (arch, scratch) = (arch.trim(), cache::scratch()?);
    let root = scratch.path().join("root");
    stage(binary, &root.join("usr"))?;
    let control = format!(
        "Package: kcompat\nVersion: {VERSION}\nArchitecture: {arch}\nMaintainer: The kcompat project\nSection: devel\nPriority: optional\n\
         Description: check eBPF programs against kernels, and trace counter reads\n \
         It compares kernel types across versions, says offline whether an eBPF program\n \
         works on a kernel, and records who reads RDMA and perf counters.\n"
    );
    install(&root.join("DEBIAN/control"), control)?;
    Command::new("chmod")
        .args(["-R", "u=rwX,go=rX"])
        .arg(&root)
        .capture(SHORT)?;

    files::create_dir(folder)?;
    let name = format!("kcompat-{VERSION}-linux-{arch}");
    let (tarball, deb) = (
        folder.join(format!("{name}.tar.gz")),
        folder.join(format!("kcompat_{VERSION}_{arch}.deb")),
    );
    Command::new("tar")
        .args([
            "--create",
            "--use-compress-program=gzip -1",
            "--owner=0",
            "--group=0",
            "--sort=name",
        ])
        .arg(format!("--transform=s,^usr,{name},"))
        .arg("--file")
        .arg(&tarball)
        .arg("--directory")
        .args([&root, Path::new("usr")])
        .capture(LONG)?;
    // Most of the binary is the bundled kernels, which are compressed already.
    Command::new("dpkg-deb")
        .args(["--root-owner-group", "-Zgzip", "-z1", "--build"])
        .args([&root, &deb])
        .capture(LONG)?;
    Ok([tarball, deb])
}

fn install(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    files::create_dir(path.parent().context("no folder")?)?;
    files::write(path, contents)
}

fn stage(binary: &Path, prefix: &Path) -> Result<()> {
    let (source, doc) = (workspace::root(), prefix.join("share/doc/kcompat"));
    let copy = |from: &Path, to: &Path| install(to, files::read(from)?);
    copy(binary, &prefix.join("bin/kcompat"))?;
    fs::set_permissions(prefix.join("bin/kcompat"), Permissions::from_mode(0o755))?;
    copy(
        &source.join("probe-user/packaging/kcompat.service"),
        &prefix.join("lib/systemd/system/kcompat.service"),
    )?;
    copy(
        &source.join("probe-user/packaging/alerts.yml"),
        &prefix.join("share/kcompat/alerts.yml"),
    )?;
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
