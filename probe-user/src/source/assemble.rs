//! From the parts of many files to kernels.
//!
//! A package's parts belong together by the release that they are installed for, whichever
//! package and whichever `-k` they came from. All others belong together by their folder.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use anyhow::{Result, anyhow};

use super::{
    Arch, Evidence, Extent, Identity, KernelFiles,
    file::Unpacked,
    fixture, form, modules, names,
    part::Content,
    piece::{Home, Piece},
};

/// The pieces of every source of a run.
pub struct Pieces<'a> {
    by_home: HashMap<Home, Vec<Piece<'a>>>,
}

impl<'a> Pieces<'a> {
    pub fn new(files: impl Iterator<Item = &'a Unpacked>) -> Self {
        let mut by_home = HashMap::<_, Vec<_>>::new();
        for piece in files.flat_map(Piece::all) {
            by_home.entry(piece.home()).or_default().push(piece);
        }
        Self { by_home }
    }

    /// The kernels in `files`, and an error for each thing in them that should have been part of one.
    pub fn kernels(&self, files: &'a [Unpacked]) -> Vec<Result<KernelFiles>> {
        let mut seen_homes = HashSet::new();
        let assemble = |piece: Piece<'a>| {
            let why = match &piece.part.content {
                Content::Vmlinux { .. } if self.is_copy(piece) => return None,
                Content::Vmlinux { release } => {
                    return Some(self.kernel(piece, release.as_deref()));
                }
                Content::Unreadable { why } => why.clone(),
                Content::Other { what } if piece.promises_kernel() => what.clone(),
                _ => piece
                    .why_stranded()
                    .filter(|_| seen_homes.insert(piece.home()) && !self.has_image(piece))?,
            };
            let place = match piece.part.content {
                Content::Unreadable { .. } | Content::Other { .. } => piece.place(),
                _ => piece.file.path.display().to_string(),
            };
            Some(Err(anyhow!("{place}: {why}")))
        };
        files
            .iter()
            .flat_map(Piece::all)
            .filter_map(assemble)
            .collect()
    }

    /// Whether `files` add something to a kernel, or are why one has an error.
    pub fn any_used(&self, files: &'a [Unpacked]) -> bool {
        let mut pieces = files.iter().flat_map(Piece::all);
        pieces.any(|piece| {
            !matches!(piece.part.content, Content::Other { .. }) && self.has_image(piece)
        })
    }

    fn neighbours(&self, piece: Piece<'_>) -> &[Piece<'a>] {
        self.by_home.get(&piece.home()).map_or(&[], Vec::as_slice)
    }

    /// Whether there is an image for `piece` to belong to, if only one with an error of its own.
    fn has_image(&self, piece: Piece<'_>) -> bool {
        self.neighbours(piece)
            .iter()
            .any(|other| match other.part.content {
                Content::Vmlinux { .. } => other.takes_neighbours(),
                Content::Unreadable { .. } | Content::Other { .. } => {
                    other.name().starts_with("vmlinu")
                }
                _ => false,
            })
    }

    fn kernel(&self, image: Piece<'_>, stated_release: Option<&str>) -> Result<KernelFiles> {
        let candidates = image.names();
        let name = candidates.first().cloned().unwrap_or_else(|| image.name());
        let mut kernel = KernelFiles::new(image.source(), name, image.part.own_bytes());

        let installed = image.part.installed.as_ref();
        let mut named = candidates.iter().map(|name| Identity::from_name(name));
        let named = named
            .find(|identity| identity.release.is_some())
            .unwrap_or_default();
        kernel.identity = match installed
            .map(|installed| installed.release.as_str())
            .or(stated_release)
        {
            Some(release) if named.release.as_deref() != Some(release) => {
                Identity::from_release(release)
            }
            _ => named,
        };
        if let Some(distro) = btfhub_distro(&image.file.path) {
            kernel.identity.distro = Some(distro);
        }

        self.add_neighbours(&mut kernel, image)
            .map_err(|error| error.context(image.source()))?;
        Ok(kernel)
    }

    fn add_neighbours(&self, kernel: &mut KernelFiles, image: Piece<'_>) -> Result<()> {
        let neighbours = if image.takes_neighbours() {
            self.neighbours(image)
        } else {
            &[]
        };
        let modules = modules::choose(neighbours.iter().copied());
        modules::add_types(kernel, &modules);

        let (mut manifest, mut left_out, mut is_whole) = (None, None, !modules.is_empty());
        for piece in neighbours {
            let bytes = &piece.part.bytes;
            match &piece.part.content {
                // A `config-RELEASE` in a plain folder may be that of another image there.
                Content::Evidence(evidence)
                    if piece.part.installed.is_some()
                        || names::unpacked(&piece.name()) == evidence.file_name() =>
                {
                    kernel.evidence.insert(*evidence, piece.part.data());
                }
                // Distributions spread the modules over several packages.
                Content::ModuleOrder => {
                    let is_here =
                        |path| modules.contains_key(&*form::module_name(names::base(path)));
                    is_whole &= String::from_utf8_lossy(bytes).lines().all(is_here);
                }
                Content::FixtureManifest => manifest = Some(bytes),
                Content::FixtureLeftOut => left_out = Some(&**bytes),
                Content::Unreadable { .. } => is_whole = false,
                _ => {}
            }
        }
        let was_running = [Evidence::Kallsyms, Evidence::AvailableFilterFunctions]
            .iter()
            .any(|evidence| kernel.evidence.contains_key(evidence));
        if image.part.installed.is_some() && is_whole {
            kernel.extent = Extent::Package;
        } else if was_running {
            kernel.extent = Extent::Running;
        }
        modules::add_recovered(kernel, image.part, &modules);
        manifest.map_or(Ok(()), |manifest| {
            fixture::apply(kernel, manifest, left_out)
        })
    }

    /// Whether an installed kernel has this image already, in `/boot` or beside its modules.
    fn is_copy(&self, image: Piece<'_>) -> bool {
        let is_alike = |other: &&Piece<'_>| {
            matches!(other.part.content, Content::Vmlinux { .. })
                && *other.part.own_bytes() == *image.part.own_bytes()
        };
        image.part.installed.is_some()
            && (self.neighbours(image).iter().find(is_alike)).is_some_and(|first| {
                first.file.path == image.file.path && first.part.member != image.part.member
            })
    }
}

/// BTFHub files its archives as `DISTRO/VERSION/ARCH/RELEASE.btf.tar.xz`.
fn btfhub_distro(file: &Path) -> Option<String> {
    let file = std::path::absolute(file).ok()?;
    let mut upwards = file.iter().rev().map(|name| name.to_str());
    let [name, arch, version, distro] = [(); 4].map(|()| upwards.next().flatten());
    let is_version = version?.starts_with(|first: char| first.is_ascii_digit());
    let is_distro = distro?.starts_with(|first: char| first.is_ascii_lowercase());
    let fits =
        name?.ends_with(".btf.tar.xz") && Arch::parse(arch?).is_some() && is_version && is_distro;
    fits.then_some(distro?.to_owned())
}
