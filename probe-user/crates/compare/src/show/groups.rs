//! Decides which kernel is compared with which, by grouping kernels that differ only in version,
//! architecture or flavour.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use foldhash::HashMap;
use kcompat_kernel::{Arch, Kernel, Version};
use schemars::JsonSchema;
use serde::Serialize;

/// The most baselines of one kernel. The later ones are used where a name is unknown in the first.
const MAX_BASELINES: usize = 16;
/// A rough number of minor releases in a major one, for the distance between versions.
const MINORS_PER_MAJOR: u64 = 25;

/// The property in which two compared kernels differ.
#[derive(Clone, Copy, Debug, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Axis {
    Version,
    Arch,
    Flavour,
    /// No property that is known of both.
    Other,
}

/// Kernels that differ along one axis.
#[derive(Clone, Debug)]
pub struct KernelGroup {
    /// The group with [`Axis::Other`] holds the kernels that are in no other group.
    pub axis: Axis,
    /// The properties that the kernels share.
    pub common: Vec<String>,
    pub members: Vec<GroupMember>,
}

/// A kernel in a [`KernelGroup`].
#[derive(Clone, Debug)]
pub struct GroupMember {
    /// The kernel's index.
    pub kernel: usize,
    /// The version, architecture, flavour or label that sets the kernel apart in this group.
    pub name: String,
    /// The kernels to compare this one with, the best first.
    pub baselines: Vec<usize>,
}

/// A kernel's position on every axis.
#[derive(Debug)]
pub(super) struct Position {
    distro: Option<String>,
    version: Option<Version>,
    arch: Option<Arch>,
    flavour: Option<String>,
}

impl Position {
    pub fn of(kernel: &Kernel) -> Self {
        let identity = kernel.identity();
        Self {
            distro: identity.distro.clone(),
            version: kernel.version(),
            arch: identity.arch,
            flavour: identity.flavour.clone(),
        }
    }

    /// Returns the most significant axis on which `other` differs.
    pub fn axis_to(&self, other: &Self) -> Axis {
        fn differ<T: PartialEq>(left: Option<T>, right: Option<T>) -> bool {
            left.is_some() && right.is_some() && left != right
        }
        if differ(self.arch, other.arch) {
            Axis::Arch
        } else if differ(self.series(), other.series()) {
            Axis::Version
        } else if differ(self.flavour.as_ref(), other.flavour.as_ref()) {
            Axis::Flavour
        } else if differ(self.version.as_ref(), other.version.as_ref()) {
            Axis::Version
        } else {
            Axis::Other
        }
    }

    fn series(&self) -> Option<(u64, u64)> {
        self.version.as_ref().map(Version::series)
    }

    fn ordinal(&self) -> Option<u64> {
        let (major, minor) = self.series()?;
        Some(major.saturating_mul(MINORS_PER_MAJOR).saturating_add(minor))
    }

    fn is_generic(&self) -> bool {
        self.flavour.as_deref() == Some("generic")
    }

    /// Returns the name of the position on `axis`, and the names of those on the other axes.
    fn split(&self, axis: Axis) -> Option<(String, [Option<String>; 3])> {
        let (distro, flavour) = (self.distro.clone(), self.flavour.clone());
        let arch = self.arch.map(|arch| arch.to_string());
        let series = (self.series()).map(|(major, minor)| format!("{major}.{minor}"))?;
        Some(match axis {
            Axis::Version => (series, [distro, arch, flavour]),
            Axis::Arch => (arch?, [distro, Some(series), flavour]),
            Axis::Flavour => (flavour?, [distro, Some(series), arch]),
            Axis::Other => return None,
        })
    }
}

/// Groups `kernels` along each axis. Every kernel is in at least one group.
pub(super) fn group(kernels: &[Kernel], positions: &[Position]) -> Vec<KernelGroup> {
    let mut groups: Vec<_> = [Axis::Version, Axis::Arch, Axis::Flavour]
        .into_iter()
        .flat_map(|axis| groups_along(axis, kernels, positions))
        .collect();
    let grouped: BTreeSet<_> = (groups.iter().flat_map(|group| &group.members))
        .map(|member| member.kernel)
        .collect();

    let mut rest = Vec::from_iter((0..kernels.len()).filter(|index| !grouped.contains(index)));
    rest.sort_by_key(|&index| {
        let version = &positions[index].version;
        (version.is_none(), version)
    });
    let (mut earlier, mut members) = (Candidates::default(), Vec::new());
    for kernel in grouped {
        earlier.add(kernel, &positions[kernel]);
    }
    for kernel in rest {
        members.push(GroupMember {
            kernel,
            name: kernels[kernel].label().to_owned(),
            baselines: earlier.nearest(&positions[kernel]),
        });
        earlier.add(kernel, &positions[kernel]);
    }
    if !members.is_empty() {
        groups.push(KernelGroup {
            axis: Axis::Other,
            common: Vec::new(),
            members,
        });
    }
    groups
}

