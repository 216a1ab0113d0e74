//! Builds the RDMA core as a vendor does: out of tree, without BTF, and against its own headers.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::arch::Arch;
use super::device;
use super::toolchain::Toolchain;
use crate::debian::{self, KernelPackages};
use crate::process::{LONG, Run};
use crate::workspace::guest_source;
use crate::{cache, files};

const CORE: &str = "drivers/infiniband/core";
const MODULES: [&str; 3] = ["ib_core", "ib_uverbs", "ib_umad"];

/// The structs that kcompat reads on a stock kernel, in `ib_verbs.h` and in `uverbs.h`.
const PUBLIC_STRUCTS: [&str; 4] = ["ib_device", "ib_device_ops", "ib_wc", "rdma_hw_stats"];
const PRIVATE_STRUCTS: [&str; 2] = ["ib_uverbs_device", "ib_uverbs_file"];
/// The member that each of them gets ahead of its own.
const PADDING: &str = "\tvoid *vendor_members[9];\n";

/// Returns a folder with [`MODULES`], and the test device for them.
pub(super) fn build(kernel: &KernelPackages, arch: Arch) -> Result<PathBuf> {
    let sources = files::list(&guest_source("device"))?;
    let name = format!("vendor/{}-{}", kernel.release, cache::key(&sources)?);
    cache::entry(&name, |folder| {
        eprintln!(
            "xtask: building a vendor's RDMA core for {}",
            kernel.release
        );
        let series: Vec<_> = kernel.release.split('.').take(2).collect();
        let linux = debian::source(&series.join("."), "rdma", &[&format!("*/{CORE}")])?;
        let (toolchain, scratch) = (Toolchain::unpack(kernel)?, cache::scratch()?);
        let (core, device) = (scratch.path().join("core"), scratch.path().join("device"));
        copy_into(&files::list(&linux.join(CORE))?, &core)?;
        copy_into(&sources, &device)?;

        pad(
            &toolchain.common_headers()?.join("include/rdma/ib_verbs.h"),
            &PUBLIC_STRUCTS,
        )?;
        pad(&core.join("uverbs.h"), &PRIVATE_STRUCTS)?;
        let objects = MODULES.map(|module| format!("{module}.o")).join(" ");
        files::write(
            &core.join("Kbuild"),
            format!("include $(src)/Makefile\nobj-m := {objects}\n"),
        )?;
        // One build, so that the test device gets these modules' symbol versions.
        files::write(&scratch.path().join("Kbuild"), "obj-m := core/ device/\n")?;
        (toolchain.make_modules(arch, scratch.path())?)
            .arg("KCFLAGS=-g0")
            .capture(LONG)?;

        let mut modules = MODULES
            .map(|module| core.join(format!("{module}.ko")))
            .to_vec();
        modules.push(device.join(device::MODULE));
        copy_into(&modules, folder)
    })
}

fn copy_into(sources: &[PathBuf], folder: &Path) -> Result<()> {
    files::create_dir(folder)?;
    (sources.iter()).try_for_each(|file| files::copy(file, &folder.join(files::name(file)?)))
}

/// Moves every member of these structs.
fn pad(header: &Path, structs: &[&str]) -> Result<()> {
    let mut text = files::read_text(header).context("the RDMA core's files have moved")?;
    for name in structs {
        let opening = format!("\nstruct {name} {{\n");
        ensure!(
            text.contains(&opening),
            "{} does not define {name}",
            header.display()
        );
        text = text.replace(&opening, &format!("{opening}{PADDING}"));
    }
    files::write(header, text)
}
