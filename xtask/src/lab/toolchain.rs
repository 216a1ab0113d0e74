//! The headers of a kernel, with the compiler and tools of the suite that built it.
//!
//! The host's compiler does not know a newer kernel's flags, and that kernel's kbuild tools need
//! a newer libc. A chroot would need root, so each program is instead pointed at the dynamic
//! loader and the libraries that were unpacked with it.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, iter};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::arch::Arch;
use crate::debian::{self, KernelPackages};
use crate::process::{Run, SHORT};
use crate::{cache, files};

pub(super) struct Toolchain {
    root: TempDir,
    /// The folder to run kbuild in.
    headers: PathBuf,
}

impl Toolchain {
    pub(super) fn unpack(kernel: &KernelPackages) -> Result<Self> {
        let tools = debian::build_tools(kernel)?;
        let scratch = cache::scratch()?;
        let root = scratch.path();
        debian::unpack(&tools, root)?;
        debian::unpack(&kernel.headers, root)?;
        relocate_programs(root)?;

        let headers = root.join(format!("usr/src/linux-headers-{}", kernel.release));
        let makefile = headers.join("Makefile");
        let relocated = files::read_text(&makefile)?
            .replace("/usr/src/", &format!("{}/usr/src/", root.display()));
        files::write(&makefile, relocated)?;
        // kbuild's own BTF step wants a vmlinux, which only some header packages have.
        let vmlinux = headers.join("vmlinux");
        if vmlinux.exists() {
            files::remove(&vmlinux)?;
        }
        Ok(Self {
            root: scratch,
            headers,
        })
    }

    /// Returns the command that builds the modules in `folder`, without BTF.
    pub(super) fn make_modules(&self, arch: Arch, folder: &Path) -> Result<Command> {
        let mut make = self.command("make")?;
        make.args(["--silent", "--jobs=4", "--directory"])
            .arg(&self.headers)
            .arg(format!("M={}", folder.display()))
            .args((arch != Arch::Amd64).then(|| format!("CROSS_COMPILE={}", arch.tool_prefix())))
            .arg("modules");
        Ok(make)
    }

    /// Returns the folder of the headers that all flavours share, which has `include/`.
    pub(super) fn common_headers(&self) -> Result<PathBuf> {
        let folders = files::list(&self.root.path().join("usr/src"))?;
        let common = folders
            .into_iter()
            .find(|folder| folder.join("include/rdma").is_dir());
        common.context("the kernel's packages have no RDMA headers")
    }

    /// Returns a command with the suite's programs first on its `PATH`, and no inherited build
    /// flags.
    pub(super) fn command(&self, program: &str) -> Result<Command> {
        let host_path = env::var_os("PATH").unwrap_or_default();
        let path = iter::once(self.root.path().join("usr/bin")).chain(env::split_paths(&host_path));
        let mut command = Command::new(program);
        command.env_clear().env("PATH", env::join_paths(path)?);
        Ok(command)
    }
}

fn relocate_programs(root: &Path) -> Result<()> {
    let libraries = ["lib", "usr/lib"].map(|lib| root.join(lib).join("x86_64-linux-gnu"));
    let loader = libraries
        .iter()
        .map(|folder| folder.join("ld-linux-x86-64.so.2"))
        .find(|loader| loader.exists())
        .context("the kernel's build tools came without a dynamic loader")?;
    let search_path = env::join_paths(&libraries)?;

    for file in files::walk(&root.join("usr"))? {
        let is_library = libraries.iter().any(|folder| file.starts_with(folder));
        if is_library || !is_dynamic_program(&file) {
            continue;
        }
        // One change at a time: together, older versions of patchelf damage some programs.
        let patchelf = || {
            let mut command = Command::new("patchelf");
            command.arg(&file);
            command
        };
        patchelf()
            .arg("--set-interpreter")
            .arg(&loader)
            .capture(SHORT)?;
        // Unlike DT_RUNPATH, DT_RPATH also applies to the libraries' own dependencies.
        patchelf()
            .args(["--force-rpath", "--set-rpath"])
            .arg(&search_path)
            .capture(SHORT)?;
    }
    Ok(())
}

/// Whether this is an ELF file that names the loader, which linkers put in its first page.
fn is_dynamic_program(file: &Path) -> bool {
    const LOADER: &[u8] = b"/lib64/ld-linux-x86-64.so.2\0";
    let mut page = Vec::new();
    fs::symlink_metadata(file).is_ok_and(|file| file.is_file())
        && File::open(file).is_ok_and(|file| file.take(4096).read_to_end(&mut page).is_ok())
        && page.starts_with(b"\x7fELF")
        && page.windows(LOADER.len()).any(|bytes| bytes == LOADER)
}
