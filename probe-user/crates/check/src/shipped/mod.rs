//! Finds the eBPF objects in what a project ships: binaries, archives, packages, images and folders.
//!
//! `content` reads an input into a tree, with `embedded` for the objects inside a binary and
//! `linked` for that binary's loader. `image` stacks a container image's layers, and `names` names
//! the objects that have no file of their own.

mod content;
mod embedded;
mod image;
mod linked;
mod names;

use std::{io, path::Path};

use anyhow::{Context as _, Error, Result, anyhow};
use kcompat_btf::blob::Blob;
use kcompat_kernel::archive;

use self::content::{Content, Members};
use crate::{
    Loader,
    program::{EmptyObject, Object},
};

/// The name of the input `-`.
const STANDARD_INPUT: &str = "(stdin)";

/// What one input holds.
#[derive(Default)]
pub struct Shipment {
    pub objects: Vec<Object>,
    pub errors: Vec<Error>,
    /// Files that an intact archive holds in a form that cannot be read, as test data may be.
    pub warnings: Vec<String>,
}

/// Where something lies within an input.
struct Place {
    /// The input's path as it was given, continued as if archives and binaries were folders.
    name: String,
    /// See [`Object::stable_name`].
    stable_name: String,
    is_in_archive: bool,
}

impl Place {
    fn join(&self, member: &str) -> Self {
        Self {
            name: format!("{}/{member}", self.name.trim_end_matches('/')),
            stable_name: format!("{}/{member}", self.stable_name.trim_end_matches('/')),
            is_in_archive: self.is_in_archive,
        }
    }

    /// An archive's name tends to have a version, and its members' paths say enough.
    fn inside_archive(&self) -> Self {
        Self {
            name: self.name.clone(),
            stable_name: String::new(),
            is_in_archive: true,
        }
    }
}

impl Shipment {
    /// Finds the objects in the file or folder at `path`, or for `-` on standard input. Finding none
    /// is an error.
    pub fn open(path: &Path) -> Self {
        let (name, content) = if path == "-" {
            let bytes = archive::read_whole(&mut io::stdin().lock());
            let content = bytes.and_then(|bytes| Content::of_input(bytes.into()));
            (STANDARD_INPUT.to_owned(), content)
        } else if path.is_dir() {
            (path.display().to_string(), Content::of_folder(path))
        } else {
            let bytes = Blob::open(path).map_err(Error::from);
            (
                path.display().to_string(),
                bytes.and_then(Content::of_input),
            )
        };
        Self::new(name, content)
    }

    /// Like [`Self::open`], for a file that is in memory.
    pub fn of_bytes(name: String, bytes: Blob) -> Self {
        Self::new(name, Content::of_input(bytes))
    }

    fn new(name: String, content: Result<Content>) -> Self {
        let place = Place {
            stable_name: name.clone(),
            name,
            is_in_archive: false,
        };
        let mut shipment = Self::default();
        match content {
            // Here, unlike among other files, an object without programs is a mistake.
            Ok(Content::Object(bytes)) => match Object::parse(place.name.clone(), bytes) {
                Ok(object) => shipment.objects.push(object),
                Err(error) => shipment.fail(&place, error),
            },
            Ok(content) => shipment.add(&place, &content),
            Err(error) => shipment.fail(&place, error),
        }
        if shipment.objects.is_empty() && shipment.errors.is_empty() {
            let error = anyhow!("it holds no eBPF object; if it is a kernel, put -k before it");
            shipment.fail(&place, error);
        }
        shipment
    }

    fn fail(&mut self, place: &Place, error: Error) {
        self.errors.push(error.context(place.name.clone()));
    }

    fn add(&mut self, place: &Place, content: &Content) {
        match content {
            Content::Object(bytes) => {
                let object = self.parse(place, bytes);
                self.objects.extend(object);
            }
            Content::Binary { objects, loaders } => self.add_embedded(place, objects, loaders),
            Content::Archive(members) => self.add_members(&place.inside_archive(), members),
            Content::Folder(members) => self.add_members(place, members),
            Content::Unreadable(reason) if place.is_in_archive => {
                (self.warnings).push(format!("{} was not searched: {reason}", place.name));
            }
            Content::Unreadable(reason) => self.fail(place, anyhow!("{reason}")),
            Content::Json(_) | Content::Other => {}
        }
    }

    fn add_members(&mut self, place: &Place, members: &Members) {
        match image::file_systems(members) {
            Ok(None) => {
                for (path, content) in members {
                    self.add(&place.join(path), content);
                }
            }
            Ok(Some(systems)) => self.add_image(place, &systems),
            Err(error) => self.fail(place, error),
        }
    }

    fn add_image(&mut self, place: &Place, systems: &[image::FileSystem<'_>]) {
        for system in systems {
            let mut root = place.inside_archive();
            if systems.len() > 1 {
                root.name = root.join(&system.title).name;
            }
            let known = self.objects.len();
            for (path, content) in &system.files {
                self.add(&root.join(path), content);
            }
            if let Some(loader) = system.loader {
                (self.objects[known..].iter_mut()).for_each(|object| object.set_loader(loader));
            }
        }
    }

    fn add_embedded(&mut self, binary: &Place, objects: &[Blob], loaders: &[Loader]) {
        let parse = |(index, bytes)| self.parse(&binary.join(&format!("#{index}")), bytes);
        let objects: Vec<_> = (1..).zip(objects).filter_map(parse).collect();
        let names = names::of_embedded(&objects);
        let stable_binary = names::without_library_version(&binary.stable_name);
        for (mut object, name) in objects.into_iter().zip(names) {
            object.name = binary.join(&name).name;
            object.stable_name = format!("{stable_binary}/{name}");
            if let Some(loader) = linked::choose(loaders, object.is_built_by_rustc) {
                object.set_loader(loader);
            }
            self.objects.push(object);
        }
    }

    fn parse(&mut self, place: &Place, bytes: &Blob) -> Option<Object> {
        match Object::parse(place.name.clone(), bytes.clone()).context(place.name.clone()) {
            Ok(mut object) => {
                object.stable_name.clone_from(&place.stable_name);
                Some(object)
            }
            // Such as a file of types alone, or a part that is linked into another object.
            Err(error) if error.is::<EmptyObject>() => None,
            Err(error) => {
                self.errors.push(error);
                None
            }
        }
    }
}
