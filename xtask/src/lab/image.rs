//! Unpacks a kernel's packages, and finds what a guest needs to boot them.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use kcompat_vm::{Machine, Qemu};

use super::arch::Arch;
use crate::debian::{self, KernelPackages};
use crate::process::{Run, SHORT};
use crate::{cache, files, system};

const BUSYBOX: &str = "/bin/busybox";

/// An unpacked kernel.
#[derive(Clone, Debug)]
pub struct Image {
    pub(super) release: String,
    /// The unpacked packages: `vmlinuz`, `config` and `lib/modules/RELEASE`.
    pub(super) root: PathBuf,
    pub(super) arch: Arch,
    /// The files overlaid on the host's, if the guest cannot run the host's programs.
    pub(super) userland: Option<PathBuf>,
}

impl Image {
    pub(super) fn prepare(kernel: &KernelPackages, arch: Arch) -> Result<Self> {
        let release = &kernel.release;
        let root = cache::entry(&format!("images/{release}"), |root| unpack(kernel, root))?;
        Ok(Self {
            release: release.clone(),
            root,
            arch,
            userland: arch.userland(kernel)?,
        })
    }

    /// Returns a machine with this kernel and the default settings, which sees nothing of the host.
    pub fn machine(&self) -> Result<Machine> {
        let arch = match self.arch {
            Arch::Amd64 => kcompat_vm::Arch::Amd64,
            Arch::Arm64 => kcompat_vm::Arch::Arm64,
        };
        let qemu =
            Qemu::find(arch).with_context(|| format!("no {} on PATH", arch.qemu_program()))?;
        Ok(Machine::new(qemu, files::read(&self.root.join("vmlinuz"))?))
    }

    /// Returns a static busybox for the kernel's architecture.
    pub fn busybox(&self) -> Result<Vec<u8>> {
        let userland = self.userland.as_ref();
        files::read(&userland.map_or(BUSYBOX.into(), |root| root.join("usr/bin/busybox")))
    }

    /// Returns these modules and their dependencies, uncompressed and in the order to load them.
    /// Built-in modules are left out.
    pub fn modules(&self, names: &[&str]) -> Result<Vec<Vec<u8>>> {
        let paths = module_paths(&self.root, &self.release, names)?;
        paths.iter().map(|path| read_module(path)).collect()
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

fn read_module(path: &Path) -> Result<Vec<u8>> {
    if !files::has_extension(path, "xz") {
        return files::read(path);
    }
    let module = tempfile::NamedTempFile::new()?;
    Command::new("xz")
        .args(["--decompress", "--stdout"])
        .arg(path)
        .stdout(module.reopen()?)
        .run(SHORT)?;
    files::read(module.path())
}

fn module_paths(root: &Path, release: &str, names: &[&str]) -> Result<Vec<PathBuf>> {
    let steps = Command::new(system::program("modprobe")?)
        .args(["--show-depends", "--all", "--config", "/dev/null"])
        .args(["--set-version", release, "--dirname"])
        .arg(root)
        .args(names)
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
