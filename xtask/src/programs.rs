//! The eBPF objects that `check` is tested on, and the loader that tries them in a guest.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::ebpf::test_objects;
use crate::process::{LONG, Run, SHORT};
use crate::{cache, files, system, workspace};

/// The system packages that building them needs.
pub const PACKAGES: &[&str] = &["clang-22", "gcc", "libelf-dev", "llvm-22", "zlib1g-dev"];

/// A source is also built once for each macro of this name that it tests.
const VARIANT: &str = "#ifdef VARIANT_";

/// A file in `xtask/programs`.
pub fn source(name: &str) -> PathBuf {
    workspace::root().join("xtask/programs").join(name)
}

fn libbpf() -> Result<PathBuf> {
    Ok(workspace::package_folder("libbpf-sys")?.join("libbpf"))
}

/// The committed `NAME.o` and `NAME-VARIANT.o` of each `NAME.bpf.c`, for `bpfel` or `bpfeb`.
pub fn objects(target: &str) -> Result<PathBuf> {
    test_objects::folder(target)
}

/// The C programs and their headers.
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
                .args(["-c", files::name(file)?, "-o"])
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
    let (own, libbpf) = (source("loader.c"), libbpf()?);
    let key = cache::key(&[own.clone(), libbpf.join("src/libbpf_version.h")])?;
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
            .arg(&own)
            .args(sources)
            .args(["-lelf", "-lz"])
            .capture(LONG)
            .map(drop)
    })?;
    Ok(folder.join("loader"))
}
