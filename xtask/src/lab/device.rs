//! Builds the test device's module for one kernel.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::arch::Arch;
use super::toolchain::Toolchain;
use crate::debian::KernelPackages;
use crate::process::{Run, SHORT};
use crate::workspace::guest_source;
use crate::{cache, files};

pub(super) const MODULE: &str = "kctest.ko";

/// Builds the module. `kernel_folder` has the BTF that the module's own BTF extends.
pub(super) fn build(kernel: &KernelPackages, arch: Arch, kernel_folder: &Path) -> Result<PathBuf> {
    let sources = files::list(&guest_source("device"))?;
    let name = format!("devices/{}-{}", kernel.release, cache::key(&sources)?);
    let folder = cache::entry(&name, |folder| {
        eprintln!("xtask: building the test device for {}", kernel.release);
        compile(kernel, arch, &sources, kernel_folder, &folder.join(MODULE))
            .with_context(|| format!("cannot build the test device for {}", kernel.release))
    })?;
    Ok(folder.join(MODULE))
}

fn compile(
    kernel: &KernelPackages,
    arch: Arch,
    sources: &[PathBuf],
    kernel_folder: &Path,
    output: &Path,
) -> Result<()> {
    let toolchain = Toolchain::unpack(kernel)?;
    let scratch = cache::scratch()?;
    let build = scratch.path();
    for file in sources {
        files::copy(file, &build.join(files::name(file)?))?;
    }
    toolchain.make_modules(arch, build)?.capture(SHORT)?;

    let objcopy = format!("{}objcopy", arch.tool_prefix());
    let has_module_btf = kernel_folder.join("ib_core").exists();
    if has_module_btf {
        toolchain
            .command("pahole")?
            .env("LLVM_OBJCOPY", &objcopy)
            .args(["--btf_encode", "--btf_base"])
            .args([kernel_folder.join("vmlinux"), build.join(MODULE)])
            .capture(SHORT)?;
    }
    toolchain
        .command(&objcopy)?
        .arg("--strip-debug")
        .args([&build.join(MODULE), output])
        .capture(SHORT)?;
    Ok(())
}
