//! An extracted file with its path, which says what it is called and what it may belong with.

use std::path::{Path, PathBuf};

use super::{
    Evidence, Identity,
    file::Unpacked,
    installed::{self, Installed, Origin},
    names,
    part::{Content, Part},
    role::Role,
    tree,
};

/// A part, and the file that it is in.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub file: &'a Unpacked,
    pub part: &'a Part,
}

/// Where the files of one or more kernels lie together.
#[derive(Eq, Hash, PartialEq)]
pub enum Home {
    /// The packages of one release.
    Packages(Installed),
    /// A folder, with its `btf/`, `boot/`, `proc/` and the like, or a root file system.
    Folder(PathBuf),
}

impl<'a> Piece<'a> {
    pub fn all(file: &'a Unpacked) -> impl Iterator<Item = Self> {
        file.parts.iter().map(move |part| Self { file, part })
    }

    /// Its path, as if archives were folders.
    pub fn path(self) -> PathBuf {
        match self.part.member.as_str() {
            "" => self.file.path.clone(),
            member => self.file.path.join(member),
        }
    }

    /// The same from the top of the file system, where a module's place may show.
    pub fn full_path(self) -> String {
        match self.part.installed {
            Some(_) => self.part.member.clone(),
            None => std::path::absolute(self.path())
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
        }
    }

    pub fn name(self) -> String {
        match self.part.member.as_str() {
            "" => file_name(&self.file.path),
            member => names::base(member).to_owned(),
        }
    }

    /// Its path, or that of the archive which only wraps it.
    fn outer_path(self) -> PathBuf {
        let mut path = self.path();
        if self.part.is_wrapped {
            path.pop();
        }
        path
    }

    pub fn folder(self) -> PathBuf {
        let path = self.outer_path();
        let event = tree::event(&path).filter(|_| self.part.content == Content::EventFormat);
        let folder = event.map_or(path.parent(), |(tracefs, _)| Some(tracefs));
        folder.map(Path::to_owned).unwrap_or_default()
    }

    pub fn home(self) -> Home {
        match &self.part.installed {
            None => Home::Folder(tree::top(&self.folder()).to_owned()),
            Some(_) if self.is_in_root() => {
                let root = installed::split(&self.part.member).map_or("", |(root, _)| root);
                Home::Folder(self.file.path.join(root))
            }
            Some(installed) => Home::Packages(installed.clone()),
        }
    }

    pub fn is_in_root(self) -> bool {
        (self.part.installed.as_ref()).is_some_and(|one| matches!(one.origin, Origin::Root(_)))
    }

    pub fn is_from_running_system(self) -> bool {
        tree::is_running(&self.folder())
    }

    /// The file, and the member if it is in an archive.
    pub fn place(self) -> String {
        match self.part.member.as_str() {
            "" => self.file.path.display().to_string(),
            member => format!("{}: {member}", self.file.path.display()),
        }
    }

    /// Why it cannot be used, if it was meant as a part of a kernel.
    pub fn problem(self) -> Option<String> {
        match &self.part.content {
            Content::Other { what } if names::promises_kernel(&self.name()) => Some(what.clone()),
            _ => self.part.problem(),
        }
    }

    /// Whether it is a kernel's image or BTF, or is named like one and cannot be read.
    pub fn is_image(self) -> bool {
        matches!(self.part.content, Content::Vmlinux { .. })
            || (self.problem().is_some() && names::is_image(&self.name()))
    }

    /// Whether it is an image with a name such as `vmlinux`, which says nothing of its release.
    pub fn is_main_image(self) -> bool {
        self.part.installed.is_none() && !self.part.is_wrapped && names::is_main_image(&self.name())
    }

    /// Whether it adds to a kernel, or would if it could be read.
    pub fn describes_kernel(self) -> bool {
        match self.part.content {
            Content::Other { .. } => false,
            Content::EventFormat => tree::event(&self.path()).is_some(),
            _ => self.part.problem().is_none() || self.part.installed.is_some(),
        }
    }

    pub fn lists_symbols(self) -> bool {
        matches!(
            self.part.content,
            Content::SystemMap
                | Content::Evidence(Evidence::Kallsyms | Evidence::AvailableFilterFunctions)
        )
    }

