//! Finds the mirror's latest release of a kernel series, and downloads its packages.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail};

use super::apt::Apt;
use super::index::{Index, IndexEntry, version_numbers};
use super::packages::{KernelPackages, Package};
use super::suites::SUITES;
use crate::files;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Series {
    Newest,
    Numbered([u32; 2]),
}

impl FromStr for Series {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text == "newest" {
            return Ok(Self::Newest);
        }
        text.split_once('.')
            .and_then(|(major, minor)| Some([major.parse().ok()?, minor.parse().ok()?]))
            .map(Self::Numbered)
            .with_context(|| format!("`{text}` is not a kernel series; try 6.1, 6.12 or newest"))
    }
}

impl Series {
    pub(super) fn includes(self, release: &str) -> bool {
        match self {
            Self::Newest => true,
            Self::Numbered(series) => version_numbers(release).starts_with(&series),
        }
    }

    pub(super) fn suites(self) -> Vec<&'static str> {
        let stable = SUITES
            .iter()
            .find(|suite| suite.series.map(Self::Numbered) == Some(self));
        let rolling = SUITES.iter().filter(|suite| suite.series.is_none());
        match stable {
            Some(suite) => vec![suite.name],
            None => rolling.map(|suite| suite.name).collect(),
        }
    }
}

struct Source {
    suite: &'static str,
    apt: Apt,
    index: Index,
}

/// Downloads the latest release whose packages are all available. The returned paths are relative
/// to `folder`.
pub(super) fn download(
    series: Series,
    arch: &str,
    flavour: &str,
    folder: &Path,
) -> Result<KernelPackages> {
    let mut sources = Vec::new();
    let mut failure = None;
    for suite in series.suites() {
        match Apt::open(&[suite], arch) {
            Ok(apt) => {
                let index = apt.index()?;
                sources.push(Source { suite, apt, index });
            }
            Err(error) => {
                eprintln!("xtask: warning: cannot read the package list of {suite}");
                failure = Some(error);
            }
        }
    }

    let mut candidates = Vec::new();
    for source in &sources {
        let releases = source.index.releases(flavour);
        candidates.extend(
            releases
                .filter(|release| series.includes(release))
                .map(|release| (source, release)),
        );
    }
    candidates.sort_by_key(|(_, release)| Reverse(version_numbers(release)));

    for (source, release) in candidates {
        eprintln!("xtask: downloading {release} from {}", source.suite);
        match source.download(release, flavour, folder) {
            Ok(kernel) => return Ok(kernel),
            Err(error) => {
                eprintln!("xtask: warning: {release} is listed, but cannot be downloaded");
                failure = Some(error);
                files::remove_dir(folder)?;
                files::create_dir(folder)?;
            }
        }
    }
    match failure {
        Some(error) => Err(error),
        None => bail!(
            "it is not in {}; try 5.10, 6.1, 6.12 or newest",
            series.suites().join(" or ")
        ),
    }
}

impl Source {
    /// Also downloads the headers, which the mirror may have dropped by the time the lab needs
    /// them.
    fn download(&self, release: &str, flavour: &str, folder: &Path) -> Result<KernelPackages> {
        let image = self.index.image(release);
        let image = image.with_context(|| format!("a part of {release} is not listed"))?;
        let can_boot = ["amd64", "arm64"].contains(&flavour);
        let headers = self.index.headers(release).filter(|_| can_boot);
        let mut headers = headers.unwrap_or_default();
        let mut build_depends: Vec<_> = (headers.iter().flat_map(|package| &package.depends))
            .filter(|name| name.contains("gcc-") || name.starts_with("lib"))
            .cloned()
            .collect();
        if flavour == "arm64" {
            // The tools run on the host, so take their amd64 builds and a cross compiler.
            let kbuild = headers.extract_if(.., |package| package.name.contains("-kbuild-"));
            build_depends.retain(|name| name.contains("gcc-"));
            for name in &mut build_depends {
                *name = format!("{}-aarch64-linux-gnu", name.trim_end_matches("-for-host"));
            }
            build_depends.extend(kbuild.map(|package| package.name.clone()));
        }
        let fetch = |packages: &[&IndexEntry]| -> Result<Vec<PathBuf>> {
            packages
                .iter()
                .map(|package| Ok(files::name(&self.apt.download(&package.name, folder)?)?.into()))
                .collect()
        };
        Ok(KernelPackages {
            release: release.to_owned(),
            suite: self.suite.to_owned(),
            version: image[0].version.clone(),
            headers: fetch(&headers)?,
            files: fetch(&image)?,
            packages: image
                .iter()
                .map(|package| Package {
                    name: package.name.clone(),
                    version: package.version.clone(),
                    sha256: package.sha256.clone(),
                })
                .collect(),
            build_depends,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_6_1_does_not_include_6_12() {
        let series: Series = "6.1".parse().unwrap();
        assert!(series.includes("6.1.0-50-amd64"));
        assert!(!series.includes("6.12.117+deb13-amd64"));
        assert_eq!(series.suites(), ["bookworm"]);
    }

    #[test]
    fn malformed_series_are_rejected() {
        for text in ["", "6", "6.1.0", "../6.1", "latest"] {
            assert!(text.parse::<Series>().is_err(), "{text}");
        }
    }
}
