//! Parses `DISTRO:RELEASE[/FLAVOUR][/ARCH][@BUILD]` against the table.

use std::env;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use glob::Pattern;
use kcompat_kernel::{Arch, Identity};

use crate::table::{Distro, Platform, Release, TABLE, is_glob, matches};

const SYNTAX: &str = "write DISTRO:RELEASE[/FLAVOUR][/ARCH][@BUILD], as in ubuntu:24.04/aws/arm64";
/// The most names that an error offers as near ones.
const MAX_NEAR: usize = 5;

/// A name whose parts all exist.
#[derive(Debug)]
pub struct Name {
    /// Each release that it selects, for each architecture.
    pub platforms: Vec<Platform>,
    pub has_release_glob: bool,
    /// A flavour's name, or a glob. Without one, the name is for the default.
    pub flavour: Option<String>,
    /// A `uname -r`, or a glob. Without one, the name is for the current build.
    pub build: Option<String>,
}

/// Whether `word` is the name of a distribution, with nothing after it.
pub fn is_distribution(word: &str) -> bool {
    distro(word).is_some()
}

fn distro(word: &str) -> Option<&'static Distro> {
    let mut distros = TABLE.distro.iter();
    distros.find(|distro| distro.names().any(|name| name == word))
}

impl Name {
    pub fn parse(text: &str) -> Result<Self> {
        let (head, build) = match text.trim().split_once('@') {
            Some((head, build)) => (head.to_lowercase(), Some(build)),
            None => (text.trim().to_lowercase(), None),
        };
        let (word, rest) = head.split_once(':').context(SYNTAX)?;
        let mut parts = rest.split('/');
        let release = parts.next().unwrap_or_default();
        let distro = distro(word).ok_or_else(|| unknown_distro(word, release))?;
        let releases = releases(distro, release)?;

        let (mut flavour, mut arches) = (None, None);
        for part in parts {
            match Arch::parse(part) {
                Some(arch) if arches.is_none() => arches = Some(vec![arch]),
                None if flavour.is_none() && !part.is_empty() => flavour = Some(part),
                None if arches.is_none() && part == "*" => arches = Some(distro.arches.clone()),
                None if arches.is_none() && !part.is_empty() => bail!(
                    "{} has no architecture {part}; it has {}",
                    distro.name,
                    list(&distro.arches)
                ),
                _ => bail!(SYNTAX),
            }
        }
        if let Some(flavour) = flavour {
            ensure_flavour(distro, flavour)?;
        }
        if let Some(build) = build {
            ensure!(!build.is_empty(), "give a `uname -r` after the @, or *");
            Pattern::new(build)?;
        }
        let arches = arches.unwrap_or_else(|| {
            let of_build = build.and_then(|build| Identity::from_name(build).arch);
            let of_host = Arch::parse(env::consts::ARCH);
            vec![of_build.or(of_host).unwrap_or(Arch::Amd64)]
        });
        if let Some(arch) = arches.iter().find(|arch| !distro.arches.contains(arch)) {
            bail!(
                "{} has no {arch}; it has {}",
                distro.name,
                list(&distro.arches)
            );
        }
        let platforms = releases.iter().flat_map(|release| {
            arches.iter().map(|&arch| Platform {
                distro,
                release: release.clone(),
                arch,
            })
        });
        Ok(Self {
            platforms: platforms.collect(),
            has_release_glob: is_glob(release),
            flavour: flavour.map(str::to_owned),
            build: build.map(str::to_owned),
        })
    }
}

fn releases(distro: &Distro, text: &str) -> Result<Vec<Release>> {
    let found: Vec<_> = match &distro.releases[..] {
        [only] if text.is_empty() => vec![only.clone()],
        listed if is_glob(text) => (listed.iter())
            .filter(|release| matches(text, release.number()))
            .cloned()
            .collect(),
        _ => distro.release(text).into_iter().collect(),
    };
    if !found.is_empty() {
        return Ok(found);
    }
    let name = &distro.name;
    let mut near = near(text, distro.named_releases().flat_map(Release::names));
    near.iter_mut()
        .for_each(|release| *release = format!("{name}:{release}"));
    if let Some(flavour) = distro
        .flavour
        .iter()
        .find(|flavour| flavour.is_called(text))
        && let Some(newest) = distro.releases.last()
    {
        near = vec![format!("{name}:{}/{}", newest.number(), flavour.name)];
    }
    bail!(
        "{name} has no release `{text}`{} The releases are {}",
        did_you_mean(&near),
        list(distro.named_releases().map(Release::number))
    )
}

