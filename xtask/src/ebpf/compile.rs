//! Builds the eBPF programs reproducibly: the objects do not depend on the build machine's paths.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::toolchain::{self, Toolchain};
use crate::process::{LONG, Run, SHORT};
use crate::workspace::{self, Metadata};
use crate::{cache, files};

const PROBE: [&str; 4] = ["--package", "kcompat-ebpf", "--bin", "kcompat-probe"];
const TARGET: &str = "bpfel-unknown-none";

pub(super) struct Compiler {
    toolchain: Toolchain,
    metadata: Metadata,
}

impl Compiler {
    pub(super) fn new() -> Result<Self> {
        let toolchain = Toolchain::find()?;
        let metadata = toolchain
            .cargo()?
            .args(["metadata", "--format-version=1", "--locked"])
            .args(["--filter-platform", TARGET])
            .capture(LONG)?;
        Ok(Self {
            toolchain,
            metadata: serde_json::from_str(&metadata)?,
        })
    }

    /// Builds the object for kernels of `arch`, which is rustc's name for an architecture.
    pub(super) fn object(&self, arch: &str) -> Result<Vec<u8>> {
        let linked = self.link(self.cargo("build", arch)?.args(PROBE))?;

        // The linker has derived .BTF and .BTF.ext from the DWARF, so the DWARF can be stripped.
        let scratch = cache::scratch()?;
        let stripped = scratch.path().join("object");
        toolchain::objcopy()
            .arg("--strip-debug")
            // Only linkers use these, and aya would parse them at each start.
            .arg("--remove-section=.rel.BTF.ext")
            .args([&linked, &stripped])
            .capture(SHORT)?;
        files::read(&stripped)
    }

    /// Runs a build of one binary with bpf-linker, and returns the binary's path.
    pub(super) fn link(&self, build: &mut Command) -> Result<PathBuf> {
        workspace::build(build.env(
            "CARGO_TARGET_BPFEL_UNKNOWN_NONE_LINKER",
            self.toolchain.linker()?,
        ))
    }

    pub(super) fn clippy(&self, arch: &str) -> Result<()> {
        self.cargo("clippy", arch)?
            .args(PROBE)
            .args(["--locked", "--", "--deny", "warnings"])
            .run(LONG)
    }

    /// Returns the machine-specific folders, each with the name that replaces it in the object.
    fn remapped_paths(&self) -> Vec<(&Path, &'static str)> {
        let registries: BTreeSet<_> = (self.metadata.packages.iter())
            .filter(|package| package.source.is_some())
            .filter_map(|package| package.folder().parent())
            .collect();
        // Nested folders come later, because rustc applies the last prefix that matches.
        let mut paths = vec![(workspace::root(), "kcompat")];
        paths.push((&self.metadata.target_directory, "target"));
        paths.extend(registries.into_iter().map(|folder| (folder, "crates")));
        paths.push((&self.toolchain.library, "rust"));
        paths
    }

    pub(super) fn cargo(&self, subcommand: &str, arch: &str) -> Result<Command> {
        let mut flags = vec![
            "-Clink-arg=--btf".to_owned(),
            // v3 would emit atomic fetch instructions, which Linux 5.10 rejects.
            "-Ctarget-cpu=v2".to_owned(),
        ];
        for (folder, name) in self.remapped_paths() {
            flags.push(format!("--remap-path-prefix={}={name}", folder.display()));
        }

        let mut command = self.toolchain.cargo_with_source()?;
        command
            .arg(subcommand)
            .args(["--features", "program", "--profile", "ebpf"])
            .args(["--target", TARGET, "-Zbuild-std=core", "--target-dir"])
            .arg(self.metadata.target_directory.join("ebpf"))
            .env("CARGO_INCREMENTAL", "0")
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
            // aya turns this into `bpf_target_arch`. As a flag it would rebuild `core` each time.
            .env("AYA_BPF_TARGET_ARCH", arch);
        Ok(command)
    }
}
