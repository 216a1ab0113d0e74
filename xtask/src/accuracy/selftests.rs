//! Compiles the BPF selftests of Debian's kernel source.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use crate::debian::{self, KernelPackages};
use crate::lab::Arch;
use crate::process::{LONG, Run, SHORT};
use crate::{cache, files, programs, system};

const PACKAGES: &[&str] = &["libc6-dev", "libc6-dev-arm64-cross", "zstd"];
/// The parts of the source that are unpacked, as patterns for tar.
const FOLDERS: &[&str] = &[
    "*/tools/testing/selftests/bpf/*",
    "*/tools/include/*",
    "*/tools/arch/*",
    "*/tools/lib/bpf/*",
    "*/include/linux/filter.h",
];
/// Parts of the names of the tests that drive the verifier to its limit. Each takes minutes under
/// emulation.
const STRESS_TESTS: [&str; 5] = ["pyperf", "strobemeta", "_scale", "profiler", "loop"];

/// Returns the objects of every `every`th selftest of `series`.
pub(super) fn compile(
    kcompat: &Path,
    series: &str,
    arch: Arch,
    every: NonZeroUsize,
) -> Result<Vec<PathBuf>> {
    let kernel = debian::kernel_for(series, arch.name(), arch.name())?;
    let entry = format!("selftests/{}-every-{every}", kernel.release);
    files::list(&cache::entry(&entry, |folder| {
        system::require(&[programs::PACKAGES, PACKAGES].concat())?;
        let numbers: Vec<_> = kernel.release.splitn(3, '.').take(2).collect();
        let tree = debian::source(&numbers.join("."), "selftests", FOLDERS)?;
        let headers = cache::scratch()?;
        write_headers(kcompat, &kernel, headers.path())?;
        let compiler = Compiler {
            tree: &tree,
            headers: headers.path(),
            libbpf: &programs::libbpf()?.join("src"),
            arch,
        };
        compiler.compile_all(every, folder)
    })?)
}

/// Writes the headers that the selftests' Makefile would generate, or find on the system.
fn write_headers(kcompat: &Path, kernel: &KernelPackages, folder: &Path) -> Result<()> {
    let fixture = Command::new(kcompat)
        .arg("import")
        .args(&kernel.files)
        .arg("--into")
        .arg(folder)
        .env("KCOMPAT_CACHE", super::answers::kcompat_cache()?)
        .capture(LONG)?;
    Command::new("tar")
        .args(["--extract", "--file", fixture.trim_end(), "vmlinux"])
        .current_dir(folder)
        .capture(SHORT)?;
    // Older versions of bpftool leave out the kfuncs' prototypes.
    let bpftool = debian::unpacked("bookworm-backports", "amd64", &["bpftool"])?;
    let types = Command::new(bpftool.join("usr/sbin/bpftool"))
        .args(["btf", "dump", "file", "vmlinux", "format", "c"])
        .current_dir(folder)
        .capture(SHORT)?;
    files::write(&folder.join("vmlinux.h"), types)?;
    // The C library takes the BPF target for a 32-bit one.
    files::create_dir(&folder.join("gnu"))?;
    files::write(&folder.join("gnu/stubs-32.h"), "")
}

struct Compiler<'a> {
    tree: &'a Path,
    headers: &'a Path,
    /// For `bpf_helper_defs.h`, which the tree does not have until it is built.
    libbpf: &'a Path,
    arch: Arch,
}

impl Compiler<'_> {
    fn selftests(&self) -> PathBuf {
        self.tree.join("tools/testing/selftests/bpf")
    }

    /// Leaves out the files that do not compile, such as those for another architecture.
    fn compile_all(&self, every: NonZeroUsize, folder: &Path) -> Result<()> {
        let sources = files::list(&self.selftests().join("progs"))?;
        let stems = (sources.iter())
            .filter_map(|source| files::name(source).ok()?.strip_suffix(".c"))
            .filter(|stem| !STRESS_TESTS.iter().any(|part| stem.contains(part)));
        let stems: Vec<_> = stems.step_by(every.get()).collect();
        eprintln!(
            "xtask: compiling {} selftests for {}",
            stems.len(),
            self.arch.name()
        );
        let failures: Vec<_> = (stems.par_iter())
            .filter_map(|stem| self.compile(stem, folder).err().map(|error| (stem, error)))
            .collect();
        if let Some((_, first)) = failures.first() {
            ensure!(
                failures.len() * 4 < stems.len(),
                "{} of them do not compile. The first: {first:#}",
                failures.len()
            );
            let names: Vec<_> = failures.iter().map(|(stem, _)| **stem).collect();
            eprintln!("xtask: these do not compile: {}", names.join(" "));
        }
        Ok(())
    }

    fn compile(&self, stem: &str, folder: &Path) -> Result<()> {
        let (target, system_headers) = match self.arch {
            Arch::Amd64 => ("x86", "/usr/include/x86_64-linux-gnu"),
            Arch::Arm64 => ("arm64", "/usr/aarch64-linux-gnu/include"),
        };
        let tools = self.tree.join("tools");
        let (uapi, libraries, include) = (
            tools.join("include/uapi"),
            tools.join("lib"),
            tools.join("include"),
        );
        let first = [
            self.headers,
            Path::new("."),
            Path::new("libarena/include"),
            &uapi,
            &libraries,
        ];
        let last = [self.libbpf, Path::new(system_headers), &include];
        Command::new("clang-22")
            .args([
                "--target=bpfel",
                "-mcpu=v3",
                "-O2",
                "-g",
                "-w",
                "-std=gnu11",
            ])
            .args([
                "-fno-strict-aliasing",
                "-fms-extensions",
                "-DENABLE_ATOMICS_TESTS",
            ])
            .arg(format!("-D__TARGET_ARCH_{target}"))
            .args(first.into_iter().flat_map(|path| [Path::new("-I"), path]))
            .args(
                last.into_iter()
                    .flat_map(|path| [Path::new("-idirafter"), path]),
            )
            .args(["-c", &format!("progs/{stem}.c"), "-o"])
            .arg(folder.join(format!("{stem}.bpf.o")))
            .current_dir(self.selftests())
            .capture(SHORT)
            .map(drop)
            .with_context(|| format!("cannot compile {stem}.c"))
    }
}
