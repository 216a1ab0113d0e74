//! Deciding which kernel each file of one folder, root file system or package belongs to.
//!
//! A file with a tag, such as `config-RELEASE`, goes to the image with that tag or release. One
//! without goes to the image called `vmlinux`, or else to the only image. Where that leaves a
//! choice, the file is an error and goes to none.

use std::collections::BTreeSet;

use super::{Evidence, Identity, Version, config_text, names, part::Content, piece::Piece, role};

/// The files of one kernel.
#[derive(Default)]
pub struct Group<'a> {
    /// Its copies and forms. There is none if it came as a config and symbols.
    pub images: Vec<Piece<'a>>,
    pub files: Vec<Piece<'a>>,
    /// The release that its image, its package or a file beside it states.
    pub release: Option<String>,
    /// The release that only its name suggests.
    named_release: Option<String>,
    tags: BTreeSet<String>,
    /// Whether it has bare BTF that is called `vmlinux`.
    has_bare_vmlinux: bool,
    /// Whether no image's name has a tag.
    is_anonymous: bool,
}

/// The kernels of one place, and why some of its files belong to none.
#[derive(Default)]
pub struct Groups<'a> {
    pub kernels: Vec<Group<'a>>,
    pub strays: Vec<(Piece<'a>, String)>,
    /// What `proc/version` or the like says.
    running_release: Option<String>,
    /// A fixture with no vmlinux gets one error, for its manifest.
    is_fixture: bool,
}

impl<'a> Group<'a> {
    fn of_image(image: Piece<'a>) -> Self {
        let installed = image.part.installed.as_ref().map(|one| one.release.clone());
        let stated = match &image.part.content {
            Content::Vmlinux { release, .. } => release.clone(),
            _ => None,
        };
        Self {
            images: vec![image],
            files: Vec::new(),
            has_bare_vmlinux: image.is_main_image() && image.part.has_btf() && stated.is_none(),
            is_anonymous: image.is_main_image(),
            tags: image.tag().into_iter().chain(installed.clone()).collect(),
            release: installed.or(stated),
            named_release: image.named_identity(false).release,
        }
    }

    fn known_release(&self) -> Option<&str> {
        self.release.as_deref().or(self.named_release.as_deref())
    }

    /// Its release, unless only a folder's name suggests that.
    pub fn sure_release(&self) -> Option<&str> {
        let named = self
            .named_release
            .as_deref()
            .filter(|one| !self.is_main() && names::is_release(one));
        self.release.as_deref().or(named)
    }

    /// The image that its types come from.
    pub fn typed_image(&self) -> Option<Piece<'a>> {
        self.images.iter().copied().find(|one| one.part.has_btf())
    }

    /// Whether its image could not be read, which is reported by itself.
    pub fn is_broken(&self) -> bool {
        let is_read = |one: &Piece<'_>| matches!(one.part.content, Content::Vmlinux { .. });
        !self.images.is_empty() && !self.images.iter().any(is_read)
    }

    /// Whether the folder is its kernel folder. /boot's link `vmlinuz` does not make it that.
    fn is_main(&self) -> bool {
        self.has_bare_vmlinux || self.is_anonymous
    }

    fn is_same_kernel(&self, other: &Self) -> bool {
        let stated = self.release.as_ref().zip(other.release.as_ref());
        if self.is_broken() || other.is_broken() || stated.is_some_and(|(one, two)| one != two) {
            return false;
        }
        let is_named_alike = stated.is_some()
            || !self.tags.is_disjoint(&other.tags)
            || (self.is_main() && other.is_main());
        match (self.typed_image(), other.typed_image()) {
            (Some(one), Some(two)) => {
                (is_named_alike || (self.release.is_some() && other.is_main()))
                    && *one.part.own_bytes() == *two.part.own_bytes()
            }
            // Two builds of one release may differ, and there are no types to tell.
            (None, None) if self.tags.is_disjoint(&other.tags) => {
                *self.images[0].part.bytes == *other.images[0].part.bytes
            }
            _ => {
                is_named_alike
                    || (self.known_release()).is_some_and(|one| other.known_release() == Some(one))
            }
        }
    }

    /// Whether nothing that is known of it speaks against `release`. A folder called `6.1` does not.
    fn may_be(&self, release: &str) -> bool {
        let begins = |named: &str| {
            let rest = release.strip_prefix(named);
            rest.is_some_and(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()))
        };
        self.release.is_none() && self.named_release.as_deref().is_none_or(begins)
    }

    fn title(&self) -> String {
        match (self.images.first(), self.tags.first()) {
            (Some(image), _) => image.name(),
            (None, Some(tag)) => tag.clone(),
            (None, None) => "a kernel without BTF".to_owned(),
        }
    }
}

