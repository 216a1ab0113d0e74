//! The description of a downloaded kernel, which is stored beside its packages.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// One package, as the signed package list describes it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Package {
    /// Such as `linux-image-6.1.0-50-amd64`.
    pub name: String,
    /// Such as `6.1.176-1`.
    pub version: String,
    /// The hash of its file.
    pub sha256: String,
}

/// The downloaded packages of one kernel.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct KernelPackages {
    /// What `uname -r` prints, such as `6.1.0-50-amd64`.
    pub release: String,
    /// The suite that the packages came from, such as `bookworm`.
    pub suite: String,
    /// The version of the `linux-image` package.
    pub version: String,
    /// The packages with the image, modules and config. The first is `linux-image`, which is
    /// empty where the kernel is split over several.
    pub files: Vec<PathBuf>,
    /// The name, version and hash of each of `files`.
    pub packages: Vec<Package>,
    /// The header and kbuild packages. Empty if the lab cannot boot the kernel, or Debian has
    /// dropped them.
    pub(crate) headers: Vec<PathBuf>,
    /// The compiler and libraries that `headers` depend on.
    pub(crate) build_depends: Vec<String>,
}
