//! The compiler, the standard library's source and the linker that build the eBPF program.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::process::{LONG, Run, SHORT};
use crate::{cache, system, workspace};

/// The system packages that linking the program needs.
pub(crate) const PACKAGES: &[&str] = &["llvm-22-dev", "libpolly-22-dev"];

/// Pinned, because the objects' bytes depend on the compiler. The pin is not in a
/// `rust-toolchain.toml`, because everything else builds with any stable Rust.
const RUST_VERSION: &str = "1.95.0";
const LINKER_VERSION: &str = "0.13.0";
const LLVM_FEATURE: &str = "llvm-22";
const LLVM_BIN: &str = "/usr/lib/llvm-22/bin";

/// rustup can hang forever on a machine that cannot reach its server.
const RUST_SRC_TIMEOUT: Duration = Duration::from_secs(90);

pub(crate) struct Toolchain {
    pub(super) sysroot: PathBuf,
    /// The `library` folder of the standard library's source.
    pub(super) library: PathBuf,
}

impl Toolchain {
    /// Finds the pinned compiler and its source, and installs what is missing.
    pub(crate) fn find() -> Result<Self> {
        let sysroot = sysroot()?;
        let library = library(&sysroot)?;
        Ok(Self { sysroot, library })
    }

    /// Returns the pinned cargo, set up to find the pinned rustc and clippy.
    pub(super) fn cargo(&self) -> Result<Command> {
        let bin = self.sysroot.join("bin");
        let mut command = workspace::cargo_at(bin.join("cargo"));
        command
            .env("PATH", path_with(&bin)?)
            .env("RUSTC", bin.join("rustc"));
        Ok(command)
    }

    /// Like [`Self::cargo`], but set up for `-Zbuild-std`.
    pub(crate) fn cargo_with_source(&self) -> Result<Command> {
        let mut command = self.cargo()?;
        command
            .env("RUSTC_BOOTSTRAP", "1")
            // Cargo's only way to take the source from outside the sysroot.
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", &self.library);
        Ok(command)
    }

    /// Returns the path of bpf-linker, which is built into the cache on first use.
    pub(super) fn linker(&self) -> Result<PathBuf> {
        let name = format!("tools/bpf-linker-{LINKER_VERSION}-{LLVM_FEATURE}");
        let folder = cache::entry(&name, |folder| {
            eprintln!("xtask: building bpf-linker {LINKER_VERSION}, which takes a few minutes");
            // The debug profile builds faster and links no slower, since LLVM does the work.
            self.cargo()?
                .args(["install", "bpf-linker", "--version", LINKER_VERSION])
                .args(["--locked", "--debug", "--no-default-features"])
                .args(["--features", LLVM_FEATURE, "--root"])
                .arg(folder)
                .env("PATH", path_with(Path::new(LLVM_BIN))?)
                .capture(LONG)
                .map(drop)
        })?;
        Ok(folder.join("bin/bpf-linker"))
    }
}

pub(crate) fn objcopy() -> Command {
    Command::new(Path::new(LLVM_BIN).join("llvm-objcopy"))
}

fn path_with(first: &Path) -> Result<OsString> {
    let rest = env::var_os("PATH").unwrap_or_default();
    let folders = [first.to_owned()]
        .into_iter()
        .chain(env::split_paths(&rest));
    Ok(env::join_paths(folders)?)
}

fn sysroot() -> Result<PathBuf> {
    let mut rustc = Command::new("rustc");
    let active = Command::new("rustc").arg("--version").capture(SHORT)?;
    if !active.starts_with(&format!("rustc {RUST_VERSION} ")) {
        rustc = Command::new("rustup");
        rustc.args(["run", RUST_VERSION, "rustc"]);
        install_pinned_rust()?;
    }
    let sysroot = rustc.args(["--print", "sysroot"]).capture(SHORT)?;
    Ok(sysroot.trim_end().into())
}

fn install_pinned_rust() -> Result<()> {
    let _lock = cache::lock("rustup")?;
    let installed = Command::new("rustup")
        .args(["run", RUST_VERSION, "cargo", "clippy", "--version"])
        .capture(SHORT);
    if installed.is_err() {
        eprintln!("xtask: installing Rust {RUST_VERSION}");
        Command::new("rustup")
            .args(["toolchain", "install", RUST_VERSION, "--no-self-update"])
            .args(["--profile", "minimal", "--component", "clippy"])
            .capture(SHORT)
            .with_context(|| {
                format!("the eBPF program needs Rust {RUST_VERSION}; install it and try again")
            })?;
    }
    Ok(())
}

fn library(sysroot: &Path) -> Result<PathBuf> {
    const LIBRARY_PATH: &str = "lib/rustlib/src/rust/library";
    let from_rustup = sysroot.join(LIBRARY_PATH);
    let conda_entry = format!("tools/rust-src-{RUST_VERSION}");
    let from_conda = cache::root()?
        .join(&conda_entry)
        .join("env")
        .join(LIBRARY_PATH);

    let _lock = cache::lock("rustup")?;
    if let Some(found) = [&from_rustup, &from_conda].into_iter().find(|f| f.is_dir()) {
        return Ok(found.clone());
    }

    eprintln!("xtask: installing rust-src");
    let added = Command::new("rustup")
        .args(["component", "add", "rust-src"])
        .env("RUSTUP_TOOLCHAIN", sysroot.file_name().unwrap_or_default())
        .capture(RUST_SRC_TIMEOUT);
    let failure = match added {
        Ok(_) => return Ok(from_rustup),
        Err(failure) => failure,
    };
    let Ok(micromamba) = system::program("micromamba") else {
        return Err(failure.context(format!(
            "cannot get rust-src {RUST_VERSION}; add it with rustup, or install micromamba"
        )));
    };

    eprintln!("xtask: rustup did not get rust-src; asking conda-forge");
    cache::entry(&conda_entry, |folder| {
        Command::new(micromamba)
            .args(["create", "--yes", "--no-deps", "--override-channels"])
            .args(["--channel", "conda-forge", "--prefix"])
            .arg(folder.join("env"))
            .arg(format!("rust-src={RUST_VERSION}"))
            .capture(SHORT)?;
        let has_source = folder.join("env").join(LIBRARY_PATH).is_dir();
        ensure!(has_source, "conda-forge's rust-src has no {LIBRARY_PATH}");
        Ok(())
    })?;
    Ok(from_conda)
}
