//! The packages of one kernel.

use std::cmp::Ordering;

use crate::index::Package;

#[derive(Clone, Debug)]
pub struct Build {
    /// Its `uname -r`, as far as the index tells.
    pub uname: String,
    /// The one with the image comes first.
    pub packages: Vec<Package>,
    /// The packages that those depend on, and that the index lacks.
    pub unlisted: Vec<String>,
}

/// Orders versions as RPM does. For those that kernels have, dpkg and pacman agree with it.
pub fn compare(left: &str, right: &str) -> Ordering {
    rpm_version::rpm_evr_compare(left, right)
}