impl<'a> Groups<'a> {
    /// `pieces` all have the same home.
    pub fn new(pieces: &[Piece<'a>]) -> Self {
        let mut groups = Self::default();
        let images = pieces.iter().copied().filter(|piece| piece.is_image());
        groups.kernels = images.map(Group::of_image).collect();
        let is_file = |piece: &Piece<'_>| !piece.is_image() && piece.describes_kernel();
        let files: Vec<_> = pieces.iter().copied().filter(is_file).collect();
        groups.is_fixture = files
            .iter()
            .any(|one| one.part.content == Content::FixtureManifest);
        groups.read_running_release(&files);
        groups.merge_copies();
        groups.adopt_only_tag(&files);
        groups.add_kernels_without_image(&files);
        for &file in &files {
            // Beside several releases, /boot's `System.map` is a link to one of theirs.
            if groups.kernels.len() < 2
                || !is_second_name(file, &files)
                || groups.owners(file).len() == 1
            {
                groups.assign(file);
            }
        }
        groups
    }

    fn read_running_release(&mut self, files: &[Piece<'a>]) {
        let mut stated = files
            .iter()
            .filter(|one| one.part.content == Content::Release);
        let Some(first) = stated.next() else { return };
        if let Some(&other) = stated.find(|other| *other.part.bytes != *first.part.bytes) {
            let why = format!(
                "it states another release than {}; keep each kernel's files in a folder of its own",
                first.place()
            );
            return self.strays.push((other, why));
        }
        let release = String::from_utf8_lossy(&first.part.bytes).into_owned();
        let is_alone = self.kernels.len() == 1;
        let mut unstated = self.kernels.iter_mut().filter(|kernel| {
            (kernel.release.is_none() && kernel.is_main()) || (is_alone && kernel.may_be(&release))
        });
        if let (Some(kernel), None) = (unstated.next(), unstated.next()) {
            kernel.release = Some(release.clone());
        }
        self.running_release = Some(release);
    }

    fn merge_copies(&mut self) {
        let mut unmerged = std::mem::take(&mut self.kernels);
        // Two releases can have the same BTF, and then a bare copy of it is neither's.
        unmerged.sort_by_key(|kernel| kernel.release.is_none());
        for kernel in unmerged {
            let mut same = (self.kernels.iter_mut()).filter(|known| known.is_same_kernel(&kernel));
            if let (Some(known), None) = (same.next(), same.next()) {
                known.images.extend(kernel.images);
                known.tags.extend(kernel.tags);
                known.has_bare_vmlinux |= kernel.has_bare_vmlinux;
                known.is_anonymous &= kernel.is_anonymous;
            } else {
                self.kernels.push(kernel);
            }
        }
    }

    /// Gives `config-RELEASE` to a lone `vmlinux` of unknown release, if no other tag is about.
    fn adopt_only_tag(&mut self, files: &[Piece<'a>]) {
        let tagged = || files.iter().filter(|one| !is_optional(**one));
        let tags: BTreeSet<_> = tagged().filter_map(|one| one.tag()).collect();
        let ([kernel], Some(tag), 1) = (&mut self.kernels[..], tags.first(), tags.len()) else {
            return;
        };
        let untagged: Vec<_> = files.iter().filter(|one| one.tag().is_none()).collect();
        let has_rival = |one: &Piece<'_>| {
            untagged.iter().any(|other| {
                other.part.content == one.part.content && *other.part.text() != *one.part.text()
            })
        };
        let release = release_in(tag);
        if kernel.is_main()
            && release.as_ref().is_none_or(|one| kernel.may_be(one))
            && !tagged().filter(|one| one.tag().is_some()).any(has_rival)
        {
            kernel.tags.insert(tag.clone());
            kernel.release = kernel.release.take().or(release);
        }
    }

    /// Each config that no image takes begins a kernel, if there are symbols for it.
    fn add_kernels_without_image(&mut self, files: &[Piece<'a>]) {
        let is_config = |one: &&Piece<'_>| one.part.content == Content::Evidence(Evidence::Config);
        let mut configs: Vec<_> = files.iter().filter(is_config).collect();
        configs.sort_by_key(|config| config.tag().is_none());
        for &config in configs {
            let tag = config.tag().or_else(|| self.running_release.clone());
            let is_running = tag.is_some() && tag == self.running_release;
            // A stray config beside other kernels is not reason enough to give it their symbols.
            let is_own = |symbols: &Piece<'_>| match symbols.tag() {
                Some(other) => tag
                    .as_ref()
                    .map_or(self.kernels.is_empty(), |one| *one == other),
                None => is_running || self.kernels.is_empty(),
            };
            let symbols = files.iter().find(|one| one.lists_symbols() && is_own(one));
            let Some(symbols) = symbols else { continue };
            let is_leftover = !is_running && self.is_leftover(config);
            if self.owners(config).is_empty()
                && !is_leftover
                && !is_optional(config)
                && role::is_kernel_config(&config.part.bytes)
            {
                let tag = tag.or_else(|| symbols.tag());
                self.kernels.push(Group {
                    release: tag.as_deref().and_then(release_in),
                    tags: tag.into_iter().collect(),
                    ..Group::default()
                });
                if !is_running && symbols.tag().is_none() {
                    // The other configs have no symbols, and make it unclear whose these are.
                    let others = files.iter().filter(is_config).filter_map(|one| one.tag());
                    for other in others.collect::<BTreeSet<_>>() {
                        if !self.kernels.iter().any(|one| one.tags.contains(&other)) {
                            self.kernels.push(Group {
                                tags: [other].into(),
                                ..Group::default()
                            });
                        }
                    }
                }
            }
        }
    }

    /// The kernels that `file` may belong to.
    fn owners(&self, file: Piece<'a>) -> Vec<usize> {
        let mut owners: Vec<_> = (0..self.kernels.len()).collect();
        let mut keep = |is_needed: bool, test: &dyn Fn(&Group<'a>) -> bool| {
            let passes = |&index: &usize| test(&self.kernels[index]);
            if is_needed || owners.iter().any(passes) {
                owners.retain(passes);
            }
        };
        let is_beside = |kernel: &Group<'a>| {
            (kernel.images.iter()).any(|image| image.folder() == file.folder())
        };
        if let Some(tag) = file.tag() {
            let release = release_in(&tag);
            let has_release = |kernel: &Group<'a>| {
                release.is_some() && kernel.known_release() == release.as_deref()
            };
            keep(true, &|kernel| {
                kernel.tags.contains(&tag) || has_release(kernel)
            });
            if file.part.installed.is_some() {
                return owners;
            }
            keep(false, &|kernel| kernel.tags.contains(&tag));
            keep(false, &is_beside);
        } else {
            if let Some(running) = &self.running_release {
                keep(true, &|kernel| kernel.known_release() == Some(running));
            } else if let Content::Module {
                built_for: Some(release),
                ..
            } = &file.part.content
            {
                keep(false, &|kernel| kernel.known_release() == Some(release));
            }
            if file.is_from_running_system() {
                keep(false, &|kernel| {
                    kernel.images.iter().any(|one| one.is_from_running_system())
                });
            }
            keep(false, &is_beside);
            keep(false, &Group::is_main);
            keep(false, &|kernel| !(kernel.is_main() && kernel.is_broken()));
        }
        owners
    }

