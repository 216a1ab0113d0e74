//! The architectures that guests can have. The host is always amd64.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::debian::{self, KernelPackages};
use crate::{cache, system, workspace};

/// The system packages that the lab needs.
pub const PACKAGES: &[&str] = &[
    "busybox-static",
    "debian-archive-keyring",
    "ethtool",
    "gcc",
    "infiniband-diags",
    "iproute2",
    "kmod",
    "libc6-dev",
    "linux-perf",
    "make",
    "patchelf",
    "qemu-system-x86",
    "xz-utils",
];
/// The packages that replace the host's programs in a guest of another architecture.
const GUEST_PACKAGES: &[&str] = &[
    "bash",
    "binutils",
    "bpftool",
    "busybox-static",
    "coreutils",
    "dash",
    "ethtool",
    "grep",
    "hostname",
    "infiniband-diags",
    "iproute2",
    "kmod",
    "libgcc-s1",
    "linux-perf",
    "mount",
    "sed",
    "util-linux",
    "xz-utils",
];
const ARM64_COMPILER: &[&str] = &["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"];
const ARM64_TARGET: &str = "aarch64-unknown-linux-gnu";

/// An architecture of guests and of packages.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Arch {
    /// The host's own.
    Amd64,
    /// Cross-built and emulated.
    Arm64,
}

impl Arch {
    /// Splits a name such as `6.12` or `6.12-arm64`.
    pub(crate) fn split(name: &str) -> (&str, Self) {
        match name.strip_suffix("-arm64") {
            Some(series) => (series, Self::Arm64),
            None => (name, Self::Amd64),
        }
    }

    /// Returns Debian's name for the architecture, which is also the name of its stock flavour.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    /// Returns the prefix of the cross compiler and binutils.
    pub(super) fn tool_prefix(self) -> &'static str {
        match self {
            Self::Amd64 => "",
            Self::Arm64 => "aarch64-linux-gnu-",
        }
    }

    /// Installs the host packages that guests of this architecture need.
    pub(super) fn require_packages(self) -> Result<()> {
        match self {
            Self::Amd64 => system::require(PACKAGES),
            Self::Arm64 => {
                system::require(&[PACKAGES, ARM64_COMPILER, &["qemu-system-arm"]].concat())
            }
        }
    }

    /// Returns a root file system from the kernel's suite, or `None` if the guest can run the
    /// host's programs.
    pub(super) fn userland(self, kernel: &KernelPackages) -> Result<Option<PathBuf>> {
        if self == Self::Amd64 {
            return Ok(None);
        }
        let name = format!("systems/{}-{}", kernel.suite, self.name());
        let folder = cache::entry(&name, |folder| {
            eprintln!("xtask: downloading programs for {} guests", self.name());
            let packages = cache::scratch()?;
            let names: Vec<_> = GUEST_PACKAGES.iter().map(|&name| name.to_owned()).collect();
            let files =
                debian::download_with_dependencies(kernel, self.name(), &names, packages.path())?;
            debian::unpack(&files, folder)
        })?;
        Ok(Some(folder))
    }

    /// Builds `kcompat` for this architecture.
    pub(super) fn build_kcompat(self) -> Result<PathBuf> {
        if self == Self::Amd64 {
            return workspace::build_kcompat();
        }
        eprintln!("xtask: building kcompat for {}", self.name());
        workspace::build(&mut self.cargo("build")?)
    }

    /// Returns a cargo command, such as `build`, for the `kcompat` binary of this architecture.
    pub(crate) fn cargo(self, subcommand: &str) -> Result<Command> {
        let mut cargo = workspace::cargo();
        cargo.args([subcommand, "--package", "kcompat", "--bin", "kcompat"]);
        if self == Self::Arm64 {
            system::require(ARM64_COMPILER)?;
            system::require_rust_target(ARM64_TARGET)?;
            cargo
                .args(["--target", ARM64_TARGET, "--target-dir"])
                .arg(workspace::root().join("target").join(self.name()))
                .env(
                    "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER",
                    format!("{}gcc", self.tool_prefix()),
                );
        }
        Ok(cargo)
    }
}
