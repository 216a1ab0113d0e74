//! A part in its place: where it lies, what it is called, and what it belongs with.

use std::path::{Path, PathBuf};

use super::{
    file::Unpacked,
    installed::{Installed, Origin},
    names,
    part::{Content, Part},
};

/// A part, and the file that it is in.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub file: &'a Unpacked,
    pub part: &'a Part,
}

/// What the parts of one kernel have in common.
#[derive(Eq, Hash, PartialEq)]
pub enum Home {
    /// With the file or folder that holds the root, unless it is from packages.
    Release(Installed, Option<PathBuf>),
    Folder(PathBuf),
}

impl<'a> Piece<'a> {
    pub fn all(file: &'a Unpacked) -> impl Iterator<Item = Self> {
        file.parts.iter().map(move |part| Self { file, part })
    }

    /// Its path, as if archives were folders.
    fn path(self) -> PathBuf {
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
        self.path()
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    fn folder(self) -> PathBuf {
        self.path().parent().map(Path::to_owned).unwrap_or_default()
    }

    pub fn home(self) -> Home {
        let Some(installed) = self.part.installed.clone() else {
            return Home::Folder(self.folder());
        };
        let is_root = matches!(installed.origin, Origin::Root(_));
        Home::Release(installed, is_root.then(|| self.file.path.clone()))
    }

    /// The file, and the member if it is in an archive.
    pub fn place(self) -> String {
        match self.part.member.as_str() {
            "" => self.file.path.display().to_string(),
            member => format!("{}: {member}", self.file.path.display()),
        }
    }

    pub fn takes_neighbours(self) -> bool {
        self.part.installed.is_some() || names::is_main_image(&self.name())
    }

    pub fn promises_kernel(self) -> bool {
        names::promises_kernel(&self.name())
    }

    fn is_only_image_of_file(self) -> bool {
        let is_image = |part: &&Part| matches!(part.content, Content::Vmlinux { .. });
        self.file.parts.iter().filter(is_image).count() == 1
    }

    pub fn source(self) -> String {
        let folder = self.folder();
        let path = if !self.part.member.is_empty() && self.is_only_image_of_file() {
            self.file.path.clone()
        } else if names::is_main_image(&self.name())
            && !self.file.is_root
            && folder.file_name().is_some()
        {
            folder
        } else {
            self.path()
        };
        path.display().to_string()
    }

    /// The names that may say which kernel this is, the most telling first.
    pub fn names(self) -> Vec<String> {
        let mut paths = Vec::new();
        if !self.part.member.is_empty() && self.is_only_image_of_file() {
            paths.push(self.file.path.clone());
        }
        if names::is_main_image(&self.name()) {
            let folder = Path::new(".").join(self.folder());
            let is_named = self.folder().file_name().is_some();
            paths.push(if is_named {
                folder
            } else {
                folder.canonicalize().unwrap_or(folder)
            });
        } else {
            paths.push(self.path());
        }
        let stem =
            |path: &PathBuf| Some(names::stem(&path.file_name()?.to_string_lossy()).to_owned());
        paths.iter().filter_map(stem).collect()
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
                // A kernel that was removed often leaves files behind.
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
