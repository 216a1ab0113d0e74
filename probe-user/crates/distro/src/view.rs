//! The result of `kernels --available`.

use anyhow::Result;
use kcompat_kernel::Arch;
use kcompat_report::{
    View,
    document::{Block, Document, Table, TextLayout},
    json,
    words::count,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    index::Package,
    name::list,
    select::Found,
    table::{Distro, Release, TABLE},
};

const TITLE: &str = "kcompat kernels --available";

/// A kernel that can be downloaded.
#[derive(JsonSchema, Serialize)]
pub struct Entry<'a> {
    /// The name that selects just this build.
    name: &'a str,
    distro: &'a str,
    /// The release, as `uname -r` prints it.
    release: &'a str,
    arch: Arch,
    flavour: &'a str,
    /// The size of all its packages, in bytes.
    size: u64,
    packages: Vec<PackageEntry<'a>>,
}

/// One of a kernel's packages.
#[derive(JsonSchema, Serialize)]
struct PackageEntry<'a> {
    name: &'a str,
    version: &'a str,
    url: &'a str,
    /// In bytes.
    size: u64,
    /// `sha256:` or `sha512:`, and the digest.
    checksum: &'a str,
}

/// The fields beside the kernels.
#[derive(JsonSchema, Serialize)]
pub struct Body {
    /// The parts that names are made of. It is empty if a name was given.
    distributions: Vec<DistroEntry>,
}

/// A distribution that kcompat knows.
#[derive(JsonSchema, Serialize)]
struct DistroEntry {
    name: &'static str,
    releases: Vec<&'static str>,
    /// Not every release has every flavour.
    flavours: Vec<&'static str>,
    arches: &'static [Arch],
}

impl<'a> From<&'a Found> for Entry<'a> {
    fn from(found: &'a Found) -> Self {
        let package = |package: &'a Package| PackageEntry {
            name: &package.name,
            version: &package.version,
            url: &package.location,
            size: package.size,
            checksum: package.checksum.as_str(),
        };
        Self {
            name: &found.name,
            distro: found.platform.distro.label(),
            release: &found.uname,
            arch: found.platform.arch,
            flavour: &found.flavour,
            size: found.packages.iter().map(|package| package.size).sum(),
            packages: found.packages.iter().map(package).collect(),
        }
    }
}

impl From<&'static Distro> for DistroEntry {
    fn from(distro: &'static Distro) -> Self {
        Self {
            name: &distro.name,
            releases: distro.named_releases().map(Release::number).collect(),
            flavours: distro.flavour_names(),
            arches: &distro.arches,
        }
    }
}

/// What some names select, or else the distributions.
pub struct AvailableView<'a> {
    /// `None` if no name was given.
    pub found: Option<&'a [Found]>,
    pub errors: &'a [String],
}

impl AvailableView<'_> {
    fn distributions(&self) -> impl Iterator<Item = DistroEntry> {
        let distros = TABLE.distro.iter().filter(|_| self.found.is_none());
        distros.map(DistroEntry::from)
    }
}

impl View for AvailableView<'_> {
    fn document(&self) -> Document<'_> {
        let table = if let Some(found) = self.found {
            let row = |entry: Entry<'_>| {
                let size = format!("{:.1} MB", entry.size as f64 / 1e6);
                [
                    entry.name.to_owned(),
                    entry.flavour.to_owned(),
                    count(entry.packages.len(), "package"),
                    size,
                ]
            };
            let rows = found.iter().map(Entry::from).map(row);
            Table::new(
                TextLayout::Header,
                &["Name", "Flavour", "Packages", "Size"],
                rows,
            )
        } else {
            let row = |entry: DistroEntry| {
                [
                    entry.name.to_owned(),
                    list(entry.arches),
                    list(entry.releases),
                    list(entry.flavours),
                ]
            };
            let header = ["Distribution", "Architectures", "Releases", "Flavours"];
            Table::new(TextLayout::Stacked, &header, self.distributions().map(row))
        };
        Document {
            errors: self.errors,
            ..Document::new(TITLE, [Block::Table(table)])
        }
    }

    fn json(&self) -> Result<String> {
        let body = Body {
            distributions: self.distributions().collect(),
        };
        json::render_entries(
            self.found.unwrap_or_default().iter().map(Entry::from),
            body,
            self.errors,
        )
    }
}
