//! Reads the kernel packages that a repository lists.
//!
//! Each format has `read`, which takes an [`Address`]. `kept` stores the results.

mod apt;
mod kept;
mod pacman;
mod rpm;
mod stream;

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};
use url::Url;

pub use self::kept::Indexes;
use crate::{download::Checksum, table::Format};

/// The limit for a file that names an index, such as `InRelease` or `repomd.xml`.
const MAX_POINTER_BYTES: u64 = 16 << 20;
/// The limit for an index as it is downloaded.
const MAX_INDEX_BYTES: u64 = 1 << 30;
/// Oracle's, which keep every build, have some thousands.
const MAX_PACKAGES: usize = 200_000;
const MAX_PACKAGE_BYTES: u64 = 2 << 30;

/// Where one index is.
#[derive(Debug)]
pub struct Address<'a> {
    pub format: Format,
    /// The URLs to try in turn.
    pub bases: &'a [Url],
    /// The table's URLs, which `bases` may replace.
    pub default_bases: &'a [String],
    pub path: &'a str,
    /// Only apt has components.
    pub component: &'a str,
    pub arch: &'a str,
}

/// What an [`Address`] holds.
#[derive(Debug, Deserialize, Serialize)]
pub enum Listing {
    /// The server has no such repository.
    Missing,
    /// The suite does not have the architecture or the component.
    NotBuilt,
    Packages {
        /// The URL that the packages' paths are relative to.
        folder: String,
        /// That of the index, which need not be read again while it stays the same.
        checksum: Option<Checksum>,
        packages: Vec<Package>,
    },
}

/// A package whose name suggests a part of a kernel.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Package {
    pub name: String,
    /// `[EPOCH:]VERSION-BUILD`.
    pub version: String,
    /// A URL, which is relative in a [`Listing`].
    pub location: String,
    pub size: u64,
    pub checksum: Checksum,
    /// The kernel packages that it depends on.
    pub depends: Vec<String>,
}

impl Listing {
    /// Returns the packages, if they were read from an index with this checksum.
    fn packages_of(&self, wanted: &Checksum) -> Option<Vec<Package>> {
        match self {
            Self::Packages {
                checksum, packages, ..
            } if checksum.as_ref() == Some(wanted) => Some(packages.clone()),
            _ => None,
        }
    }
}

impl Package {
    /// Adds the package to those of an index, unless it is damaged or one too many.
    fn add_to(self, packages: &mut Vec<Self>) -> Result<()> {
        let name = &self.name;
        ensure!(
            !self.version.is_empty() && !self.location.is_empty(),
            "the entry of {name} is cut short or damaged"
        );
        ensure!(
            self.size <= MAX_PACKAGE_BYTES,
            "{name} is larger than {} MiB, the limit for a package",
            MAX_PACKAGE_BYTES >> 20
        );
        ensure!(
            packages.len() < MAX_PACKAGES,
            "it lists more than {MAX_PACKAGES} kernel packages, the limit for an index"
        );
        packages.push(self);
        Ok(())
    }
}

fn parse_size(text: &str) -> Result<u64> {
    text.trim()
        .parse()
        .ok()
        .context("its size is missing or damaged")
}

/// Resolves a URL that an index gives, which may climb out of `folder` but not leave its host.
pub fn locate(folder: &Url, location: &str) -> Result<Url> {
    let url = folder.join(location).ok();
    url.filter(|url| url.origin() == folder.origin())
        .with_context(|| format!("the index at {folder} points to another host: {location}"))
}
