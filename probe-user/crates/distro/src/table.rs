//! The table of distributions, `distributions.toml`.
//!
//! Its strings are templates. All may have `{release}`, `{codename}`, `{flavour}`, `{arch}` (in the
//! distribution's spelling) and `{machine}` (as at the end of Debian's `uname -r`). Of several
//! flavours or repositories with one name, the first that covers the release and the architecture
//! counts.

use std::sync::LazyLock;

use glob::Pattern;
use kcompat_kernel::Arch;
use serde::Deserialize;

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../distributions.toml")).expect("a well-formed table")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub distro: Vec<Distro>,
    pub subscription: Vec<Subscription>,
}

/// A distribution whose packages are not public.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subscription {
    pub names: Vec<String>,
    pub title: String,
    /// The names to offer instead. `{major}` is the release without its minor number.
    pub rebuilds: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Apt,
    Rpm,
    Pacman,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Distro {
    pub name: String,
    #[serde(default)]
    pub aliases: Vec<String>,
    /// Its name in a kernel's label, if that is another.
    pub label: Option<String>,
    pub format: Format,
    pub arches: Vec<Arch>,
    /// The releases that `*` selects.
    pub releases: Vec<Release>,
    /// Those that have to be named.
    #[serde(default)]
    pub unlisted: Vec<Release>,
    /// Globs for more releases that may be named, as their repositories follow the same scheme.
    #[serde(default)]
    pub patterns: Vec<String>,
    pub btfhub: Option<BtfHub>,
    /// Globs for the packages that go with an image of the same version, in which `{package}` is
    /// the flavour's. apt's index says that itself.
    #[serde(default = "red_hat_parts")]
    pub parts: Vec<String>,
    /// The first for a release is its default.
    pub flavour: Vec<Flavour>,
    pub repo: Vec<Repo>,
}

/// A release's number, its codename and any other names, with spaces between.
#[derive(Clone, Debug, Deserialize)]
pub struct Release(pub String);

/// Where BTFHub has a distribution's kernels.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BtfHub {
    pub folder: String,
    pub releases: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flavour {
    pub name: String,
    #[serde(default)]
    pub aliases: Vec<String>,
    /// Globs for the releases that have it. Without any, all do.
    #[serde(default)]
    pub releases: Vec<String>,
    #[serde(default)]
    pub arches: Vec<Arch>,
    /// For apt, the metapackage of the current build. Otherwise the package with the image, unless
    /// that is in `{package}-core`.
    pub package: String,
    #[serde(default = "main_repos")]
    pub repos: Vec<String>,
    /// Whether to read apt's component `universe` as well as `main`.
    #[serde(default)]
    pub universe: bool,
    /// `uname -r`, from the package's `{version}` and `{build}`. `{source_build}` is the build
    /// without SUSE's count of rebuilds. For apt, the packages' names have it.
    #[serde(default = "red_hat_uname")]
    pub uname: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Repo {
    #[serde(default = "main_repo")]
    pub name: String,
    #[serde(default)]
    pub releases: Vec<String>,
    #[serde(default)]
    pub arches: Vec<Arch>,
    /// The URLs to try in turn for each path. A user's mirror replaces them all.
    pub bases: Vec<String>,
    /// For apt, the suites. For RPM, the folders with `repodata/`, or a `mirror.list` that names one.
    /// For pacman, the databases.
    pub paths: Vec<String>,
    /// The name of an archive that mirrors keep beside the distribution's main one.
    pub archive: Option<String>,
    /// Whether the archive in apt's sources replaces `bases`.
    #[serde(default)]
    pub from_apt: bool,
}

fn main_repo() -> String {
    "main".to_owned()
}

fn main_repos() -> Vec<String> {
    vec![main_repo()]
}

fn red_hat_parts() -> Vec<String> {
    let parts = ["modules", "modules-core", "modules-extra"];
    parts.map(|part| format!("{{package}}-{part}")).into()
}

fn red_hat_uname() -> String {
    "{version}-{build}.{arch}".to_owned()
}

impl Distro {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.name]
            .into_iter()
            .chain(&self.aliases)
            .map(String::as_str)
    }

    pub fn label(&self) -> &str {
        self.label.as_ref().unwrap_or(&self.name)
    }

    pub fn named_releases(&self) -> impl Iterator<Item = &Release> {
        self.releases.iter().chain(&self.unlisted)
    }

    /// Returns the release `name`, if the table has it or its patterns allow it.
    pub fn release(&self, name: &str) -> Option<Release> {
        let mut known = self.named_releases();
        let known = known.find(|release| release.names().any(|own| own == name));
        let is_allowed = self.patterns.iter().any(|glob| matches(glob, name));
        known
            .cloned()
            .or(is_allowed.then(|| Release(name.to_owned())))
    }

    /// Returns the name of each flavour, of whichever release.
    pub fn flavour_names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for flavour in &self.flavour {
            if !names.contains(&&*flavour.name) {
                names.push(&*flavour.name);
            }
        }
        names
    }
}

