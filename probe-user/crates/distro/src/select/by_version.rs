//! The builds in an RPM or pacman index, where a kernel's packages share a version.

use std::collections::HashMap;

use super::build::{Build, compare};
use crate::{
    index::Package,
    table::{Flavour, Format, Platform, matches},
};

/// Returns the flavour's builds, the oldest first.
pub fn builds(platform: &Platform, flavour: &Flavour, packages: &[Package]) -> Vec<Build> {
    let (stem, core) = (&flavour.package, format!("{}-core", flavour.package));
    let parts = platform.distro.parts.iter();
    let parts: Vec<_> = parts.map(|glob| glob.replace("{package}", stem)).collect();
    let is_part = |name: &str| name == core || parts.iter().any(|glob| matches(glob, name));

    let mut by_version = HashMap::<_, Vec<&Package>>::new();
    for package in packages
        .iter()
        .filter(|package| package.name == *stem || is_part(&package.name))
    {
        by_version
            .entry(&package.version)
            .or_default()
            .push(package);
    }
    let mut by_version = Vec::from_iter(by_version);
    by_version.sort_by(|(left, _), (right, _)| compare(left, right));

    let build = |(version, mut own): (&String, Vec<&Package>)| {
        own.sort_by_key(|package| (package.name != core, package.name != *stem, &package.name));
        own.dedup_by_key(|package| &package.name);
        let first = own
            .first()
            .filter(|first| first.name == core || first.name == *stem)?;
        let needed = own.iter().flat_map(|package| &package.depends);
        let mut unlisted: Vec<_> = needed
            .filter(|name| is_part(name) && own.iter().all(|package| package.name != **name))
            .cloned()
            .collect();
        unlisted.sort();
        unlisted.dedup();
        // Beside a `-core`, the package of the plain name only depends on the others.
        let is_split = first.name == core;
        own.retain(|package| !is_split || package.name != *stem);
        Some(Build {
            uname: uname(platform, flavour, version),
            packages: own.into_iter().cloned().collect(),
            unlisted,
        })
    };
    by_version.into_iter().filter_map(build).collect()
}

fn uname(platform: &Platform, flavour: &Flavour, version: &str) -> String {
    let version = version.split_once(':').map_or(version, |(_, rest)| rest);
    let (version, build) = version.rsplit_once('-').unwrap_or((version, ""));
    let version = match platform.distro.format {
        Format::Pacman => upstream_form(version),
        _ => version.to_owned(),
    };
    let source_build = build.rsplit_once('.').map_or(build, |(source, _)| source);
    (platform.expand(&flavour.uname, flavour))
        .replace("{version}", &version)
        .replace("{build}", build)
        .replace("{source_build}", source_build)
}

/// Turns Arch's `6.9.arch1` into `6.9.0-arch1`.
fn upstream_form(version: &str) -> String {
    let (mut numbers, patches): (Vec<_>, Vec<_>) = version
        .split('.')
        .partition(|part| part.parse::<u32>().is_ok());
    numbers.resize(numbers.len().max(3), "0");
    [&[&*numbers.join(".")], &patches[..]].concat().join("-")
}

#[cfg(test)]
mod tests {
    use super::upstream_form;

    #[test]
    fn the_version_of_an_arch_package_gives_the_release() {
        let found = ["6.9.arch1", "6.9.1.zen2", "6.6.30"].map(upstream_form);
        assert_eq!(found, ["6.9.0-arch1", "6.9.1-zen2", "6.6.30"]);
    }
}
