//! Turns a kernel's packages into a bootable kernel and initrd.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::arch::Arch;
use crate::debian::{self, KernelPackages};
use crate::process::{Run, SHORT};
use crate::workspace::guest_source;
use crate::{cache, files, system};

const BUSYBOX: &str = "/bin/busybox";

/// The modules that the guest needs to mount the host's files.
const BOOT_MODULES: [&str; 4] = ["virtio_pci", "9pnet_virtio", "9p", "overlay"];

#[derive(Clone, Debug)]
pub(super) struct Image {
    pub(super) release: String,
    /// The unpacked packages: `vmlinuz`, `config` and `lib/modules/RELEASE`.
    pub(super) root: PathBuf,
    pub(super) initrd: PathBuf,
    pub(super) arch: Arch,
    /// The files overlaid on the host's, if the guest cannot run the host's programs.
    pub(super) userland: Option<PathBuf>,
}

impl Image {
    pub(super) fn prepare(kernel: &KernelPackages, arch: Arch) -> Result<Self> {
        let release = &kernel.release;
        let root = cache::entry(&format!("images/{release}"), |root| unpack(kernel, root))?;
        let userland = arch.userland(kernel)?;
        let busybox =
            (userland.as_ref()).map_or(BUSYBOX.into(), |root| root.join("usr/bin/busybox"));
        let key = cache::key(&[guest_source("init")])?;
        let initrd = cache::entry(&format!("initrds/{release}-{key}"), |folder| {
            pack_initrd(&root, release, &busybox, &folder.join("initrd"))
        })?;
        Ok(Self {
            release: release.clone(),
            root,
            initrd: initrd.join("initrd"),
            arch,
            userland,
        })
    }
}

fn unpack(kernel: &KernelPackages, root: &Path) -> Result<()> {
    let release = &kernel.release;
    eprintln!("xtask: unpacking {release}");
    debian::unpack(&kernel.files, root)?;

    // Packages and versions of kmod disagree on whether modules are in /lib or /usr/lib.
    if root.join("lib/modules").is_dir() {
        files::create_dir(&root.join("usr/lib"))?;
        files::rename(&root.join("lib/modules"), &root.join("usr/lib/modules"))?;
    }
    files::create_dir(&root.join("lib"))?;
    files::symlink(Path::new("../usr/lib/modules"), &root.join("lib/modules"))?;

    for name in ["vmlinuz", "config"] {
        let in_boot = PathBuf::from(format!("boot/{name}-{release}"));
        let with_modules = PathBuf::from(format!("lib/modules/{release}/{name}"));
        let is_in_boot = root.join(&in_boot).is_file();
        files::symlink(
            if is_in_boot { &in_boot } else { &with_modules },
            &root.join(name),
        )?;
    }
    Command::new(system::program("depmod")?)
        .arg("--basedir")
        .arg(root)
        .arg(release)
        .capture(SHORT)?;
    Ok(())
}

fn pack_initrd(root: &Path, release: &str, busybox: &Path, initrd: &Path) -> Result<()> {
    let scratch = cache::scratch()?;
    let tree = scratch.path();
    files::copy(&guest_source("init"), &tree.join("init"))?;
    files::copy(busybox, &tree.join("busybox"))?;
    for (position, module) in boot_modules(root, release)?.iter().enumerate() {
        // init loads them in the order of their names.
        let copy = tree.join(format!("{position:02}-{}", files::name(module)?));
        files::copy(module, &copy)?;
        if files::has_extension(&copy, "xz") {
            Command::new("xz").arg("-d").arg(copy).capture(SHORT)?;
        }
    }
    Command::new("sh")
        .args(["-c", &format!("ls | {BUSYBOX} cpio -o -H newc")])
        .current_dir(tree)
        .stdout(File::create(initrd)?)
        .run(SHORT)
}

/// Returns the files of `BOOT_MODULES` in dependency order. Built-in modules have no file.
fn boot_modules(root: &Path, release: &str) -> Result<Vec<PathBuf>> {
    let steps = Command::new(system::program("modprobe")?)
        .args(["--show-depends", "--all", "--config", "/dev/null"])
        .args(["--set-version", release, "--dirname"])
        .arg(root)
        .args(BOOT_MODULES)
        .capture(SHORT)?;
    let mut modules = Vec::new();
    for path in steps
        .lines()
        .filter_map(|step| step.strip_prefix("insmod "))
    {
        let path = PathBuf::from(path.trim_end());
        if !modules.contains(&path) {
            modules.push(path);
        }
    }
    Ok(modules)
}