    /// The part of its name or place that says which kernel it is of, such as the release.
    pub fn tag(self) -> Option<String> {
        let named = match self.part.content {
            _ if self.is_image() => {
                names::image_tag(&file_name(&self.outer_path())).map(str::to_owned)
            }
            Content::Evidence(_) | Content::SystemMap => Role::of(&self.name())
                .and_then(|role| role.tag)
                .map(str::to_owned),
            _ => None,
        };
        named.or_else(|| Some(self.part.installed.as_ref()?.release.clone()))
    }

    fn is_only_image_of_file(self) -> bool {
        let is_image = |part: &&Part| matches!(part.content, Content::Vmlinux { .. });
        !self.part.member.is_empty() && self.file.parts.iter().filter(is_image).count() <= 1
    }

    /// The folder that stands for its kernel, if its own name does not. With `is_spread`, the
    /// kernel has files outside this one's folder.
    fn kernel_folder(self, is_spread: bool) -> Option<PathBuf> {
        let is_anonymous = match self.is_image() {
            true => names::is_main_image(&self.name()),
            false => self.tag().is_none(),
        };
        let folder = self.path().parent()?.to_owned();
        let top = tree::top(&folder);
        let is_copy = tree::is_running(&folder) && top.file_name().is_some();
        is_anonymous.then(|| match is_spread || is_copy {
            true => top.to_owned(),
            false => folder.clone(),
        })
    }

    /// What the user would give to `-k` for its kernel.
    pub fn source(self, is_spread: bool) -> String {
        let is_given = self.file.is_root && (self.is_image() || self.part.member.is_empty());
        let folder = (self.kernel_folder(is_spread))
            .filter(|folder| !is_given && folder.file_name().is_some());
        let path = match self.is_only_image_of_file() && self.is_image() {
            true => self.file.path.clone(),
            false => folder.unwrap_or_else(|| self.path()),
        };
        path.display().to_string()
    }

    /// The names that may say which kernel this is, the most telling first.
    pub fn names(self, is_spread: bool) -> Vec<String> {
        let stem = |path: &Path| Some(names::stem(&path.file_name()?.to_string_lossy()).to_owned());
        let is_alone = self.is_only_image_of_file() && self.is_image();
        let archive = stem(&self.file.path).filter(|_| is_alone);
        let own = match self.kernel_folder(is_spread) {
            Some(folder) => {
                stem(&folder).or_else(|| stem(&Path::new(".").join(folder).canonicalize().ok()?))
            }
            None if self.is_image() => stem(&self.path()),
            None => self.tag(),
        };
        archive.into_iter().chain(own).collect()
    }

    /// What the first of those names that has a release says.
    pub fn named_identity(self, is_spread: bool) -> Identity {
        let names = self.names(is_spread);
        let mut named = names.iter().map(|name| Identity::from_name(name));
        named.find(|one| one.release.is_some()).unwrap_or_default()
    }

    /// What to say if this needs an image and there is none.
    pub fn why_stranded(self) -> Option<String> {
        let is_module = matches!(self.part.content, Content::Module { .. });
        Some(match (&self.part.content, &self.part.installed) {
            (Content::EmptyPackage { needs }, _) => {
                format!(
                    "this package is empty; the kernel is in {}, so give those",
                    needs.join(", ")
                )
            }
            (_, Some(Installed { release, origin })) => match origin {
                Origin::Deb { version, .. } => format!(
                    "this package has part of Linux {release} but not its image; give \
                     linux-binary-{release} or linux-image-{release}, version {version}, as well"
                ),
                Origin::Rpm => format!(
                    "this package has part of Linux {release} but not its image; give its kernel-core as well"
                ),
                Origin::Root(_) => return None,
            },
            (Content::FixtureManifest, _) => {
                "the fixture has no vmlinux that this kcompat can read; \
                 upgrade kcompat, or import the kernel again"
                    .to_owned()
            }
            _ if is_module => "a module means nothing without its kernel; \
                 lay it over one with --overlay, or put both in one folder, with the kernel as `vmlinux`"
                .to_owned(),
            _ => return None,
        })
    }
}

fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}