    fn assign(&mut self, file: Piece<'a>) {
        let owners = self.owners(file);
        let is_config = file.part.content == Content::Evidence(Evidence::Config);
        // A project's own `config` is a damaged one only in a kernel folder.
        if is_config && file.tag().is_none() && !role::is_kernel_config(&file.part.bytes) {
            let is_kernel_folder = |&index: &usize| {
                (self.kernels[index].images.iter())
                    .any(|image| image.is_main_image() && image.folder() == file.folder())
            };
            if !owners.iter().any(is_kernel_folder) {
                return;
            }
        }
        // What is installed for a release goes with each image of that release.
        if owners.len() == 1 || (file.part.installed.is_some() && !owners.is_empty()) {
            for index in owners {
                self.kernels[index].files.push(file);
            }
        } else if let Some(why) = self.why_stray(file, &owners) {
            self.strays.push((file, why));
        }
    }

    /// Whether `file` is of a kernel that the system once had, or has and was not asked about.
    fn is_leftover(&self, file: Piece<'_>) -> bool {
        let is_running =
            |kernel: &Group<'_>| kernel.images.iter().any(|one| one.is_from_running_system());
        let has_running = self.running_release.is_some() || self.kernels.iter().any(is_running);
        file.tag().is_some() && (file.is_in_root() || has_running)
    }

