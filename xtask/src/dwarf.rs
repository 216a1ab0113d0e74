//! Making the BTF of a kernel that was built without, from its debug package.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::debian::KernelPackages;
use crate::ebpf::{self, toolchain};
use crate::process::{LONG, Run, SHORT};
use crate::{cache, files, system};

/// A kernel folder with the vmlinux, the config, and the modules that the globs in `modules` match.
pub(crate) fn kernel_folder(
    kernel: &KernelPackages,
    debug: &KernelPackages,
    modules: &str,
) -> Result<PathBuf> {
    let release = &kernel.release;
    ensure!(
        debug.version == kernel.version,
        "the debug package is of version {}, and {release} of {}",
        debug.version,
        kernel.version
    );
    system::require(&[&["pahole"], ebpf::PACKAGES].concat())?;
    cache::entry(&format!("from-dwarf/debian-{release}"), |folder| {
        eprintln!("xtask: making the BTF of {release}, which takes a few minutes");
        let scratch = cache::scratch()?;
        let (vmlinux, config) = (format!("vmlinux-{release}"), format!("config-{release}"));
        let mut wanted: Vec<_> = modules
            .split(',')
            .map(|glob| format!("*/{glob}.ko"))
            .collect();
        wanted.push(format!("*/boot/{vmlinux}"));
        extract(&debug.files[0], &wanted, scratch.path())?;
        extract(&kernel.files[0], &[format!("*/{config}")], scratch.path())?;
        files::copy(&scratch.path().join(config), &folder.join("config"))?;

        let (vmlinux, base) = (scratch.path().join(vmlinux), scratch.path().join("base"));
        encode(&vmlinux, &base).capture(LONG)?;
        // In the ELF file, so that its symbols and release come along.
        toolchain::objcopy()
            .args([
                "--strip-debug",
                &format!("--add-section=.BTF={}", base.display()),
            ])
            .args([&vmlinux, &folder.join("vmlinux")])
            .capture(SHORT)?;
        for module in files::list(scratch.path())? {
            if let Some(name) = files::name(&module)?.strip_suffix(".ko") {
                let mut pahole = encode(&module, &folder.join(name));
                pahole.arg("--btf_base").arg(&base).capture(SHORT)?;
            }
        }
        Ok(())
    })
}

fn encode(elf: &Path, btf: &Path) -> Command {
    let mut command = Command::new("pahole");
    command.arg("--btf_encode_detached").args([btf, elf]);
    command
}

/// Puts the files that `globs` match into `folder`, without their own folders.
fn extract(package: &Path, globs: &[String], folder: &Path) -> Result<()> {
    // tar fails if a glob matches nothing, so what is needed is checked by using it.
    const SCRIPT: &str =
        r#"dpkg-deb --fsys-tarfile "$0" | tar -x --wildcards --transform='s,.*/,,' "$@" || true"#;
    Command::new("sh")
        .args(["-c", SCRIPT])
        .arg(package)
        .args(globs)
        .current_dir(folder)
        .capture(LONG)
        .map(drop)
}
