//! Architectures, under Debian's names.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A kernel's architecture.
#[derive(
    Clone, Copy, Debug, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Arch {
    Amd64,
    Arm64,
    Armhf,
    I386,
    Ppc64el,
    Riscv64,
    S390x,
}

impl Arch {
    /// Reads Debian's name for an architecture, or one that `uname` and others use.
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "amd64" | "x86_64" | "x64" => Self::Amd64,
            "arm64" | "aarch64" => Self::Arm64,
            "armhf" | "arm" | "armv7l" | "armv7" => Self::Armhf,
            "i386" | "i686" => Self::I386,
            "ppc64el" | "ppc64le" | "powerpc64le" => Self::Ppc64el,
            "riscv64" => Self::Riscv64,
            "s390x" => Self::S390x,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
            Self::Armhf => "armhf",
            Self::I386 => "i386",
            Self::Ppc64el => "ppc64el",
            Self::Riscv64 => "riscv64",
            Self::S390x => "s390x",
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
