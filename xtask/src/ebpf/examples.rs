//! Builds the programs in `examples/`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::compile::Compiler;
use super::toolchain;
use crate::process::{LONG, Run, SHORT};
use crate::{files, system, workspace};

const RUST_EXAMPLE: [&str; 4] = ["--package", "kcompat-example", "--bin", "switches"];

/// Compiles each program among `sources` into `folder`, as the tutorial does.
pub(super) fn compile_c(sources: &[PathBuf], folder: &Path) -> Result<()> {
    system::require(&["clang-22", "libbpf-dev"])?;
    for source in sources.iter().filter(|it| files::has_extension(it, "c")) {
        Command::new("clang-22")
            .args(["-O2", "-g", "-Wall", "-Werror", "-target", "bpfel"])
            .args(["-mcpu=v2", "-fno-ident", "-fdebug-compilation-dir=.", "-c"])
            .arg(source.strip_prefix(workspace::root())?)
            .arg("-o")
            .arg(folder.join(files::name(&source.with_extension("o"))?))
            .current_dir(workspace::root())
            .capture(SHORT)?;
    }
    Ok(())
}

pub(super) fn compile_rust(folder: &Path) -> Result<()> {
    system::require(toolchain::PACKAGES)?;
    let compiler = Compiler::new()?;
    let linked = compiler.link(compiler.cargo("build", "x86_64")?.args(RUST_EXAMPLE))?;
    files::write(&folder.join("switches.o"), files::read(&linked)?)
}

pub(super) fn clippy(compiler: &Compiler) -> Result<()> {
    (compiler.cargo("clippy", "x86_64")?.args(RUST_EXAMPLE))
        .args(["--locked", "--", "--deny", "warnings"])
        .run(LONG)
}
