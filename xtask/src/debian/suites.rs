//! The Debian suites that kernels are downloaded from.

pub(super) struct Suite {
    pub(super) name: &'static str,
    /// The kernel series of a stable release. `None` if the suite's series changes over time.
    pub(super) series: Option<[u32; 2]>,
}

/// Oldest first.
#[rustfmt::skip]
pub(super) const SUITES: &[Suite] = &[
    Suite { name: "bullseye", series: Some([5, 10]) },
    Suite { name: "bookworm", series: Some([6, 1]) },
    Suite { name: "trixie", series: Some([6, 12]) },
    Suite { name: "trixie-backports", series: None },
    Suite { name: "forky", series: None },
];
