//! Picks the builds that a name asks for.

mod build;
mod by_name;
mod by_version;
mod listed;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use kcompat_kernel::Identity;

pub use self::listed::NoRepository;
use self::{build::Build, by_name::Newest, listed::Listed};
use crate::{
    download::Http,
    index::{Indexes, Package},
    name::{Name, did_you_mean, list, near},
    table::{Flavour, Format, Platform, is_glob, matches},
};

/// How many of the newest builds an error lists.
const MAX_LISTED_BUILDS: usize = 5;

/// A build that a name selects.
#[derive(Debug)]
pub struct Found {
    /// The name that selects just this build.
    pub name: String,
    pub(crate) platform: Platform,
    pub(crate) flavour: String,
    pub(crate) uname: String,
    pub(crate) packages: Vec<Package>,
}

/// The release has no such flavour, architecture or build. A glob passes over these.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Absent(String);

pub struct Selector<'a> {
    pub indexes: &'a Indexes,
    pub http: &'a Http,
    pub warn: &'a (dyn Fn(String) + Sync),
}

impl Selector<'_> {
    /// Returns what `name` selects on one of its platforms.
    pub fn select(&self, name: &Name, platform: &Platform) -> Vec<Result<Found>> {
        let all = platform.flavours();
        let mut flavours = all.clone();
        match (name.flavour.as_deref(), name.build.as_deref()) {
            (Some(glob), _) if is_glob(glob) => {
                flavours.retain(|flavour| matches(glob, &flavour.name))
            }
            (Some(name), _) => {
                flavours =
                    Vec::from_iter(all.iter().copied().find(|flavour| flavour.is_called(name)))
            }
            (None, None) => flavours.truncate(1),
            (None, Some(build)) => {
                let of_default = (all.first().filter(|_| is_glob(build)))
                    .map(|default| self.of_flavour(platform, default, Some(build)));
                let found = match of_default {
                    Some(Ok(found)) => Ok(found),
                    Some(Err(error)) if !error.is::<Absent>() => Err(error),
                    _ => self.search(platform, build),
                };
                return flatten(found, platform, None);
            }
        }
        if flavours.is_empty() {
            let names = all.iter().map(|flavour| &flavour.name);
            let reason = match &name.flavour {
                Some(flavour) if !all.is_empty() => {
                    format!("it has no flavour {flavour}, only {}", list(names))
                }
                _ => "the release was not built for this architecture".to_owned(),
            };
            return flatten(Err(Absent(reason).into()), platform, None);
        }
        let of_flavour = |flavour| {
            let found = self.of_flavour(platform, flavour, name.build.as_deref());
            flatten(found, platform, name.flavour.is_some().then_some(flavour))
        };
        flavours.into_iter().flat_map(of_flavour).collect()
    }

    fn of_flavour(
        &self,
        platform: &Platform,
        flavour: &Flavour,
        wanted: Option<&str>,
    ) -> Result<Vec<Result<Found>>> {
        let listed = Listed::read(platform, flavour, self.indexes, self.http)?;
        if listed.present.is_empty() {
            bail!(Absent(
                "the release was not built for this architecture".to_owned()
            ));
        }
        let (mut builds, newest) = builds(platform, flavour, &listed);
        let package = platform.expand(&flavour.package, flavour);
        let current = match &newest {
            Some(newest) => newest.current(&package),
            None => builds.last().cloned(),
        };
        let Some(current) = current else {
            let reason = format!(
                "the index in {} lists no kernel: it has no package {package}",
                listed.present.join(" and ")
            );
            let is_default = platform.flavours()[0].name == flavour.name;
            return Err(if is_default {
                anyhow!(reason)
            } else {
                Absent(reason).into()
            });
        };
        if wanted.is_none_or(is_glob) && !listed.missing.is_empty() {
            (self.warn)(format!(
                "{}: there may be newer builds, as the server has no {}",
                platform.name(None),
                listed.missing.join(" or ")
            ));
        }
        let Some(wanted) = wanted else {
            return Ok(vec![found(platform, flavour, current)]);
        };
        if let Some(newest) = &newest
            && is_glob(wanted)
        {
            let others = platform
                .flavours()
                .into_iter()
                .filter(|other| other.repos == flavour.repos);
            let others: Vec<_> = others
                .filter_map(|other| newest.current(&platform.expand(&other.package, other)))
                .collect();
            builds.retain(|build| by_name::is_of_flavour(build, &current, &others));
        } else if newest.is_some() && flavour.repos == platform.flavours()[0].repos {
            builds.retain(|build| by_name::suffix(&build.uname) == by_name::suffix(&current.uname));
        }
        let matching = matching(platform, flavour, &builds, wanted);
        if !matching.is_empty() {
            return Ok(matching);
        }
        match past_minor(platform, wanted) {
            Some(minor) => self.of_flavour(&minor, flavour, Some(wanted)),
            None => Err(no_such_build(platform, wanted, &builds)),
        }
    }

    /// Looks for a build in each flavour in turn.
    fn search(&self, platform: &Platform, wanted: &str) -> Result<Vec<Result<Found>>> {
        let mut known = Vec::new();
        for (index, flavour) in platform.flavours().into_iter().enumerate() {
            let listed = match Listed::read(platform, flavour, self.indexes, self.http) {
                Err(error) if index > 0 && error.is::<NoRepository>() => continue,
                result => result?,
            };
            let (builds, _) = builds(platform, flavour, &listed);
            let mut matching = matching(platform, flavour, &builds, wanted);
            // An apt index has the builds of every flavour, even those that the table lacks.
            for found in matching.iter_mut().flatten() {
                if platform.distro.format == Format::Apt
                    && let Some(flavour) = Identity::from_release(&found.uname).flavour
                {
                    found.flavour = flavour;
                }
            }
            if !matching.is_empty() {
                return Ok(matching);
            }
            if index == 0 {
                known = builds;
            }
        }
        match past_minor(platform, wanted) {
            Some(minor) => self.search(&minor, wanted),
            None => Err(no_such_build(platform, wanted, &known)),
        }
    }
}

