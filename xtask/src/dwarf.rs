//! Generates BTF from DWARF, for kernels that Debian builds without BTF.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::debian::KernelPackages;
use crate::ebpf::toolchain;
use crate::process::{LONG, Run, SHORT};
use crate::{cache, files, system};

/// Returns a kernel folder with the vmlinux, the config, and the modules that match the
/// comma-separated globs in `modules`.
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
    system::require(&[&["pahole"], toolchain::PACKAGES].concat())?;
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
        // Embeds the BTF in the ELF file, which also provides the symbols and the release.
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

/// Extracts the files that match `globs` directly into `folder`, dropping their directories.
fn extract(package: &Path, globs: &[String], folder: &Path) -> Result<()> {
    // tar fails if a glob matches nothing, so its status is ignored. A required file that is
    // missing causes an error when it is used.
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
