//! Derives a kernel's distribution, architecture and flavour from its release or its file's name.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::version::{Version, starts_with_digit};
use crate::arch::Arch;

/// A kernel's origin, as far as it is known.
#[derive(Clone, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub struct Identity {
    /// The distribution, such as `debian`.
    pub distro: Option<String>,
    /// The release, as `uname -r` prints it.
    pub release: Option<String>,
    /// The architecture.
    pub arch: Option<Arch>,
    /// The variant of the build, such as `generic`, `cloud` or `rt`.
    pub flavour: Option<String>,
}

/// Distributions that a file's name may begin with.
const DISTROS: &[&str] = &[
    "alma",
    "amzn",
    "arch",
    "azurelinux",
    "centos",
    "debian",
    "fedora",
    "ol",
    "opensuse",
    "rhel",
    "rocky",
    "sles",
    "ubuntu",
];
/// The machine names in Debian's releases.
const DEBIAN_MACHINES: &[&str] = &[
    "686",
    "amd64",
    "arm64",
    "armmp",
    "powerpc64le",
    "riscv64",
    "s390x",
];
/// Other distributions number their releases as Ubuntu does, so only these flavours identify it.
const UBUNTU_FLAVOURS: &[&str] = &[
    "aws",
    "azure",
    "gcp",
    "generic",
    "gke",
    "gkeop",
    "ibm",
    "kvm",
    "lowlatency",
    "nvidia",
    "oem",
    "oracle",
    "raspi",
    "realtime",
];

impl Identity {
    /// Parses `release` by the distributions' naming conventions.
    pub fn from_release(release: &str) -> Self {
        let (distro, flavour) = convention(release).unzip();
        Self {
            distro: distro.flatten().map(str::to_owned),
            release: Some(release.to_owned()),
            arch: None,
            flavour,
        }
    }

    /// Parses a name of the form `[DISTRO-]RELEASE[-ARCH]`.
    pub fn from_name(name: &str) -> Self {
        let word_starts = name.match_indices('-').map(|(at, _)| at + 1);
        let mut starts = std::iter::once(0).chain(word_starts);
        let Some(start) = starts.find(|&at| Version::parse(&name[at..]).is_some()) else {
            return Self::default();
        };
        let (prefix, mut release) = name.split_at(start);
        let arch = release.rsplit(['-', '.']).next().and_then(Arch::parse);
        if debian(release).is_none()
            && let Some((rest, last)) = release.rsplit_once('-')
            && Arch::parse(last).is_some()
        {
            release = rest;
        }
        let mut identity = Self {
            arch,
            ..Self::from_release(release)
        };
        if let Some(distro) = prefix.split('-').find(|word| DISTROS.contains(word)) {
            identity.distro = Some(distro.to_owned());
        }
        identity
    }

    /// Returns `DISTRO-RELEASE-ARCH`, if the distribution and the release are known.
    pub fn label(&self) -> Option<String> {
        let (distro, release) = (self.distro.as_ref()?, self.release.as_ref()?);
        let is_in_release = |arch| {
            release
                .split(['-', '.'])
                .any(|word| Arch::parse(word) == Some(arch))
        };
        Some(match self.arch {
            Some(arch) if !is_in_release(arch) => format!("{distro}-{release}-{arch}"),
            _ => format!("{distro}-{release}"),
        })
    }
}

/// Whether `text` contains a plausible Linux release, and not just any version number.
pub fn contains_linux_release(text: &str) -> bool {
    let version = Identity::from_name(text)
        .release
        .as_deref()
        .and_then(Version::parse);
    version.is_some_and(|version| ((2, 6)..(20, 0)).contains(&version.series()))
}

