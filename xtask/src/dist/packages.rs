//! Packs the `usr` folder of a staged root as a tarball, a `.deb` or an RPM.
//!
//! Most of the binary is the bundled kernels, which are compressed already, so each uses gzip's
//! fastest level.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::lab::Arch;
use crate::process::{LONG, Run, SHORT};
use crate::{cache, files};

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");
pub(super) const SUMMARY: &str = "Check eBPF programs against kernels, and trace counter reads";
/// The licences of the binary as a whole. The `copyright` file has each part's.
const LICENCES: &str = "(MIT OR Apache-2.0) AND LGPL-2.1-or-later AND GPL-2.0-only";
const DESCRIPTION: [&str; 2] = [
    "It compares kernel types across versions, says offline whether an eBPF program",
    "works on a kernel, and records who reads RDMA and perf counters.",
];

/// Returns the command that archives `members` of `root` as `file`, with root as their owner.
pub(super) fn tar(root: &Path, members: &[&str], file: &Path) -> Command {
    let mut tar = Command::new("tar");
    tar.args([
        "--create",
        "--owner=0",
        "--group=0",
        "--sort=name",
        "--file",
    ])
    .arg(file)
    .arg("--directory")
    .arg(root)
    .args(members);
    tar
}

pub(super) fn tarball(root: &Path, arch: Arch, folder: &Path) -> Result<PathBuf> {
    let name = format!("kcompat-{VERSION}-linux-{}", arch.name());
    let file = folder.join(format!("{name}.tar.gz"));
    tar(root, &["usr"], &file)
        .arg("--use-compress-program=gzip -1")
        .arg(format!("--transform=s,^usr,{name},"))
        .capture(LONG)?;
    Ok(file)
}

pub(super) fn deb(root: &Path, arch: Arch, folder: &Path) -> Result<PathBuf> {
    let (arch, description) = (arch.name(), DESCRIPTION.join("\n "));
    let control = format!(
        "Package: kcompat\nVersion: {VERSION}\nArchitecture: {arch}\n\
         Maintainer: The kcompat project\nSection: devel\nPriority: optional\n\
         Description: {SUMMARY}\n {description}\n"
    );
    let metadata = root.join("DEBIAN");
    files::create_dir(&metadata)?;
    files::write(&metadata.join("control"), control)?;
    Command::new("chmod")
        .arg("755")
        .arg(&metadata)
        .capture(SHORT)?;

    let file = folder.join(format!("kcompat_{VERSION}_{arch}.deb"));
    Command::new("dpkg-deb")
        .args(["--root-owner-group", "-Zgzip", "-z1", "--build"])
        .args([root, &file])
        .capture(LONG)?;
    Ok(file)
}

pub(super) fn rpm(root: &Path, arch: Arch, folder: &Path) -> Result<PathBuf> {
    let cpu = match arch {
        Arch::Amd64 => "x86_64",
        Arch::Arm64 => "aarch64",
    };
    let (name, description) = (
        format!("kcompat-{VERSION}-1.{cpu}.rpm"),
        DESCRIPTION.join("\n"),
    );
    let spec = format!(
        r#"%define __os_install_post %{{nil}}
%define _build_id_links none
%define _binary_payload w1.gzdio
%define _rpmfilename {name}
Name: kcompat
Version: {VERSION}
Release: 1
Summary: {SUMMARY}
License: {LICENCES}
AutoReqProv: no
Prefix: /usr

%description
{description}

%install
cp -a "$STAGED/usr" %{{buildroot}}
mv %{{buildroot}}/usr/share/zsh/vendor-completions %{{buildroot}}/usr/share/zsh/site-functions

%files
/usr/bin/kcompat
/usr/lib/systemd/system/kcompat.service
/usr/share/bash-completion/completions/kcompat
/usr/share/fish/vendor_completions.d/kcompat.fish
/usr/share/kcompat
/usr/share/zsh/site-functions/_kcompat
%doc /usr/share/doc/kcompat
%doc /usr/share/man/man1/*
"#
    );
    let scratch = cache::scratch()?;
    files::write(&scratch.path().join("kcompat.spec"), spec)?;
    Command::new("rpmbuild")
        .args(["-bb", "--target", &format!("{cpu}-linux"), "kcompat.spec"])
        .arg(format!("--define=_topdir {}", scratch.path().display()))
        .arg(format!("--dbpath={}/db", scratch.path().display()))
        .env("STAGED", root)
        .current_dir(scratch.path())
        .capture(LONG)?;
    let file = folder.join(&name);
    files::copy(&scratch.path().join("RPMS").join(name), &file)?;
    Ok(file)
}