impl Release {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.split(' ')
    }

    pub fn number(&self) -> &str {
        self.names().next().unwrap_or_default()
    }

    pub fn codename(&self) -> &str {
        self.names().nth(1).unwrap_or(self.number())
    }
}

impl Flavour {
    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.aliases.iter().any(|alias| alias == name)
    }
}

/// One release of a distribution, for one architecture.
#[derive(Clone, Debug)]
pub struct Platform {
    pub distro: &'static Distro,
    pub release: Release,
    pub arch: Arch,
}

impl Platform {
    /// Returns the flavours that it may have, the default first.
    pub fn flavours(&self) -> Vec<&'static Flavour> {
        let mut flavours = Vec::<&Flavour>::new();
        for flavour in &self.distro.flavour {
            if self.is_covered_by(&flavour.releases, &flavour.arches)
                && flavours.iter().all(|earlier| earlier.name != flavour.name)
            {
                flavours.push(flavour);
            }
        }
        flavours
    }

    pub fn repos(&self, flavour: &Flavour) -> impl Iterator<Item = &'static Repo> {
        flavour.repos.iter().filter_map(|name| {
            let mut repos = self.distro.repo.iter();
            repos
                .find(|repo| repo.name == *name && self.is_covered_by(&repo.releases, &repo.arches))
        })
    }

    fn is_covered_by(&self, releases: &[String], arches: &[Arch]) -> bool {
        let number = self.release.number();
        (releases.is_empty() || releases.iter().any(|glob| matches(glob, number)))
            && (arches.is_empty() || arches.contains(&self.arch))
    }

    /// Returns the architecture as the distribution's indexes spell it.
    pub fn arch_name(&self) -> &'static str {
        match self.arch {
            arch if self.distro.format == Format::Apt => arch.name(),
            Arch::Amd64 => "x86_64",
            Arch::Arm64 => "aarch64",
            Arch::Ppc64el => "ppc64le",
            arch => arch.name(),
        }
    }

    pub fn expand(&self, template: &str, flavour: &Flavour) -> String {
        let machine = match self.arch {
            Arch::Armhf => "armmp",
            Arch::Ppc64el => "powerpc64le",
            arch => arch.name(),
        };
        template
            .replace("{release}", self.release.number())
            .replace("{codename}", self.release.codename())
            .replace("{flavour}", &flavour.name)
            .replace("{arch}", self.arch_name())
            .replace("{machine}", machine)
    }

    /// Returns `DISTRO:RELEASE[/FLAVOUR]/ARCH`.
    pub fn name(&self, flavour: Option<&Flavour>) -> String {
        let flavour = flavour.map_or(String::new(), |flavour| format!("/{}", flavour.name));
        let (distro, release) = (&self.distro.name, self.release.number());
        format!("{distro}:{release}{flavour}/{}", self.arch)
    }
}

pub fn matches(glob: &str, text: &str) -> bool {
    Pattern::new(glob).is_ok_and(|glob| glob.matches(text))
}

pub fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flavour_of_every_release_has_an_index_over_https() {
        let mut paths = 0;
        for distro in &TABLE.distro {
            for release in distro.named_releases() {
                let platforms = distro.arches.iter().map(|&arch| Platform {
                    distro,
                    release: release.clone(),
                    arch,
                });
                let platforms: Vec<_> = platforms.collect();
                assert!(!platforms[0].flavours().is_empty(), "{release:?}");
                for platform in &platforms {
                    for flavour in platform.flavours() {
                        let name = platform.name(Some(flavour));
                        assert!(platform.repos(flavour).next().is_some(), "{name}");
                        for repo in platform.repos(flavour) {
                            let is_folder =
                                |url: &String| url.starts_with("https://") && url.ends_with('/');
                            assert!(repo.bases.iter().all(is_folder), "{name}");
                            for path in repo.paths.iter().chain([&flavour.package]) {
                                assert!(!platform.expand(path, flavour).contains('{'), "{name}");
                                paths += 1;
                            }
                        }
                    }
                }
            }
        }
        assert!(paths > 1000, "{paths}");
    }
}
