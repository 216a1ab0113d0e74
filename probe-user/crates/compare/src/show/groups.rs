//! Which kernel is compared with which: along versions, architectures and flavours.

use std::collections::{BTreeMap, BTreeSet};

use kcompat_kernel::{Arch, Kernel, Version};
use schemars::JsonSchema;
use serde::Serialize;

/// What differs between two kernels that are compared.
#[derive(Clone, Copy, Debug, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Axis {
    Version,
    Arch,
    Flavour,
    /// Nothing that is known of them.
    Other,
}

/// Kernels that differ along one axis.
#[derive(Debug)]
pub struct KernelGroup {
    /// [`Axis::Other`] holds the kernels that are on no other line.
    pub axis: Axis,
    /// What they have in common.
    pub common: Vec<String>,
    pub members: Vec<GroupMember>,
}

/// A kernel on a [`KernelGroup`].
#[derive(Debug)]
pub struct GroupMember {
    /// Its index in the run.
    pub kernel: usize,
    /// What sets it apart on this line.
    pub name: String,
    /// The kernels to compare it with, the best first.
    pub baselines: Vec<usize>,
}

#[derive(Clone, Debug)]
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

    /// The axis along which `other` lies from here.
    pub fn axis_to(&self, other: &Self) -> Axis {
        fn differ<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
            one.is_some() && other.is_some() && one != other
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

    fn series(&self) -> Option<String> {
        self.version
            .as_ref()
            .map(Version::series)
            .map(|(major, minor)| format!("{major}.{minor}"))
    }

    /// Its place along `axis`, and what it shares with the others on its line.
    fn split(&self, axis: Axis) -> Option<(String, [Option<String>; 3])> {
        let (distro, flavour) = (self.distro.clone(), self.flavour.clone());
        let arch = self.arch.map(|arch| arch.to_string());
        Some(match axis {
            Axis::Version => (self.series()?, [distro, arch, flavour]),
            Axis::Arch => (arch?, [distro, Some(self.series()?), flavour]),
            Axis::Flavour => (flavour?, [distro, Some(self.series()?), arch]),
            Axis::Other => return None,
        })
    }
}

/// The lines through `kernels`. Every kernel is on at least one.
pub(super) fn lines(kernels: &[Kernel], positions: &[Position]) -> Vec<KernelGroup> {
    let axes = [Axis::Version, Axis::Arch, Axis::Flavour];
    let mut lines: Vec<_> = axes
        .into_iter()
        .flat_map(|axis| lines_along(axis, kernels, positions))
        .collect();
    let placed: BTreeSet<_> = lines
        .iter()
        .flat_map(|line| &line.members)
        .map(|stop| stop.kernel)
        .collect();

    let mut rest: Vec<_> = (0..kernels.len())
        .filter(|index| !placed.contains(index))
        .collect();
    rest.sort_by_key(|&index| {
        (
            positions[index].version.is_none(),
            &positions[index].version,
        )
    });
    let mut earlier: Vec<_> = placed.into_iter().collect();
    let mut members = Vec::new();
    for kernel in rest {
        let baselines = nearest(&positions[kernel], &earlier, positions);
        members.push(GroupMember {
            kernel,
            name: kernels[kernel].label().to_owned(),
            baselines,
        });
        earlier.push(kernel);
    }
    if !members.is_empty() {
        lines.push(KernelGroup {
            axis: Axis::Other,
            common: Vec::new(),
            members,
        });
    }
    lines
}

fn lines_along(axis: Axis, kernels: &[Kernel], positions: &[Position]) -> Vec<KernelGroup> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, position) in positions.iter().enumerate() {
        if let Some((place, common)) = position.split(axis) {
            groups.entry(common).or_default().push((index, place));
        }
    }
    let mut lines = Vec::new();
    for (common, mut group) in groups {
        group.sort_by_key(|&(index, _)| {
            let Position {
                version,
                arch,
                flavour,
                ..
            } = &positions[index];
            (
                arch,
                flavour.as_deref() != Some("generic"),
                flavour,
                version,
            )
        });
        let differs = |(index, place): &(usize, String)| match axis {
            Axis::Version => positions[*index].version != positions[group[0].0].version,
            _ => *place != group[0].1,
        };
        if group.iter().any(differs) {
            let members = (0..group.len())
                .map(|at| stop(axis, &group, at, kernels))
                .collect();
            lines.push(KernelGroup {
                axis,
                common: common.into_iter().flatten().collect(),
                members,
            });
        }
    }
    lines.sort_by_key(|line| {
        (
            std::cmp::Reverse(line.members.len()),
            &positions[line.members[0].kernel].version,
        )
    });
    lines
}

/// A version is compared with the one before it, and an architecture or a flavour with the first.
fn stop(axis: Axis, group: &[(usize, String)], at: usize, kernels: &[Kernel]) -> GroupMember {
    let (kernel, place) = &group[at];
    let before = group[..at].iter().map(|&(index, _)| index);
    let baselines = match axis {
        Axis::Version => before.rev().take(CANDIDATES).collect(),
        _ => before.take(CANDIDATES).collect(),
    };
    let is_unique = group.iter().filter(|(_, other)| other == place).count() == 1;
    let name = if is_unique {
        place
    } else {
        kernels[*kernel].label()
    };
    GroupMember {
        kernel: *kernel,
        name: name.to_owned(),
        baselines,
    }
}

/// How many kernels to fall back on where a name is unknown in the best one to compare with.
const CANDIDATES: usize = 16;

/// `candidates`, those of the same architecture and the nearest version first.
fn nearest(position: &Position, candidates: &[usize], positions: &[Position]) -> Vec<usize> {
    let number = |position: &Position| {
        let (major, minor) = position.version.as_ref()?.series();
        Some(major.saturating_mul(25).saturating_add(minor))
    };
    let mut sorted: Vec<_> = candidates.iter().rev().copied().collect();
    sorted.sort_by_key(|&index| {
        let other = &positions[index];
        let gap = number(position)
            .zip(number(other))
            .map_or(u64::MAX, |(one, other)| one.abs_diff(other));
        (
            other.arch != position.arch,
            gap,
            other.flavour.as_deref() != Some("generic"),
        )
    });
    sorted.truncate(CANDIDATES);
    sorted
}