fn ensure_flavour(distro: &Distro, text: &str) -> Result<()> {
    let mut flavours = distro.flavour.iter();
    let names = distro.flavour_names();
    ensure!(
        flavours.any(|flavour| flavour.is_called(text) || matches(text, &flavour.name)),
        "{} has no flavour or architecture {text}{} The flavours are {}",
        distro.name,
        did_you_mean(&near(
            text,
            names
                .iter()
                .copied()
                .chain(distro.arches.iter().map(|arch| arch.name()))
        )),
        names.join(", ")
    );
    Ok(())
}

fn unknown_distro(word: &str, release: &str) -> anyhow::Error {
    let mut closed = TABLE.subscription.iter();
    if let Some(closed) = closed.find(|closed| closed.names.iter().any(|name| name == word)) {
        let release = release.trim();
        let major = release.split('.').next().unwrap_or_default();
        let expand = |name: &String| name.replace("{release}", release).replace("{major}", major);
        return anyhow!(
            "the packages of {} take a subscription, so download them yourself and give the files, \
             or use a rebuild from the same source: {}",
            closed.title,
            list(closed.rebuilds.iter().map(expand))
        );
    }
    let near = near(word, TABLE.distro.iter().flat_map(Distro::names));
    let near: Vec<_> = near
        .iter()
        .map(|name| format!("{name}:{release}"))
        .collect();
    anyhow!(
        "no such file, and no distribution is called {word}{} The distributions are {}",
        did_you_mean(&near),
        list(TABLE.distro.iter().map(|distro| &distro.name))
    )
}

/// Returns those of `known` that are nearest to `text`, if a slip could have made it of them.
pub fn near<'a>(text: &str, known: impl Iterator<Item = &'a str>) -> Vec<String> {
    let distance = |name: &str| match text.strip_prefix(name) {
        Some(rest) if rest.starts_with('.') => 0,
        _ if !text.is_empty() && name.starts_with(text) => 1,
        _ => strsim::damerau_levenshtein(text, name),
    };
    let ranked: Vec<_> = known.map(|name| (distance(name), name)).collect();
    let least = ranked.iter().map(|&(distance, _)| distance).min();
    let least = least.filter(|&least| least <= text.len().div_ceil(3));
    let nearest = ranked
        .iter()
        .filter(|&&(distance, _)| Some(distance) == least);
    nearest
        .take(MAX_NEAR)
        .map(|&(_, name)| name.to_owned())
        .collect()
}

/// Ends a sentence, with a question if there are `near` names.
pub fn did_you_mean(near: &[String]) -> String {
    match near {
        [] => ".".to_owned(),
        _ => format!("; did you mean {}?", near.join(" or ")),
    }
}

pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn platforms(text: &str) -> String {
        let name = Name::parse(text).unwrap();
        list(name.platforms.iter().map(|platform| platform.name(None)))
    }

    #[test]
    fn each_spelling_selects_its_platforms() {
        for (text, expected) in [
            ("Ubuntu:Jammy/x86_64", "ubuntu:22.04/amd64"),
            (
                "ubuntu:2[24].04/aws/arm64",
                "ubuntu:22.04/arm64, ubuntu:24.04/arm64",
            ),
            ("ubuntu:24.04/arm64/aws", "ubuntu:24.04/arm64"),
            ("rocky:9.4@5.14.0-427.13.1.el9_4.aarch64", "rocky:9.4/arm64"),
            ("debian:12@6.1.0-50-cloud-arm64", "debian:12/arm64"),
            ("amzn:2023/*/*", "amazon:2023/amd64, amazon:2023/arm64"),
            ("arch:/lts/amd64", "arch:rolling/amd64"),
        ] {
            assert_eq!(platforms(text), expected);
        }
    }

    #[test]
    fn a_wrong_name_gets_the_near_ones() {
        for (text, expected) in [
            ("ubunto:22.04", "did you mean ubuntu:22.04?"),
            ("ubuntu:jamy", "did you mean ubuntu:jammy?"),
            ("ubuntu:22.04.3", "did you mean ubuntu:22.04?"),
            ("ubuntu:22", "did you mean ubuntu:22.04 or ubuntu:22.10?"),
            ("ubuntu:22.04/azur", "did you mean azure or azure-lts?"),
            ("ubuntu:22.04/aws/mips", "it has amd64"),
            ("ubuntu:22.04/aws/arm64/x", "write DISTRO:RELEASE"),
            ("ubuntu:22.04@", "give a `uname -r`"),
            ("rocky:", "The releases are 8, 9, 10"),
            ("rocky:9/../8", "no architecture 8"),
            ("arch:lts", "did you mean arch:rolling/lts?"),
            ("arch:rolling/arm64", "arch has no arm64; it has amd64"),
            ("rhel:9.4", "rocky:9.4, alma:9.4, oracle:9/rhck"),
        ] {
            let message = Name::parse(text).unwrap_err().to_string();
            assert!(message.contains(expected), "{text}: {message}");
        }
    }
}
