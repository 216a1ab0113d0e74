//! Provides the fixtures that the `bundled` feature builds into the binary.

use anyhow::Result;

use crate::{
    artifact::Input,
    cache::Cache,
    extract, fixture,
    identity::{Identity, VersionRange, label_matches},
};

/// The list is empty without the `bundled` feature.
static FIXTURES: &[Bundled] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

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
        let files = cache.get_or_extract(&key, || extract::from_stream(bytes, &name));
        Input::new(format!("bundled:{label}").as_ref(), true, files)
    }
}

impl std::fmt::Debug for Bundled {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.label)
    }
}