/// The distribution, if only one names its releases this way, and the flavour.
type Convention = (Option<&'static str>, String);

fn convention(release: &str) -> Option<Convention> {
    debian(release)
        .or_else(|| red_hat(release))
        .or_else(|| ubuntu(release))
        .or_else(|| arch_linux(release))
}

/// `6.9.1-arch1-1`, `6.9.1-zen1-1-zen`.
fn arch_linux(release: &str) -> Option<Convention> {
    let patches = release.split('-').nth(1)?;
    let flavour = match patches.trim_end_matches(|last: char| last.is_ascii_digit()) {
        "arch" => "generic",
        other @ ("zen" | "hardened") => other,
        _ => return None,
    };
    Some((Some("arch"), flavour.to_owned()))
}

/// `6.1.0-50-rt-amd64`, `6.12.107+deb13-amd64`, `6.12.107+deb13-arm64-16k`, `6.12.9-amd64`.
fn debian(release: &str) -> Option<Convention> {
    let mut words: Vec<_> = release.split('-').collect();
    let version = words.remove(0);
    let machine = words
        .iter()
        .position(|word| DEBIAN_MACHINES.contains(word))?;
    words.remove(machine);
    let has_abi = words
        .first()
        .is_some_and(|word| machine > 0 && starts_with_digit(word));
    let flavour = &words[usize::from(has_abi)..];
    let is_flavour = |word| matches!(word, "cloud" | "rt" | "16k" | "64k" | "lpae" | "pae");
    if !flavour.iter().copied().all(is_flavour) || version.matches('.').count() < 2 {
        return None;
    }
    let is_debian = has_abi || version.contains("+deb") || version.contains("+bpo");
    let flavour = if flavour.is_empty() {
        "generic".to_owned()
    } else {
        flavour.join("-")
    };
    Some((is_debian.then_some("debian"), flavour))
}

/// `5.14.0-362.18.1.el9_3.x86_64`. Several distributions share each `el` tag.
fn red_hat(release: &str) -> Option<Convention> {
    let tags = [("el", None), ("fc", Some("fedora")), ("amzn", Some("amzn"))];
    release.split(['.', '_']).find_map(|word| {
        let is_tag = |tag| word.strip_prefix(tag).is_some_and(starts_with_digit);
        let (_, distro) = tags.into_iter().find(|&(tag, _)| is_tag(tag))?;
        Some((distro, word.to_owned()))
    })
}

/// `5.4.0-91-generic`, `5.15.0-1054-azure-fde`.
fn ubuntu(release: &str) -> Option<Convention> {
    let [_, abi, flavour] = release.splitn(3, '-').collect::<Vec<_>>()[..] else {
        return None;
    };
    abi.parse::<u32>().ok()?;
    let family = flavour.split('-').next()?;
    Some((
        UBUNTU_FLAVOURS.contains(&family).then_some("ubuntu"),
        flavour.to_owned(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_distro_release_and_flavour() {
        for (name, expected) in [
            ("debian-6.1.0-50-rt-amd64", "debian 6.1.0-50-rt-amd64 rt"),
            (
                "6.12.1+deb13-cloud-arm64",
                "debian 6.12.1+deb13-cloud-arm64 cloud",
            ),
            (
                "6.12.1+deb13-arm64-16k",
                "debian 6.12.1+deb13-arm64-16k 16k",
            ),
            (
                "debian-6.12.1+deb13-armmp-armhf",
                "debian 6.12.1+deb13-armmp generic",
            ),
            ("6.12.9-amd64", "? 6.12.9-amd64 generic"),
            (
                "5.15.0-1054-azure-fde",
                "ubuntu 5.15.0-1054-azure-fde azure-fde",
            ),
            (
                "ubuntu-5.4.0-91-generic-amd64",
                "ubuntu 5.4.0-91-generic generic",
            ),
            ("6.8.12-4-pve", "? 6.8.12-4-pve pve"),
            ("4.18.0-553.el8_10.x86_64", "? 4.18.0-553.el8_10.x86_64 el8"),
            (
                "rocky-4.18.0-553.el8_10.x86_64",
                "rocky 4.18.0-553.el8_10.x86_64 el8",
            ),
            (
                "6.5.6-300.fc39.aarch64",
                "fedora 6.5.6-300.fc39.aarch64 fc39",
            ),
            ("6.9.1-arch1-1", "arch 6.9.1-arch1-1 generic"),
            ("nightly-6.9-amd64", "? 6.9 ?"),
            ("node7", "? ? ?"),
            ("é-.5", "? ? ?"),
        ] {
            let found = Identity::from_name(name);
            let words = [found.distro, found.release, found.flavour];
            assert_eq!(
                words.map(|word| word.unwrap_or("?".into())).join(" "),
                expected
            );
        }
    }

    #[test]
    fn a_label_reads_back_as_itself() {
        for label in [
            "debian-6.1.0-50-amd64",
            "debian-6.12.1+deb13-armmp-armhf",
            "debian-6.12.1+deb13-powerpc64le",
            "ubuntu-5.4.0-91-generic-arm64",
        ] {
            assert_eq!(Identity::from_name(label).label().as_deref(), Some(label));
        }
    }
}
