//! The C programs that `check` is tested on, and the loader that loads them in a guest.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::{LONG, Run, SHORT};
use crate::{cache, files, system, workspace};

/// The system packages needed to build the programs and the loader.
pub const PACKAGES: &[&str] = &["clang-22", "gcc", "libelf-dev", "llvm-22", "zlib1g-dev"];

/// The folder of the committed objects, relative to the workspace.
pub(crate) const OBJECTS: &str = "probe-user/tests/programs";
pub(crate) const REBUILD_HINT: &str = "run `cargo xtask build-ebpf` and commit the result";

/// A source is compiled once more for each `VARIANT_` macro that it tests.
const VARIANT: &str = "#ifdef VARIANT_";

/// Returns the path of a file in `xtask/programs`.
pub fn source(name: &str) -> PathBuf {
    workspace::root().join("xtask/programs").join(name)
}

/// Returns the source tree of the libbpf that the tests use.
pub(crate) fn libbpf() -> Result<PathBuf> {
    Ok(workspace::package_folder("libbpf-sys")?.join("libbpf"))
}

/// Returns the folder of committed objects called `name`. `bpfel` and `bpfeb` have `NAME.o` and
/// `NAME-VARIANT.o` for each `NAME.bpf.c`. `booted` has those that are only for guests, which they
/// may crash. `loaders` has those on which loaders differ, and `aya` has the aya samples.
pub fn objects(name: &str) -> Result<PathBuf> {
    let folder = workspace::root().join(OBJECTS).join(name);
    ensure!(
        folder.is_dir(),
        "{OBJECTS}/{name} is missing; {REBUILD_HINT}"
    );
    Ok(folder)
}

/// Returns the C programs and their headers.
pub(crate) fn c_sources() -> Result<Vec<PathBuf>> {
    let mut sources = files::list(&source(""))?;
    sources.retain(|file| {
        files::has_extension(file, "h") || file.to_string_lossy().ends_with(".bpf.c")
    });
    Ok(sources)
}

/// Compiles each variant of each program among `sources` into `folder`.
pub(crate) fn compile(target: &str, sources: &[PathBuf], folder: &Path) -> Result<()> {
    system::require(PACKAGES)?;
    let headers = libbpf()?.join("src");
    for file in sources {
        let Some(stem) = files::name(file)?.strip_suffix(".bpf.c") else {
            continue;
        };
        let text = files::read_text(file)?;
        let variants: BTreeSet<_> = text
            .lines()
            .filter_map(|line| line.strip_prefix(VARIANT))
            .chain([""])
            .collect();
        for variant in variants {
            let name = format!("{stem}-{variant}");
            Command::new("clang-22")
                .args(["-O2", "-g", "-Wall", "-Werror", "-mcpu=v3"])
                .args(["-target", target])
                // These keep the compiler's version and the builder's paths out of the object.
                .args(["-fno-ident", "-fdebug-compilation-dir=."])
                .arg(format!("-ffile-prefix-map={}=libbpf", headers.display()))
                .arg(format!("-DVARIANT_{variant}"))
                .arg("-isystem")
                .arg(&headers)
                .arg("-c")
                .arg(file.strip_prefix(source(""))?)
                .arg("-o")
                .arg(folder.join(format!("{}.o", name.trim_end_matches('-'))))
                .current_dir(source(""))
                .capture(SHORT)?;
        }
    }
    Ok(())
}

/// Builds `loader.c` with libbpf.
pub fn loader() -> Result<PathBuf> {
    system::require(PACKAGES)?;
    let (loader_source, libbpf) = (source("loader.c"), libbpf()?);
    let key = cache::key(&[loader_source.clone(), libbpf.join("src/libbpf_version.h")])?;
    let folder = cache::entry(&format!("programs/loader-{key}"), |folder| {
        let mut sources = files::list(&libbpf.join("src"))?;
        sources.retain(|file| files::has_extension(file, "c"));
        let include = |name: &str| [Path::new("-isystem").to_owned(), libbpf.join(name)];
        Command::new("gcc")
            .args([
                "-O1",
                "-Wall",
                "-D_LARGEFILE64_SOURCE",
                "-D_FILE_OFFSET_BITS=64",
                "-o",
            ])
            .arg(folder.join("loader"))
            .args(
                ["src", "include", "include/uapi"]
                    .into_iter()
                    .flat_map(include),
            )
            .arg(&loader_source)
            .args(sources)
            .args(["-lelf", "-lz"])
            .capture(LONG)
            .map(drop)
    })?;
    Ok(folder.join("loader"))
}
