//! Assembles kernels from the artifacts of all inputs.
//!
//! Artifacts are first sorted by [`Scope`]. A package's files belong together by the release that
//! they are installed for, whichever package and whichever `-k` they came from; all others by their
//! folder. `grouping` then assigns each file of a scope to a kernel, and `combine` makes
//! [`KernelFiles`] of each group.

mod boot;
mod combine;
mod group;
mod grouping;
pub mod modules;
mod orphan;
mod unshipped;

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};
use rayon::prelude::*;

use self::{group::Group, grouping::Grouping, orphan::OrphanReason};
use crate::{
    artifact::{
        Artifact, Input, Scope,
        folders::{BUILD_TREE_MARKERS, is_build_output},
    },
    cache::Cache,
    kernel::files::KernelFiles,
};

/// What became of an artifact.
enum Outcome {
    /// It stands for the group with this index: it is an image, or the config of a group without one.
    Anchor(usize),
    /// It adds to a kernel.
    Addition,
    Orphan(OrphanReason),
}

/// The artifacts of every input of a run, grouped by kernel.
#[derive(Default)]
pub struct Assembly<'a> {
    /// An input that several `-k` values include counts once.
    inputs: HashMap<&'a Path, &'a Input>,
    groups: Vec<Group<'a>>,
    /// The number of each artifact's scope, by its id. The sources in a build tree have no scope.
    scopes: HashMap<usize, usize>,
    /// By the artifact's id.
    outcomes: HashMap<usize, Outcome>,
}

impl<'a> Assembly<'a> {
    pub fn new(inputs: impl Iterator<Item = &'a Input>) -> Self {
        let mut assembly = Self::default();
        let mut artifacts = Vec::new();
        for input in inputs {
            assembly.inputs.entry(&input.path).or_insert_with(|| {
                artifacts.extend(Artifact::all_in(input));
                input
            });
        }
        let build_trees = build_trees(&artifacts);
        let mut by_scope = HashMap::<_, Vec<_>>::new();
        for artifact in artifacts {
            if let Some(scope) = scope_of(artifact, &build_trees) {
                by_scope.entry(scope).or_default().push(artifact);
            }
        }
        let scopes = Vec::from_iter(by_scope.into_values());
        let groupings: Vec<_> = scopes.par_iter().map(|all| Grouping::new(all)).collect();
        for (scope, (artifacts, grouping)) in scopes.iter().zip(groupings).enumerate() {
            assembly
                .scopes
                .extend(artifacts.iter().map(|artifact| (artifact.id(), scope)));
            assembly.add(grouping);
        }
        assembly
    }

    fn add(&mut self, grouping: Grouping<'a>) {
        for group in grouping.groups {
            let index = self.groups.len();
            for file in &group.files {
                let is_anchor = file.is_config() && group.images.is_empty();
                let outcome = if is_anchor {
                    Outcome::Anchor(index)
                } else {
                    Outcome::Addition
                };
                self.outcomes.insert(file.id(), outcome);
            }
            for image in &group.images {
                self.outcomes.insert(image.id(), Outcome::Anchor(index));
            }
            self.groups.push(group);
        }
        for (file, reason) in grouping.orphans {
            self.outcomes.insert(file.id(), Outcome::Orphan(reason));
        }
    }

    fn artifacts<'i>(
        &self,
        inputs: impl IntoIterator<Item = &'i Input>,
    ) -> impl Iterator<Item = Artifact<'a>> {
        inputs
            .into_iter()
            .filter_map(|input| self.inputs.get(&*input.path).copied())
            .flat_map(Artifact::all_in)
    }

    /// Returns the kernels in `inputs`, and an error for each file that should have been part of one.
    pub fn kernels<'i>(
        &self,
        inputs: impl IntoIterator<Item = &'i Input>,
        cache: &Cache,
    ) -> Vec<Result<KernelFiles>> {
        let (mut seen_groups, mut seen_orphans) = (HashSet::new(), HashSet::new());
        let assemble = |artifact: Artifact<'a>| {
            let scope = self.scopes.get(&artifact.id())?;
            if let Some(problem) = artifact.problem() {
                return Some(Err(anyhow!("{}: {problem}", artifact.location())));
            }
            match self.outcomes.get(&artifact.id())? {
                Outcome::Anchor(index) => {
                    seen_groups.insert(index).then_some(Ok((*index, artifact)))
                }
                Outcome::Addition => None,
                Outcome::Orphan(reason) => seen_orphans.insert((scope, reason)).then(|| {
                    let is_in_package = artifact.is_installed() && !artifact.is_in_root();
                    Err(if is_in_package {
                        anyhow!("{}: {reason}", artifact.input.path.display())
                    } else {
                        anyhow!("{}: {reason}", artifact.location())
                    })
                }),
            }
        };
        let anchors: Vec<_> = self.artifacts(inputs).filter_map(assemble).collect();
        let combine =
            |(index, anchor): (usize, _)| combine::kernel(&self.groups[index], anchor, cache);
        (anchors
            .into_par_iter()
            .map(|anchor| anchor.and_then(combine)))
        .collect()
    }

    /// Whether any file of `inputs` is part of a kernel, or is reported as an orphan.
    pub fn uses_any(&self, inputs: &[Input]) -> bool {
        self.artifacts(inputs)
            .any(|artifact| self.outcomes.contains_key(&artifact.id()))
    }
}

/// Returns the top folder of each build tree among `artifacts`.
fn build_trees(artifacts: &[Artifact<'_>]) -> Vec<PathBuf> {
    let markers: HashSet<_> = artifacts
        .iter()
        .filter(|artifact| BUILD_TREE_MARKERS.contains(&&*artifact.name()))
        .map(|artifact| artifact.path())
        .collect();
    markers
        .iter()
        .filter(|path| path.ends_with(BUILD_TREE_MARKERS[0]))
        .filter_map(|path| path.parent())
        .filter(|top| {
            BUILD_TREE_MARKERS
                .iter()
                .all(|name| markers.contains(&top.join(name)))
        })
        .map(Path::to_owned)
        .collect()
}

/// Returns `None` for the files of a build tree that are not part of its kernel.
fn scope_of(artifact: Artifact<'_>, build_trees: &[PathBuf]) -> Option<Scope> {
    for top in build_trees {
        if let Ok(relative) = artifact.path().strip_prefix(top) {
            return is_build_output(relative).then(|| Scope::Folder(top.clone()));
        }
    }
    Some(artifact.scope())
}