fn groups_along(axis: Axis, kernels: &[Kernel], positions: &[Position]) -> Vec<KernelGroup> {
    let mut by_common = BTreeMap::<_, Vec<_>>::new();
    for (index, position) in positions.iter().enumerate() {
        if let Some((name, common)) = position.split(axis) {
            by_common.entry(common).or_default().push((index, name));
        }
    }
    let mut groups = Vec::new();
    for (common, mut named) in by_common {
        named.sort_by_key(|&(index, _)| {
            let position = &positions[index];
            (
                position.arch,
                !position.is_generic(),
                &position.flavour,
                &position.version,
            )
        });
        let (first, first_name) = &named[0];
        let differs = |(index, name): &(usize, String)| match axis {
            Axis::Version => positions[*index].version != positions[*first].version,
            _ => name != first_name,
        };
        if named.iter().any(differs) {
            let mut counts = BTreeMap::<_, usize>::new();
            for (_, name) in &named {
                *counts.entry(name).or_default() += 1;
            }
            let member_at =
                |at: usize| member(axis, &named, at, counts[&named[at].1] == 1, kernels);
            groups.push(KernelGroup {
                axis,
                common: common.into_iter().flatten().collect(),
                members: (0..named.len()).map(member_at).collect(),
            });
        }
    }
    groups.sort_by_key(|KernelGroup { members, .. }| {
        (
            Reverse(members.len()),
            &positions[members[0].kernel].version,
        )
    });
    groups
}

/// A version is compared with the one before it, and an architecture or a flavour with the first.
fn member(
    axis: Axis,
    named: &[(usize, String)],
    at: usize,
    is_unique: bool,
    kernels: &[Kernel],
) -> GroupMember {
    let (kernel, ref name) = named[at];
    let earlier = named[..at].iter().map(|&(index, _)| index);
    GroupMember {
        kernel,
        name: if is_unique {
            name
        } else {
            kernels[kernel].label()
        }
        .to_owned(),
        baselines: match axis {
            Axis::Version => earlier.rev().take(MAX_BASELINES).collect(),
            _ => earlier.take(MAX_BASELINES).collect(),
        },
    }
}

/// A kernel's architecture, the ordinal of its series, and whether it is generic.
type Likeness = (Option<Arch>, Option<u64>, bool);

/// The kernels that may be baselines. Those that are equally near to any other are kept together.
#[derive(Default)]
struct Candidates {
    /// Each kernel's index, after the number of kernels that were added before it.
    alike: HashMap<Likeness, Vec<(usize, usize)>>,
    count: usize,
}

impl Candidates {
    fn add(&mut self, kernel: usize, position: &Position) {
        let key = (position.arch, position.ordinal(), position.is_generic());
        self.alike
            .entry(key)
            .or_default()
            .push((self.count, kernel));
        self.count += 1;
    }

    /// Returns the best baselines: the same architecture, then the nearest version, then the latest.
    fn nearest(&self, position: &Position) -> Vec<usize> {
        let mut ranked = Vec::new();
        for (&(arch, ordinal, is_generic), kernels) in &self.alike {
            let ordinals = position.ordinal().zip(ordinal);
            let distance = ordinals.map_or(u64::MAX, |(own, other)| own.abs_diff(other));
            let rank = (arch != position.arch, distance, !is_generic);
            let latest = kernels.iter().rev().take(MAX_BASELINES);
            ranked.extend(latest.map(|&(order, kernel)| (rank, Reverse(order), kernel)));
        }
        ranked.sort_unstable();
        let best = ranked.into_iter().take(MAX_BASELINES);
        best.map(|(.., kernel)| kernel).collect()
    }
}
