//! Builds the aya sample programs in `xtask/programs/aya`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::compile::Compiler;
use super::toolchain;
use crate::process::{LONG, Run, SHORT};
use crate::{cache, files, programs, system, workspace};

/// The kernel series whose struct layouts are compiled into the samples.
const SERIES: &str = "6.1";

const OLD_CLANG: &str = "/usr/lib/llvm-14/lib";

/// Generates Rust bindings for a bundled kernel with bpftool and bindgen, as aya-tool does.
fn bindings() -> Result<PathBuf> {
    system::require(&["bindgen", "bpftool", "libclang1", "zstd"])?;
    let fixture = workspace::fixture(SERIES)?;
    let name = format!("programs/bindings-{}", files::name(&fixture)?);
    let folder = cache::entry(&name, |folder| {
        Command::new("tar")
            .arg("-xf")
            .arg(&fixture)
            .arg("vmlinux")
            .current_dir(folder)
            .capture(SHORT)?;
        let vmlinux = folder.join("vmlinux");
        let header = Command::new(system::program("bpftool")?)
            .args(["btf", "dump", "file"])
            .arg(vmlinux)
            .args(["format", "c"])
            .capture(SHORT)?;
        files::write(&folder.join("vmlinux.h"), header)?;
        Command::new("bindgen")
            .args([
                "--use-core",
                "--ctypes-prefix=core::ffi",
                "--no-layout-tests",
                "--no-derive-debug",
                "--no-rustfmt-bindings",
            ])
            .args([
                "--allowlist-type=file|sock|task_struct",
                "--output=vmlinux.rs",
                "vmlinux.h",
                "--",
                "-DBPF_NO_PRESERVE_ACCESS_INDEX",
            ])
            // Debian 12's bindgen does not work with a newer libclang.
            .envs(
                Path::new(OLD_CLANG)
                    .exists()
                    .then_some(("LIBCLANG_PATH", OLD_CLANG)),
            )
            .current_dir(folder)
            .capture(LONG)
            .map(drop)
    })?;
    Ok(folder.join("vmlinux.rs"))
}

fn cargo(compiler: &Compiler, subcommand: &str) -> Result<Command> {
    let mut cargo = compiler.cargo(subcommand, "x86_64")?;
    cargo
        .args(["--package", "kcompat-aya-samples"])
        .env("KCOMPAT_BINDINGS", bindings()?);
    Ok(cargo)
}

/// Returns the folder with the objects `fixed-layout`, `read-format` and `stripped`, which is
/// `fixed-layout` without DWARF or BTF.
pub fn samples() -> Result<PathBuf> {
    programs::objects("aya")
}

/// Builds the files of [`samples`] into `folder`.
pub(super) fn compile(folder: &Path) -> Result<()> {
    system::require(toolchain::PACKAGES)?;
    let compiler = Compiler::new()?;
    for name in ["fixed-layout", "read-format"] {
        let linked = compiler.link(cargo(&compiler, "build")?.args(["--bin", name]))?;
        files::write(&folder.join(name), files::read(&linked)?)?;
    }
    toolchain::objcopy()
        .args(["--strip-debug", "--remove-section=*.BTF*"])
        .args(["fixed-layout", "stripped"])
        .current_dir(folder)
        .capture(SHORT)
        .map(drop)
}

pub(super) fn clippy(compiler: &Compiler) -> Result<()> {
    cargo(compiler, "clippy")?
        .args(["--locked", "--", "--deny", "warnings"])
        .run(LONG)
}
