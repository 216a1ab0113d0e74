//! Releases of upstream Linux, and ranges of them.

use std::fmt;

/// The major and minor number of an upstream Linux release.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Release(pub u64, pub u64);

impl Release {
    pub(crate) const MIN: Self = Self(0, 0);
    pub(crate) const MAX: Self = Self(u64::MAX, 0);

    /// Returns the greatest value below this one, which need not be a real release.
    pub(crate) fn previous(self) -> Self {
        let Self(major, minor) = self;
        minor
            .checked_sub(1)
            .map_or(Self(major - 1, u64::MAX), |minor| Self(major, minor))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// The upstream releases that a kernel's eBPF subsystem may be equivalent to.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct ReleaseRange {
    pub lowest: Release,
    pub highest: Release,
}

impl ReleaseRange {
    /// Returns the range of a kernel without backports: all releases, if its own is not known.
    pub fn exactly(release: Option<Release>) -> Self {
        Self {
            lowest: release.unwrap_or(Release::MIN),
            highest: release.unwrap_or(Release::MAX),
        }
    }

    /// Returns the range of a kernel that may have any backport.
    pub fn at_least(release: Option<Release>) -> Self {
        Self {
            highest: Release::MAX,
            ..Self::exactly(release)
        }
    }

    /// Whether the kernel has what `release` added; `None` if the range straddles `release`.
    pub fn reaches(self, release: Release) -> Option<bool> {
        match (self.lowest >= release, self.highest >= release) {
            (false, true) => None,
            (reaches, _) => Some(reaches),
        }
    }
}
