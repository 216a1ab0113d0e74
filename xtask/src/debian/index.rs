//! The kernel packages in a suite's package list.

use std::collections::BTreeMap;

/// A package's entry in a package list.
#[derive(Debug)]
pub(super) struct IndexEntry {
    pub(super) name: String,
    pub(super) version: String,
    pub(super) sha256: String,
    /// Its path in the archive.
    pub(super) filename: String,
    /// The names of its dependencies. Of several alternatives, only the first is kept.
    pub(super) depends: Vec<String>,
}

/// The `linux-*` packages of a suite.
pub(super) struct Index(BTreeMap<String, IndexEntry>);

impl Index {
    pub(super) fn parse(stanzas: &str) -> Self {
        let packages = stanzas
            .split("\n\n")
            .filter(|stanza| stanza.starts_with("Package: linux-"))
            .filter_map(parse_stanza)
            .map(|package| (package.name.clone(), package));
        Self(packages.collect())
    }

    /// Returns the kernel releases (as in `uname -r`) of exactly this flavour.
    pub(super) fn releases(&self, flavour: &str) -> impl Iterator<Item = &str> {
        self.0.keys().filter_map(move |name| {
            let release = name.strip_prefix("linux-image-")?;
            let version = release.strip_suffix(flavour)?.strip_suffix('-')?;
            // A part that starts with a letter marks another flavour (`cloud`) or a release
            // candidate (`rc1`).
            version
                .split('-')
                .all(|part| part.starts_with(|c: char| c.is_ascii_digit()))
                .then_some(release)
        })
    }

    /// Returns the release that the flavour's metapackage depends on.
    pub(super) fn current(&self, flavour: &str) -> Option<&str> {
        let mut depends = self
            .0
            .get(&format!("linux-image-{flavour}"))?
            .depends
            .iter();
        depends.find_map(|name| name.strip_prefix("linux-image-"))
    }

    /// Returns the packages with a release's image, modules and config: one, or four since 6.19.
    pub(super) fn image(&self, release: &str) -> Option<Vec<&IndexEntry>> {
        // Backports keeps the images of past series, but not their small `linux-base` packages.
        let is_dropped = |name: &str| name.starts_with("linux-base-") && !self.0.contains_key(name);
        self.with_dependencies(&format!("linux-image-{release}"), |name| {
            name.ends_with(release) && !is_dropped(name)
        })
    }

    /// Returns the packages needed to build a module. Backports keeps them only for recent
    /// releases.
    pub(super) fn headers(&self, release: &str) -> Option<Vec<&IndexEntry>> {
        self.with_dependencies(&format!("linux-headers-{release}"), |name| {
            name.starts_with("linux-headers-") || name.starts_with("linux-kbuild-")
        })
    }

    fn with_dependencies(
        &self,
        name: &str,
        wanted: impl Fn(&str) -> bool,
    ) -> Option<Vec<&IndexEntry>> {
        let package = self.0.get(name)?;
        let dependencies = package.depends.iter().filter(|name| wanted(name));
        [Some(package)]
            .into_iter()
            .chain(dependencies.map(|name| self.0.get(name)))
            .collect()
    }
}

fn parse_stanza(stanza: &str) -> Option<IndexEntry> {
    let field = |name: &str| {
        stanza
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    };
    let depends = field("Depends").unwrap_or_default().split(',');
    Some(IndexEntry {
        name: field("Package")?.to_owned(),
        version: field("Version")?.to_owned(),
        sha256: field("SHA256")?.to_owned(),
        filename: field("Filename").unwrap_or_default().to_owned(),
        depends: depends
            .filter_map(|clause| Some(clause.split_whitespace().next()?.to_owned()))
            .collect(),
    })
}

/// Returns the numbers in a release, as a key that sorts releases by version.
pub(super) fn version_numbers(release: &str) -> Vec<u32> {
    release
        .split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn index(packages: &[(&str, &str)]) -> Index {
        let stanzas: Vec<_> = packages
            .iter()
            .map(|(name, depends)| {
                format!("Package: linux-{name}\nVersion: 1\nDepends: {depends}\nSHA256: 00\n")
            })
            .collect();
        Index::parse(&stanzas.join("\n"))
    }

    #[test]
    fn a_flavour_matches_only_itself() {
        let index = index(&[
            ("image-amd64", "kmod"),
            ("image-6.1.0-50-amd64", "kmod"),
            ("image-6.1.0-50-amd64-dbg", "kmod"),
            ("image-6.1.0-50-cloud-amd64", "kmod"),
            ("image-7.4-rc1-amd64", "kmod"),
        ]);
        let releases = |flavour| index.releases(flavour).collect::<Vec<_>>();
        assert_eq!(releases("amd64"), ["6.1.0-50-amd64"]);
        assert_eq!(releases("cloud-amd64"), ["6.1.0-50-cloud-amd64"]);
    }

    #[test]
    fn a_split_image_needs_all_its_parts() {
        let image = (
            "image-7.3.4-amd64",
            "dracut | tiny, linux-base (>= 4), linux-binary-7.3.4-amd64 (= 1)",
        );
        let whole = index(&[image, ("binary-7.3.4-amd64", "kmod"), ("base", "kmod")]);
        let parts = whole.image("7.3.4-amd64").unwrap();
        let names: Vec<_> = parts.iter().map(|part| &part.name).collect();
        assert_eq!(
            names,
            ["linux-image-7.3.4-amd64", "linux-binary-7.3.4-amd64"]
        );
        assert!(index(&[image]).image("7.3.4-amd64").is_none());
    }

    #[test]
    fn releases_sort_as_versions() {
        assert!(version_numbers("7.2.9+deb13-amd64") < version_numbers("7.2.11+deb13-amd64"));
        assert!(version_numbers("6.1.0-9-amd64") < version_numbers("6.1.0-50-amd64"));
    }
}