/// For apt, these are the builds of every flavour, and come with the packages that they are made of.
fn builds<'a>(
    platform: &Platform,
    flavour: &Flavour,
    listed: &'a Listed,
) -> (Vec<Build>, Option<Newest<'a>>) {
    match platform.distro.format {
        Format::Apt => {
            let newest = Newest::new(&listed.packages);
            (newest.builds(), Some(newest))
        }
        Format::Rpm | Format::Pacman => (
            by_version::builds(platform, flavour, &listed.packages),
            None,
        ),
    }
}

/// `wanted` may leave out the architecture at the end of an RPM kernel's release.
fn matching(
    platform: &Platform,
    flavour: &Flavour,
    builds: &[Build],
    wanted: &str,
) -> Vec<Result<Found>> {
    let with_arch = format!("{wanted}.{}", platform.arch_name());
    let mut builds: Vec<_> = builds
        .iter()
        .rev()
        .filter(|build| matches(wanted, &build.uname) || build.uname == with_arch)
        .collect();
    // SUSE rebuilds a kernel under the same release.
    builds.dedup_by_key(|build| &build.uname);
    builds
        .into_iter()
        .rev()
        .map(|build| found(platform, flavour, build.clone()))
        .collect()
}

fn found(platform: &Platform, flavour: &Flavour, build: Build) -> Result<Found> {
    let Build {
        uname,
        packages,
        unlisted,
    } = build;
    ensure!(
        unlisted.is_empty(),
        "{uname} needs {}, which the index does not list; the mirror may be in the middle of an update",
        list(&unlisted)
    );
    // The flavour is left out where the default one's index finds the build too.
    let default = platform.flavours()[0];
    let is_implied = flavour.name == default.name
        || (platform.distro.format == Format::Apt && flavour.repos == default.repos);
    Ok(Found {
        name: format!(
            "{}@{uname}",
            platform.name((!is_implied).then_some(flavour))
        ),
        platform: platform.clone(),
        flavour: flavour.name.clone(),
        uname,
        packages,
    })
}

/// Returns the minor release that has a build such as `5.14.0-427.13.1.el9_4` once the major
/// release has moved on.
fn past_minor(platform: &Platform, build: &str) -> Option<Platform> {
    let major = platform.release.number();
    let (_, rest) = build.split_once(&format!(".el{major}_"))?;
    let release = platform
        .distro
        .release(&format!("{major}.{}", rest.split('.').next()?))?;
    Some(Platform {
        release,
        ..platform.clone()
    })
}

fn no_such_build(platform: &Platform, wanted: &str, builds: &[Build]) -> anyhow::Error {
    let unames = || builds.iter().rev().map(|build| &*build.uname);
    let is_alike = |uname: &&str| {
        platform.distro.format != Format::Apt || by_name::suffix(uname) == by_name::suffix(wanted)
    };
    let mut newest: Vec<_> = unames().filter(is_alike).collect();
    if newest.is_empty() {
        newest.extend(unames());
    }
    newest.truncate(MAX_LISTED_BUILDS);
    let rest = match newest[..] {
        [] => "It lists no kernel".to_owned(),
        _ => format!(
            "Distributions drop old builds; the newest are {}",
            list(newest)
        ),
    };
    let near = did_you_mean(&near(wanted, unames()));
    Absent(format!("the index has no build {wanted}{near} {rest}")).into()
}

/// Says in each error what was being looked for.
fn flatten(
    result: Result<Vec<Result<Found>>>,
    platform: &Platform,
    flavour: Option<&Flavour>,
) -> Vec<Result<Found>> {
    let results = result.unwrap_or_else(|error| vec![Err(error)]).into_iter();
    results
        .map(|result| result.with_context(|| platform.name(flavour)))
        .collect()
}