    fn why_stray(&self, file: Piece<'a>, owners: &[usize]) -> Option<String> {
        let titles = |kernels: &mut dyn Iterator<Item = &Group<'_>>| {
            let mut titles: Vec<_> = kernels.take(5).map(Group::title).collect();
            titles.sort();
            titles.join(", ")
                + if kernels.next().is_some() {
                    ", ..."
                } else {
                    ""
                }
        };
        let is_minor = matches!(
            file.part.content,
            Content::ModuleOrder | Content::Release | Content::LoadedModules
        );
        if is_minor || is_optional(file) || file.part.problem().is_some() {
            return None;
        }
        if !owners.is_empty() {
            return Some(format!(
                "it is not clear which kernel it belongs to ({}); put each kernel's files in a \
                 folder of its own, or end their names in `-RELEASE`",
                titles(&mut owners.iter().map(|&index| &self.kernels[index]))
            ));
        }
        let release = file.tag().as_deref().and_then(release_in);
        let may_own = |kernel: &&Group<'_>| {
            kernel.is_main() && release.as_ref().is_some_and(|one| kernel.may_be(one))
        };
        if let Some(kernel) = self.kernels.iter().find(may_own) {
            return Some(format!(
                "it is not clear whether it belongs to {}, whose release is not known; \
                 copy /proc/version too, or keep only that kernel's files",
                kernel.title()
            ));
        }
        if self.is_leftover(file)
            || (self.is_fixture && file.part.content != Content::FixtureManifest)
        {
            return None;
        }
        file.why_stranded().or_else(|| {
            let is_config = file.part.content == Content::Evidence(Evidence::Config);
            (is_config || file.lists_symbols()).then(|| match self.kernels.is_empty() {
                true => "this describes a kernel but has no types; put it in a folder beside the \
                         kernel's `vmlinux`. A kernel without BTF needs both its config and its symbols"
                    .to_owned(),
                false => format!(
                    "this describes {}, and not a kernel that is beside it ({}); \
                     add that kernel's image or BTF, or remove the file",
                    (file.tag().or_else(|| self.running_release.clone())).unwrap_or_default(),
                    titles(&mut self.kernels.iter())
                ),
            })
        })
    }
}

/// Whether `file` is a backup or a fragment of a config, which counts only if an image has its tag.
fn is_optional(file: Piece<'_>) -> bool {
    let Some(tag) = file.tag() else { return false };
    let is_fragment = file.part.content == Content::Evidence(Evidence::Config)
        && !names::is_release(&tag)
        && config_text::title(&file.part.bytes).is_none();
    is_fragment || ["old", "bak", "orig"].contains(&tag.rsplit('.').next().unwrap_or(&tag))
}

/// Whether `file` has no tag, and a file that has one is the same.
fn is_second_name(file: Piece<'_>, files: &[Piece<'_>]) -> bool {
    let is_same = |other: &Piece<'_>| {
        other.part.content == file.part.content
            && other.tag().is_some()
            && *other.part.text() == *file.part.text()
    };
    matches!(file.part.content, Content::SystemMap | Content::Evidence(_))
        && file.tag().is_none()
        && files.iter().any(is_same)
}

fn release_in(tag: &str) -> Option<String> {
    match Version::parse(tag) {
        Some(_) => Some(tag.to_owned()),
        None => Identity::from_name(tag).release,
    }
}
