//! The artifacts of one kernel, and the merging of images that are copies of the same kernel.

use std::collections::{BTreeSet, HashMap};

use crate::{artifact::Artifact, identity::contains_linux_release};

/// The artifacts of one kernel.
#[derive(Default)]
pub struct Group<'a> {
    /// The kernel's images and BTF files. There is none if it came as a config and symbols.
    pub images: Vec<Artifact<'a>>,
    /// Its modules and its evidence.
    pub files: Vec<Artifact<'a>>,
    /// The release that its image, its package or a file beside it states.
    pub release: Option<String>,
    /// A file with one of these tags belongs to this kernel.
    pub tags: BTreeSet<String>,
    /// The release that only its name suggests.
    release_from_name: Option<String>,
    /// Whether it has raw BTF that is called `vmlinux`.
    has_raw_vmlinux: bool,
    /// Whether it has images, none of which has a tag.
    is_untagged: bool,
}

impl<'a> Group<'a> {
    pub fn of_image(image: Artifact<'a>) -> Self {
        let installed = image
            .file
            .installed
            .as_ref()
            .map(|installed| installed.release.clone());
        let stated = image.file.banner_release().cloned();
        let is_untagged = image.is_untagged_image();
        Self {
            images: vec![image],
            files: Vec::new(),
            tags: image.tag().into_iter().chain(installed.clone()).collect(),
            has_raw_vmlinux: is_untagged && image.file.is_vmlinux_with_btf() && stated.is_none(),
            is_untagged,
            release: installed.or(stated),
            release_from_name: image.identity_from_name(false).release,
        }
    }

    pub fn without_image(tag: Option<String>, release: Option<String>) -> Self {
        Self {
            tags: tag.into_iter().collect(),
            release,
            ..Self::default()
        }
    }

    /// Returns the stated release, or else the one in the kernel's name.
    pub fn likely_release(&self) -> Option<&str> {
        self.release
            .as_deref()
            .or(self.release_from_name.as_deref())
    }

    /// Like [`Self::likely_release`], but does not trust a folder's name.
    pub fn certain_release(&self) -> Option<&str> {
        let from_file_name = self
            .release_from_name
            .as_deref()
            .filter(|release| !self.is_default() && contains_linux_release(release));
        self.release.as_deref().or(from_file_name)
    }

    /// Whether no release is stated, and the name allows `release`, as a folder `6.1` allows 6.1.0.
    pub fn may_have_release(&self, release: &str) -> bool {
        let is_prefix = |named: &str| {
            let rest = release.strip_prefix(named);
            rest.is_some_and(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()))
        };
        self.release.is_none() && self.release_from_name.as_deref().is_none_or(is_prefix)
    }

    pub fn image_with_btf(&self) -> Option<Artifact<'a>> {
        self.images
            .iter()
            .copied()
            .find(|image| image.file.is_vmlinux_with_btf())
    }

    /// Whether none of its images could be read. Each of those is reported separately.
    pub fn is_unreadable(&self) -> bool {
        !self.images.is_empty() && !self.images.iter().any(|image| image.file.is_vmlinux())
    }

    /// Whether the folder's untagged files belong to this kernel by default. /boot's link
    /// `vmlinuz` does not make its target the default.
    pub fn is_default(&self) -> bool {
        self.has_raw_vmlinux || self.is_untagged
    }

    pub fn is_from_running_system(&self) -> bool {
        self.images
            .iter()
            .any(|image| image.is_from_running_system())
    }

    /// Returns a name for messages.
    pub fn title(&self) -> String {
        match (self.images.first(), self.tags.first()) {
            (Some(image), _) => image.name(),
            (None, Some(tag)) => tag.clone(),
            (None, None) => "a kernel without BTF".to_owned(),
        }
    }

    /// Whether `other` is a copy of this kernel. That requires a [`MergeKey`] in common.
    fn is_same_kernel(&self, other: &Self) -> bool {
        let stated = self.release.as_ref().zip(other.release.as_ref());
        let differs = stated.is_some_and(|(ours, theirs)| ours != theirs);
        if differs || self.is_unreadable() || other.is_unreadable() {
            return false;
        }
        let shares_tag = !self.tags.is_disjoint(&other.tags);
        let is_named_alike =
            stated.is_some() || shares_tag || (self.is_default() && other.is_default());
        match (self.image_with_btf(), other.image_with_btf()) {
            (Some(ours), Some(theirs)) => {
                (is_named_alike || (self.release.is_some() && other.is_default()))
                    && ours.has_same_bytes(theirs)
            }
            // Two builds of one release may differ, and only the recovered lists can show that.
            (None, None) if !shares_tag => {
                let lists =
                    |image: Artifact<'a>| image.file.recovered.iter().map(|(_, text)| &**text);
                let (ours, theirs) = (self.images[0], other.images[0]);
                ours.has_same_bytes(theirs) && lists(ours).eq(lists(theirs))
            }
            _ => {
                is_named_alike
                    || self
                        .likely_release()
                        .is_some_and(|ours| other.likely_release() == Some(ours))
            }
        }
    }

    fn merge_keys(&self) -> Vec<MergeKey> {
        let tags = self.tags.iter().cloned().map(MergeKey::Tag);
        tags.chain(
            self.likely_release()
                .map(|release| MergeKey::Release(release.to_owned())),
        )
        .chain(self.is_default().then_some(MergeKey::Default))
        .chain(self.image_with_btf().is_none().then_some(MergeKey::NoBtf))
        .collect()
    }

    fn absorb(&mut self, copy: Self) {
        self.images.extend(copy.images);
        self.tags.extend(copy.tags);
        self.has_raw_vmlinux |= copy.has_raw_vmlinux;
        self.is_untagged &= copy.is_untagged;
    }
}

/// Only groups with a key in common are compared, so that a folder of many kernels takes linear time.
#[derive(Eq, Hash, PartialEq)]
enum MergeKey {
    Tag(String),
    Release(String),
    /// The folder's default kernel, and the kernels that it may be a copy of.
    Default,
    NoBtf,
}

/// Merges each group that is a copy of exactly one other into that one.
pub fn merge_copies(mut groups: Vec<Group<'_>>) -> Vec<Group<'_>> {
    // Those with a release go first: two releases can have the same BTF, and a raw copy of that
    // BTF then belongs to neither.
    groups.sort_by_key(|group| group.release.is_none());
    let mut merged = Vec::<Group<'_>>::new();
    let mut by_key = HashMap::<_, BTreeSet<usize>>::new();
    for group in groups {
        let mut keys = group.merge_keys();
        let candidates: BTreeSet<_> = keys
            .iter()
            .filter_map(|key| by_key.get(key))
            .flatten()
            .copied()
            .collect();
        let mut originals = candidates
            .into_iter()
            .filter(|&index| merged[index].is_same_kernel(&group));
        let original = (originals.next(), originals.next());
        keys.extend(group.release.is_some().then_some(MergeKey::Default));
        let index = if let (Some(index), None) = original {
            merged[index].absorb(group);
            index
        } else {
            merged.push(group);
            merged.len() - 1
        };
        for key in keys {
            by_key.entry(key).or_default().insert(index);
        }
    }
    merged
}
