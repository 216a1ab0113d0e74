//! Decides which kernel each file of one folder, root file system or set of packages belongs to.
//!
//! A file with a tag, such as `config-RELEASE`, goes to the image with that tag or release. A file
//! without one goes to the image called `vmlinux`, or else to the only image. Where that leaves a
//! choice, the file is an orphan: it goes to no kernel, and is reported.

use std::collections::BTreeSet;

use super::{
    group::{Group, merge_copies},
    orphan::OrphanReason,
};
use crate::{
    artifact::{Artifact, FileKind},
    evidence::RawConfig,
    identity::{Identity, Version, contains_linux_release},
};

/// The most kernels that a message names.
const MAX_TITLES: usize = 5;

/// The kernels of one scope, and the files that belong to none of them.
pub struct Grouping<'a> {
    pub groups: Vec<Group<'a>>,
    pub orphans: Vec<(Artifact<'a>, OrphanReason)>,
    /// The release in `proc/version` or the like.
    running_release: Option<String>,
    /// A fixture with no vmlinux gets only one error, for its manifest.
    is_fixture: bool,
}

impl<'a> Grouping<'a> {
    /// Groups `artifacts`, which all have the same scope.
    pub fn new(artifacts: &[Artifact<'a>]) -> Self {
        let (images, mut files): (Vec<Artifact<'a>>, Vec<_>) =
            artifacts.iter().partition(|artifact| artifact.is_image());
        // That has its own error, which says why the fixture's other files are missing.
        let has_delta = files
            .iter()
            .any(|file| *file.kind() == FileKind::FixtureDelta);
        files.retain(|file| {
            file.describes_kernel() && !(has_delta && *file.kind() == FileKind::FixtureManifest)
        });
        let mut grouping = Self {
            groups: images.into_iter().map(Group::of_image).collect(),
            orphans: Vec::new(),
            running_release: None,
            is_fixture: files
                .iter()
                .any(|file| *file.kind() == FileKind::FixtureManifest),
        };
        grouping.read_running_release(&files);
        grouping.groups = merge_copies(grouping.groups);
        grouping.adopt_only_tag(&files);
        grouping.add_groups_without_image(&files);
        for &file in &files {
            // Beside several releases, /boot's `System.map` is a link to one of theirs.
            let is_redundant = grouping.groups.len() > 1
                && is_alias_of_tagged_file(file, &files)
                && grouping.owners(file).len() != 1;
            if !is_redundant {
                grouping.assign(file);
            }
        }
        grouping
    }

    /// Reads `proc/version` or the like, and gives its release to the one image that it can describe.
    fn read_running_release(&mut self, files: &[Artifact<'a>]) {
        let mut stating = files
            .iter()
            .copied()
            .filter(|file| *file.kind() == FileKind::Release);
        let Some(first) = stating.next() else { return };
        if let Some(conflicting) = stating.find(|file| !file.has_same_bytes(first)) {
            let reason = OrphanReason::ConflictingRelease {
                other: first.location(),
            };
            self.orphans.push((conflicting, reason));
            return;
        }
        let release = String::from_utf8_lossy(&first.file.bytes).into_owned();
        let is_alone = self.groups.len() == 1;
        let mut candidates = self.groups.iter_mut().filter(|group| {
            (group.release.is_none() && group.is_default())
                || (is_alone && group.may_have_release(&release))
        });
        if let (Some(group), None) = (candidates.next(), candidates.next()) {
            group.release = Some(release.clone());
        }
        self.running_release = Some(release);
    }

    /// Gives `config-RELEASE` to a lone `vmlinux` of unknown release, if no file has another tag.
    fn adopt_only_tag(&mut self, files: &[Artifact<'a>]) {
        let required = || files.iter().copied().filter(|&file| !is_optional(file));
        let tags: BTreeSet<_> = required().filter_map(Artifact::tag).collect();
        let ([group], Some(tag), 1) = (&mut self.groups[..], tags.first(), tags.len()) else {
            return;
        };
        let untagged: Vec<_> = files.iter().filter(|file| file.tag().is_none()).collect();
        let is_contradicted = |file: Artifact<'a>| {
            untagged
                .iter()
                .any(|other| other.kind() == file.kind() && !other.has_same_bytes(file))
        };
        let release = release_in_tag(tag);
        if group.is_default()
            && release
                .as_ref()
                .is_none_or(|release| group.may_have_release(release))
            && !required()
                .filter(|file| file.tag().is_some())
                .any(is_contradicted)
        {
            group.tags.insert(tag.clone());
            group.release = group.release.take().or(release);
        }
    }

    /// Starts a group for each config that belongs to no image, if there are symbols for it.
    fn add_groups_without_image(&mut self, files: &[Artifact<'a>]) {
        let mut configs: Vec<_> = files
            .iter()
            .copied()
            .filter(|file| file.is_config())
            .collect();
        configs.sort_by_key(|config| config.tag().is_none());
        let symbol_lists: Vec<_> = files.iter().filter(|file| file.is_symbol_list()).collect();
        for &config in &configs {
            let tag = config.tag().or_else(|| self.running_release.clone());
            let is_running = tag.is_some() && tag == self.running_release;
            // A stray config beside other kernels is not reason enough to give it their symbols.
            let symbols = symbol_lists
                .iter()
                .find(|symbols| match (symbols.tag(), &tag) {
                    (Some(theirs), Some(ours)) => theirs == *ours,
                    (None, _) if is_running => true,
                    _ => self.groups.is_empty(),
                });
            let Some(symbols) = symbols else { continue };
            if !self.owners(config).is_empty()
                || (!is_running && self.is_leftover(config))
                || is_optional(config)
                || !RawConfig(&config.file.bytes).is_kernel_config()
            {
                continue;
            }
            let tag = tag.or_else(|| symbols.tag());
            let release = tag.as_deref().and_then(release_in_tag);
            self.groups.push(Group::without_image(tag, release));
            if !is_running && symbols.tag().is_none() {
                // The symbols could as well be another config's, so those become candidates too.
                let tags: BTreeSet<_> = configs.iter().filter_map(|config| config.tag()).collect();
                for tag in tags {
                    if !self.groups.iter().any(|group| group.tags.contains(&tag)) {
                        self.groups.push(Group::without_image(Some(tag), None));
                    }
                }
            }
        }
    }

    /// Returns the indices of the groups that `file` may belong to.
    fn owners(&self, file: Artifact<'a>) -> Vec<usize> {
        let mut owners = Candidates::all(&self.groups);
        let is_beside = |group: &Group<'a>| {
            group
                .images
                .iter()
                .any(|image| image.folder() == file.folder())
        };
        if let Some(tag) = file.tag() {
            let release = release_in_tag(&tag);
            owners.require(|group| {
                group.tags.contains(&tag)
                    || (release.is_some() && group.likely_release() == release.as_deref())
            });
            if !file.is_installed() {
                owners.prefer(|group| group.tags.contains(&tag));
                owners.prefer(is_beside);
            }
            return owners.indices;
        }
        if let Some(release) = &self.running_release {
            owners.require(|group| group.likely_release() == Some(release));
        } else if let FileKind::Module {
            built_for: Some(release),
            ..
        } = file.kind()
        {
            owners.prefer(|group| group.likely_release() == Some(release));
        }
        if file.is_from_running_system() {
            owners.prefer(Group::is_from_running_system);
        }
        owners.prefer(is_beside);
        owners.prefer(Group::is_default);
        owners.prefer(|group| !(group.is_default() && group.is_unreadable()));
        owners.indices
    }

    fn assign(&mut self, file: Artifact<'a>) {
        let owners = self.owners(file);
        // A `config` with no kernel options is some project's, unless it lies beside a `vmlinux`.
        if file.is_config()
            && file.tag().is_none()
            && !RawConfig(&file.file.bytes).is_kernel_config()
        {
            let mut images = owners.iter().flat_map(|&index| &self.groups[index].images);
            if !images.any(|image| image.is_untagged_image() && image.folder() == file.folder()) {
                return;
            }
        }
        // A file that is installed for a release goes with each image of that release.
        if owners.len() == 1 || (file.is_installed() && !owners.is_empty()) {
            for index in owners {
                self.groups[index].files.push(file);
            }
        } else if let Some(reason) = self.orphan_reason(file, &owners) {
            self.orphans.push((file, reason));
        }
    }

    /// Whether `file` is of a kernel that the system once had, or has but is not running.
    fn is_leftover(&self, file: Artifact<'_>) -> bool {
        let has_running_kernel =
            self.running_release.is_some() || self.groups.iter().any(Group::is_from_running_system);
        file.tag().is_some() && (file.is_in_root() || has_running_kernel)
    }

    /// Returns why `file` has not exactly one owner, or `None` if that deserves no error.
    fn orphan_reason(&self, file: Artifact<'a>, owners: &[usize]) -> Option<OrphanReason> {
        let is_minor = matches!(
            file.kind(),
            FileKind::ModuleOrder
                | FileKind::BuiltinModules
                | FileKind::Release
                | FileKind::LoadedModules
        );
        if is_minor || is_optional(file) || file.file.problem().is_some() {
            return None;
        }
        if !owners.is_empty() {
            let candidates = titles(owners.iter().map(|&index| &self.groups[index]));
            return Some(OrphanReason::SeveralOwners { candidates });
        }
        if let Some(release) = file.tag().as_deref().and_then(release_in_tag)
            && let Some(group) = self
                .groups
                .iter()
                .find(|group| group.is_default() && group.may_have_release(&release))
        {
            return Some(OrphanReason::OwnerOfUnknownRelease {
                candidate: group.title(),
            });
        }
        if self.is_leftover(file) || (self.is_fixture && *file.kind() != FileKind::FixtureManifest)
        {
            return None;
        }
        if let Some(reason) = OrphanReason::missing_image(file) {
            return Some(reason);
        }
        if !file.is_config() && !file.is_symbol_list() {
            return None;
        }
        if self.groups.is_empty() {
            return Some(OrphanReason::NoKernel);
        }
        Some(OrphanReason::OtherKernel {
            tag: file
                .tag()
                .or_else(|| self.running_release.clone())
                .unwrap_or_default(),
            present: titles(self.groups.iter()),
        })
    }
}

/// A shrinking set of the groups that a file may belong to.
struct Candidates<'g, 'a> {
    groups: &'g [Group<'a>],
    indices: Vec<usize>,
}

impl<'g, 'a> Candidates<'g, 'a> {
    fn all(groups: &'g [Group<'a>]) -> Self {
        Self {
            groups,
            indices: (0..groups.len()).collect(),
        }
    }

    /// Keeps the groups that pass `test`.
    fn require(&mut self, test: impl Fn(&Group<'a>) -> bool) {
        self.indices.retain(|&index| test(&self.groups[index]));
    }

    /// Keeps the groups that pass `test`, unless none does.
    fn prefer(&mut self, test: impl Fn(&Group<'a>) -> bool) {
        if self.indices.len() > 1 && self.indices.iter().any(|&index| test(&self.groups[index])) {
            self.require(test);
        }
    }
}

fn titles<'g, 'a: 'g>(mut groups: impl Iterator<Item = &'g Group<'a>>) -> String {
    let mut titles: Vec<_> = groups.by_ref().take(MAX_TITLES).map(Group::title).collect();
    titles.sort();
    titles.extend(groups.next().map(|_| "...".to_owned()));
    titles.join(", ")
}

/// Whether `file` is a backup or a fragment of a config, which counts only if an image has its tag.
fn is_optional(file: Artifact<'_>) -> bool {
    let Some(tag) = file.tag() else { return false };
    let is_fragment = file.is_config()
        && !contains_linux_release(&tag)
        && RawConfig(&file.file.bytes).title_version().is_none();
    is_fragment || matches!(tag.rsplit('.').next(), Some("old" | "bak" | "orig"))
}

/// Whether `file` has no tag, and one of `files` has a tag and the same content.
fn is_alias_of_tagged_file<'a>(file: Artifact<'a>, files: &[Artifact<'a>]) -> bool {
    matches!(file.kind(), FileKind::SystemMap | FileKind::Evidence(_))
        && file.tag().is_none()
        && files.iter().any(|other| {
            other.kind() == file.kind() && other.tag().is_some() && other.has_same_bytes(file)
        })
}

fn release_in_tag(tag: &str) -> Option<String> {
    match Version::parse(tag) {
        Some(_) => Some(tag.to_owned()),
        None => Identity::from_name(tag).release,
    }
}
