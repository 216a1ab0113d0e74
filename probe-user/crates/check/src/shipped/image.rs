//! Stacks the layers of a container image, from `docker save` or in the OCI image layout.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context as _, Result, bail};
use serde::{Deserialize, de::DeserializeOwned};

use super::content::{Content, Members};
use crate::Loader;

const OCI_MARKER: &str = "oci-layout";
const OCI_INDEX: &str = "index.json";
const DOCKER_MANIFEST: &str = "manifest.json";
/// The media type of the layer that is an Inspektor Gadget's object, which cilium/ebpf loads.
const GADGET_PROGRAM: &str = "application/vnd.gadget.ebpf.program.v1+binary";
const TITLE: &str = "org.opencontainers.image.title";
const WHITEOUT: &str = ".wh.";
const OPAQUE_WHITEOUT: &str = ".wh..wh..opq";

/// An archive's members, for the look-ups that each manifest and layer needs.
type ByPath<'a> = HashMap<&'a str, &'a Content>;

/// The files of one image, as a container sees them.
pub struct FileSystem<'a> {
    /// Tells it from the others in one archive, by its platform if it has one.
    pub title: String,
    pub files: BTreeMap<String, &'a Content>,
    /// Set if the kind of image decides it.
    pub loader: Option<Loader>,
}

/// An OCI index or manifest.
#[derive(Deserialize)]
struct Manifest {
    manifests: Option<Vec<Descriptor>>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    #[serde(default)]
    media_type: String,
    digest: String,
    platform: Option<Platform>,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Platform {
    architecture: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerImage {
    layers: Vec<String>,
}

impl Descriptor {
    fn path(&self) -> String {
        format!("blobs/{}", self.digest.replacen(':', "/", 1))
    }
}

pub fn is_image(members: &Members) -> bool {
    find(members, OCI_MARKER).is_some() || docker_images(members).is_some()
}

/// Returns the file system of each image in `members`, or `None` if they are no image.
pub fn file_systems(members: &Members) -> Result<Option<Vec<FileSystem<'_>>>> {
    let mut systems: Vec<FileSystem<'_>> = if find(members, OCI_MARKER).is_some() {
        oci_systems(&by_path(members))?
    } else if let Some(images) = docker_images(members) {
        let members = by_path(members);
        let stack = |image: DockerImage| {
            let mut system = FileSystem::new(String::new());
            let mut layers = image.layers.iter();
            layers.try_for_each(|path| system.stack(path, layer(&members, path)?))?;
            Ok(system)
        };
        images.into_iter().map(stack).collect::<Result<_>>()?
    } else {
        return Ok(None);
    };
    // Attestations are listed as images too.
    systems.retain(|system| !system.files.is_empty());
    let mut uses = HashMap::<String, usize>::new();
    for system in &systems {
        *uses.entry(system.title.clone()).or_default() += 1;
    }
    for (number, system) in (1..).zip(&mut systems) {
        if system.title.is_empty() || uses[&system.title] > 1 {
            system.title += &format!("#{number}");
        }
    }
    Ok(Some(systems))
}

fn docker_images(members: &Members) -> Option<Vec<DockerImage>> {
    let images: Vec<_> = json(find(members, DOCKER_MANIFEST), DOCKER_MANIFEST).ok()?;
    (!images.is_empty()).then_some(images)
}

fn oci_systems<'a>(members: &ByPath<'a>) -> Result<Vec<FileSystem<'a>>> {
    let (mut systems, mut pending) = (Vec::new(), vec![(OCI_INDEX.to_owned(), String::new())]);
    // An index may list other indexes, and the same manifests as they do.
    let mut seen = BTreeSet::new();
    while let Some((path, title)) = pending.pop() {
        if !seen.insert(path.clone()) {
            continue;
        }
        let manifest: Manifest = json(members.get(path.as_str()).copied(), &path)?;
        for listed in manifest.manifests.into_iter().flatten().rev() {
            // `docker save` keeps the whole index, with the blobs of the platforms that were pulled.
            if listed.platform.is_none() || members.contains_key(listed.path().as_str()) {
                let path = listed.path();
                pending.push((
                    path,
                    listed
                        .platform
                        .map(|it| it.architecture)
                        .unwrap_or_default(),
                ));
            }
        }
        let mut system = FileSystem::new(title);
        for descriptor in manifest.layers.iter().flatten() {
            system.add(descriptor, layer(members, &descriptor.path())?)?;
        }
        systems.push(system);
    }
    Ok(systems)
}

fn find<'a>(members: &'a Members, path: &str) -> Option<&'a Content> {
    let (_, content) = members.iter().find(|(known, _)| known == path)?;
    Some(content)
}

/// Of members with one path, the first counts, as in [`find`].
fn by_path(members: &Members) -> ByPath<'_> {
    let last_first = members.iter().rev();
    last_first
        .map(|(path, content)| (path.as_str(), content))
        .collect()
}

fn layer<'a>(members: &ByPath<'a>, path: &str) -> Result<&'a Content> {
    members
        .get(path)
        .copied()
        .with_context(|| format!("the image lacks its layer {path}; save it again"))
}

fn json<T: DeserializeOwned>(content: Option<&Content>, path: &str) -> Result<T> {
    let Some(Content::Json(text)) = content else {
        bail!("the image lacks its manifest {path}; save it again");
    };
    serde_json::from_slice(text).with_context(|| format!("the image's {path} is damaged"))
}

impl<'a> FileSystem<'a> {
    fn new(title: String) -> Self {
        Self {
            title,
            files: BTreeMap::new(),
            loader: None,
        }
    }

    /// An artifact's layer is one file, where a container's is an archive.
    fn add(&mut self, descriptor: &Descriptor, layer: &'a Content) -> Result<()> {
        if descriptor.media_type == GADGET_PROGRAM {
            self.loader = Some(Loader::Cilium);
        }
        if let Content::Object(_) | Content::Binary { .. } = layer {
            let title = descriptor.annotations.get(TITLE);
            let mut name = title.map_or("program.o", String::as_str).to_owned();
            while self.files.contains_key(&name) {
                name.push('+');
            }
            self.files.insert(name, layer);
            return Ok(());
        }
        self.stack(&descriptor.path(), layer)
    }

    fn stack(&mut self, name: &str, layer: &'a Content) -> Result<()> {
        let members = match layer {
            Content::Archive(members) => members,
            Content::Unreadable(reason) => bail!("the layer {name}: {reason}"),
            _ => return Ok(()),
        };
        // A whiteout hides only what the lower layers have.
        let mut added = Vec::new();
        for (path, content) in members {
            let (folder, file) = path.split_at(path.rfind('/').map_or(0, |at| at + 1));
            if file == OPAQUE_WHITEOUT {
                self.remove_below(folder);
            } else if let Some(hidden) = file.strip_prefix(WHITEOUT) {
                self.files.remove(&format!("{folder}{hidden}"));
                self.remove_below(&format!("{folder}{hidden}/"));
            } else {
                self.remove_below(&format!("{path}/"));
                added.push((path.clone(), content));
            }
        }
        self.files.extend(added);
        Ok(())
    }

    /// `folder` is empty or ends with a slash.
    fn remove_below(&mut self, folder: &str) {
        let paths = self.files.range(folder.to_owned()..).map(|(path, _)| path);
        let below: Vec<_> = paths
            .take_while(|it| it.starts_with(folder))
            .cloned()
            .collect();
        for path in below {
            self.files.remove(&path);
        }
    }
}
