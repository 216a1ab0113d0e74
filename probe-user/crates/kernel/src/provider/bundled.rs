//! Provides the fixtures that the `bundled` feature builds into the binary.

use std::sync::LazyLock;

use anyhow::Result;
use serde::Deserialize;

use crate::{
    artifact::Input,
    cache::Cache,
    extract, fixture,
    identity::{Identity, VersionRange, label_matches},
    kernel::files::KernelFiles,
    remote::Provenance,
};

/// The list is empty without the `bundled` feature.
static FIXTURES: &[Bundled] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

/// The text of `fixtures/manifest.json`, which names each fixture's packages.
static MANIFEST: &str = include_str!(concat!(env!("OUT_DIR"), "/manifest.json"));

/// A built-in fixture.
#[derive(Clone, Copy)]
pub struct Bundled {
    pub label: &'static str,
    bytes: &'static [u8],
}

impl Bundled {
    pub fn all() -> impl Iterator<Item = Self> {
        FIXTURES.iter().copied()
    }

    /// Returns the fixtures whose labels have each word of `query`.
    pub fn matching(query: &str) -> Vec<Self> {
        let select = |query: &str| -> Vec<_> {
            Self::all()
                .filter(|fixture| label_matches(query, fixture.label))
                .collect()
        };
        let exact = select(query);
        if !exact.is_empty() {
            return exact;
        }
        // Ubuntu, RHEL and `make kernelversion` write the series 6.12 as 6.12.0.
        let words = query.split('-').map(|word| {
            word.strip_suffix(".0")
                .filter(|series| series.contains('.'))
                .unwrap_or(word)
        });
        select(&words.collect::<Vec<_>>().join("-"))
    }

    pub fn in_range(range: &str) -> Result<Vec<Self>> {
        let range = VersionRange::parse(range)?;
        let is_inside = |fixture: &Self| {
            let release = Identity::from_name(fixture.label).release;
            range.contains(fixture.label, release.as_deref()) == Some(true)
        };
        Ok(Self::all().filter(is_inside).collect())
    }

    pub fn read(self, cache: &Cache) -> Input {
        let Self { label, bytes } = self;
        // A fixture ends with a checksum of its contents, so the key need not cover it all.
        let end = &bytes[bytes.len().saturating_sub(1024)..];
        let key = [label.as_bytes(), &bytes.len().to_le_bytes(), end].concat();
        let name = format!("{label}{}", fixture::SUFFIX);
        let files = cache.get_or_extract(&key, move || extract::from_stream(bytes, &name));
        Input::new(format!("bundled:{label}").as_ref(), true, files)
    }
}

/// A fixture in [`MANIFEST`].
#[derive(Deserialize)]
struct Entry {
    file: String,
    suite: String,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    sha256: String,
}

/// Returns the name and the packages of a bundled kernel.
pub fn provenance(kernel: &KernelFiles) -> Option<Provenance> {
    #[derive(Deserialize)]
    struct Manifest {
        fixtures: Vec<Entry>,
    }
    static PARSED: LazyLock<Option<Manifest>> =
        LazyLock::new(|| serde_json::from_str(MANIFEST).ok());

    let file = format!("{}{}", kernel.label.as_ref()?, fixture::SUFFIX);
    let entry = (PARSED.as_ref()?.fixtures.iter()).find(|entry| entry.file == file)?;
    let (release, arch) = (kernel.identity.release.as_ref()?, kernel.identity.arch?);
    let packages = entry.packages.iter();
    Some(Provenance {
        // `trixie-backports` is the flavour `backports` of the release `trixie`.
        name: format!("debian:{}/{arch}@{release}", entry.suite.replace('-', "/")),
        packages: packages
            .map(|package| (package.name.clone(), format!("sha256:{}", package.sha256)))
            .collect(),
    })
}

impl std::fmt::Debug for Bundled {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.label)
    }
}
