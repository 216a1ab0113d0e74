//! The builds in an apt index, where a kernel's packages have its `uname -r` in their names.

use std::collections::HashMap;

use kcompat_kernel::Version;

use super::build::{Build, compare};
use crate::index::Package;

const IMAGE: &str = "linux-image-";
/// The packages that belong to an image even if it does not depend on them.
const EXTRAS: [&str; 3] = [
    "linux-modules-",
    "linux-modules-extra-",
    "linux-image-extra-",
];
/// Debian's backports keep the images of past series without these, which hold only the config.
const DISPENSABLE: &str = "linux-base-";
/// How many metapackages may lie between a flavour's and its image.
const MAX_METAPACKAGES: usize = 4;

/// The newest version of each package.
pub struct Newest<'a>(HashMap<&'a str, &'a Package>);

impl<'a> Newest<'a> {
    pub fn new(packages: &'a [Package]) -> Self {
        let mut newest = HashMap::new();
        for package in packages {
            let known = newest.entry(&*package.name).or_insert(package);
            if compare(&package.version, &known.version).is_gt() {
                *known = package;
            }
        }
        Self(newest)
    }

    /// Returns the builds of all flavours, the oldest first.
    pub fn builds(&self) -> Vec<Build> {
        let images = self.0.values().filter(|package| is_image(package));
        let mut unames: Vec<_> = images.filter_map(|image| uname_in(&image.name)).collect();
        unames.sort_by_cached_key(|&uname| (Version::parse(uname), uname));
        unames.dedup();
        unames
            .into_iter()
            .map(|uname| self.build(uname, &[]))
            .collect()
    }

    /// Returns the build that the metapackage `name` depends on. Its version does not tell.
    pub fn current(&self, name: &str) -> Option<Build> {
        let mut meta = *self.0.get(name)?;
        for _ in 0..MAX_METAPACKAGES {
            let mut images = meta.depends.iter().filter(|name| is_image_name(name));
            let next = images.next()?;
            match self.0.get(&**next) {
                Some(package) if !is_image(package) => meta = package,
                _ => return Some(self.build(uname_in(next)?, &meta.depends)),
            }
        }
        None
    }

    fn build(&self, uname: &str, depends: &[String]) -> Build {
        let signed = format!("{IMAGE}{uname}");
        let images = [
            signed.clone(),
            format!("{IMAGE}unsigned-{uname}"),
            format!("{signed}-unsigned"),
        ];
        let image = images.into_iter().find(|name| self.0.contains_key(&**name));
        let extras = EXTRAS.iter().map(|prefix| format!("{prefix}{uname}"));
        let mut names = vec![image.unwrap_or(signed)];
        names.extend(extras.filter(|name| self.0.contains_key(&**name)));

        let suffix = format!("-{uname}");
        let add = |names: &mut Vec<String>, depends: &[String]| {
            for name in depends {
                if name.ends_with(&suffix) && !is_image_name(name) && !names.contains(name) {
                    names.push(name.clone());
                }
            }
        };
        add(&mut names, depends);
        let (mut packages, mut unlisted) = (Vec::new(), Vec::new());
        for index in 0.. {
            let Some(name) = names.get(index) else { break };
            match self.0.get(&**name) {
                Some(&package) => {
                    packages.push(package.clone());
                    add(&mut names, &package.depends);
                }
                None if name.starts_with(DISPENSABLE) => {}
                None => unlisted.push(name.clone()),
            }
        }
        Build {
            uname: uname.to_owned(),
            packages,
            unlisted,
        }
    }
}

/// Debian has metapackages such as `linux-image-6.12-amd64`.
fn is_image(package: &Package) -> bool {
    uname_in(&package.name).is_some() && !package.depends.iter().any(|name| is_image_name(name))
}

/// Whether `name` is that of an image's package or of a metapackage for one.
fn is_image_name(name: &str) -> bool {
    name.strip_prefix(IMAGE)
        .is_some_and(|rest| !rest.starts_with("extra-"))
}

/// Returns the `uname -r` in the name of an image's package, signed or not.
fn uname_in(name: &str) -> Option<&str> {
    let rest = name.strip_prefix(IMAGE)?;
    let rest = rest.strip_prefix("unsigned-").unwrap_or(rest);
    let uname = rest.strip_suffix("-unsigned").unwrap_or(rest);
    let is_other = ["-dbg", "-dbgsym", "-template"]
        .iter()
        .any(|suffix| uname.ends_with(suffix));
    Version::parse(uname).filter(|_| !is_other).map(|_| uname)
}

/// Returns the end of `uname` that the builds of one flavour share: `generic`, `cloud-amd64`.
pub fn suffix(uname: &str) -> &str {
    let mut rests = uname.match_indices('-').map(|(at, _)| &uname[at + 1..]);
    rests
        .find(|rest| !rest.starts_with(|first: char| first.is_ascii_digit()))
        .unwrap_or_default()
}

/// Whether `build` is of the flavour whose current build is `current`. Flavours such as generic and
/// HWE share a suffix; a build is then of the one whose current series is the next at or above its own.
pub fn is_of_flavour(build: &Build, current: &Build, other_currents: &[Build]) -> bool {
    let series = |build: &Build| Version::parse(&build.uname).map(|version| version.series());
    let can_have = |current: &Build| {
        suffix(&current.uname) == suffix(&build.uname) && series(build) <= series(current)
    };
    can_have(current)
        && !other_currents
            .iter()
            .any(|other| can_have(other) && series(other) < series(current))
}
