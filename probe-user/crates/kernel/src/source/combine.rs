//! Making one kernel of the files that belong to it.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::{Context as _, Result, bail, ensure};
use kcompat_btf::blob::Blob;

use super::{
    Arch, BtfOrigin, Evidence, Extent, FileData, Identity, KernelFiles, Version, config_text,
    fixture, form,
    group::Group,
    modules, names,
    part::{Content, Part},
    piece::Piece,
    recover, system_map, tree,
};

/// The kernel of `group`, named after `anchor`: one of its images, or else its config.
pub fn kernel(group: &Group<'_>, anchor: Piece<'_>) -> Result<KernelFiles> {
    // `vmlinuz` is a link to `vmlinuz-RELEASE`, which says more.
    let is_better = |image: &&Piece<'_>| {
        anchor.is_main_image()
            && image.tag().is_some()
            && (image.folder() == anchor.folder() || image.is_in_root())
    };
    let anchor = group
        .images
        .iter()
        .find(is_better)
        .map_or(anchor, |one| *one);
    let mut pieces = group.images.iter().chain(&group.files);
    let is_spread =
        anchor.part.installed.is_none() && pieces.any(|one| one.folder() != anchor.folder());
    let source = anchor.source(is_spread);
    let name = anchor.names(is_spread).into_iter().next();
    let image = group.typed_image().or(group.images.first().copied());
    let vmlinux = image.map_or_else(|| form::empty_btf(false).into(), |one| one.part.own_bytes());
    let mut kernel = KernelFiles::new(source, name.unwrap_or_else(|| anchor.name()), vmlinux);

    let named = anchor.named_identity(is_spread);
    kernel.identity = match &group.release {
        Some(release) if named.release.as_ref() != Some(release) => Identity::from_release(release),
        _ => named,
    };
    kernel.btf_origin = BtfOrigin::Missing;
    if let Some(typed) = group.typed_image() {
        let distro = btfhub_distro(&typed.file.path).or_else(|| btfhub_distro(&typed.path()));
        let has_image_without = group.images.iter().any(|one| !one.part.has_btf());
        let is_external = distro.is_some() || is_btfhub_archive(typed) || has_image_without;
        let is_bare = matches!(typed.part.content, Content::Vmlinux { release: None, .. });
        kernel.btf_origin = match is_external && is_bare && !typed.is_from_running_system() {
            true => BtfOrigin::External,
            false => BtfOrigin::Own,
        };
        kernel.identity.distro = distro.or(kernel.identity.distro);
    }
    let source = kernel.source.clone();
    add_files(&mut kernel, group).context(source)?;
    Ok(kernel)
}

fn add_files(kernel: &mut KernelFiles, group: &Group<'_>) -> Result<()> {
    let modules = modules::choose(group.files.iter().copied());
    modules::add_types(kernel, &modules);
    for evidence in Evidence::ALL {
        let file = only(group, &Content::Evidence(evidence))?;
        (kernel.evidence).extend(file.map(|file| (evidence, file.part.data())));
    }
    add_event_formats(kernel, group)?;
    if let Some(loaded) = only(group, &Content::LoadedModules)? {
        modules::add_loaded(kernel, &String::from_utf8_lossy(&loaded.part.bytes));
    }
    let [has_kallsyms, has_functions] = [Evidence::Kallsyms, Evidence::AvailableFilterFunctions]
        .map(|evidence| kernel.evidence.contains_key(&evidence));
    for image in &group.images {
        modules::add_recovered(kernel, image.part, &modules);
    }
    let config = kernel.evidence.get(&Evidence::Config).map(FileData::load);
    let config = config.transpose()?;
    if !kernel.evidence.contains_key(&Evidence::Kallsyms)
        && let Some(map) = only(group, &Content::SystemMap)?
    {
        let own = system_map::to_kallsyms(&map.part.bytes, config.as_deref());
        let own = Blob::from(own.with_context(|| map.name())?);
        modules::add_list(kernel, Evidence::Kallsyms, own, &modules);
    }

    // Symbols from an image or a System.map do not say which modules were loaded.
    if has_kallsyms || (has_functions && !kernel.evidence.contains_key(&Evidence::Kallsyms)) {
        kernel.extent = Extent::Running;
    } else if has_every_module(group, &modules) {
        kernel.extent = Extent::Package;
    }
    if let Some(config) = &config {
        require_same_series(group, config)?;
        if kernel.btf_origin == BtfOrigin::External && config_text::is_set(config, "DEBUG_INFO_BTF")
        {
            kernel.btf_origin = BtfOrigin::Own;
        }
    }
    if kernel.btf_origin == BtfOrigin::Missing {
        identify_without_btf(kernel, group, config.as_deref().unwrap_or_default())?;
    }
    match only(group, &Content::FixtureManifest)? {
        Some(manifest) => {
            ensure!(
                !group.images.is_empty(),
                manifest.why_stranded().unwrap_or_default()
            );
            let left_out = only(group, &Content::FixtureLeftOut)?;
            let left_out = left_out.map(|piece| &*piece.part.bytes);
            fixture::apply(kernel, &manifest.part.bytes, left_out)
        }
        None => Ok(()),
    }
}

/// The kernel's file of this kind. A running system's wins, and then one that is not installed.
fn only<'a>(group: &Group<'a>, content: &Content) -> Result<Option<Piece<'a>>> {
    let rank = |one: &Piece<'_>| (one.is_from_running_system(), one.part.installed.is_none());
    let all = || (group.files.iter().copied()).filter(|one| one.part.content == *content);
    let Some(best) = all().max_by_key(rank) else {
        return Ok(None);
    };
    let differs = |other: &Piece<'_>| {
        rank(other) == rank(&best)
            && best.part.installed.is_none()
            && !std::ptr::eq(other.part, best.part)
            && *other.part.text() != *best.part.text()
    };
    if let Some(other) = all().find(differs) {
        bail!(
            "{} and {} differ, and either may be this kernel's; remove one",
            other.place(),
            best.place()
        );
    }
    Ok(Some(best))
}

/// Adds the copies of tracefs's `format` files, unless the kernel has them as one file.
fn add_event_formats(kernel: &mut KernelFiles, group: &Group<'_>) -> Result<()> {
    let mut lines = BTreeSet::new();
    for piece in &group.files {
        if piece.part.content == Content::EventFormat
            && let Some((_, system)) = tree::event(&piece.path())
        {
            let line = recover::formats::line(system, &piece.part.bytes);
            lines.insert(line.with_context(|| piece.place())?);
        }
    }
    if !lines.is_empty() {
        let joined = || FileData::Ready(String::from_iter(lines).into_bytes().into());
        let formats = kernel.evidence.entry(Evidence::EventFormats);
        formats.or_insert_with(joined);
    }
    Ok(())
}

/// Distributions spread the modules over several packages, and `modules.order` lists them all.
fn has_every_module(group: &Group<'_>, modules: &BTreeMap<&str, &Part>) -> bool {
    let is_here = |path: &str| modules.contains_key(&*form::module_name(names::base(path)));
    let is_complete = |piece: &Piece<'_>| match piece.part.content {
        Content::ModuleOrder => (String::from_utf8_lossy(&piece.part.bytes).lines()).all(is_here),
        _ => piece.part.problem().is_none(),
    };
    group.images.iter().any(|one| one.part.installed.is_some())
        && modules.values().any(|part| part.installed.is_some())
        && group.files.iter().all(is_complete)
}

/// Catches another kernel's config, as far as its title shows that.
fn require_same_series(group: &Group<'_>, config: &[u8]) -> Result<()> {
    let series = |release: &str| Some(Version::parse(release)?.series());
    if let (Some(release), Some(title)) = (group.sure_release(), config_text::title(config)) {
        ensure!(
            series(release).is_none_or(|own| Some(own) == series(title)),
            "the config is that of Linux {title}, and the kernel is {release}; \
             give the kernel's own config, or remove this one"
        );
    }
    Ok(())
}

/// Finds elsewhere what the types would have told.
fn identify_without_btf(kernel: &mut KernelFiles, group: &Group<'_>, config: &[u8]) -> Result<()> {
    let lists = [Evidence::Kallsyms, Evidence::AvailableFilterFunctions];
    if !lists.iter().any(|one| kernel.evidence.contains_key(one)) {
        match &group.release {
            Some(release) if !group.images.is_empty() => bail!(
                "Linux {release} was built without BTF, and its symbols cannot be recovered; \
                 make its BTF from the vmlinux in the kernel's debug package, with \
                 `pahole --btf_encode_detached vmlinux.btf vmlinux`"
            ),
            _ => bail!("this config has neither a vmlinux nor symbols that are clearly its own"),
        }
    }
    if kernel.identity.release.is_none()
        && let Some(release) = config_text::release(config)
    {
        kernel.identity = Identity::from_release(release);
    }
    let of_image = group.images.iter().find_map(|one| match one.part.content {
        Content::Vmlinux { arch, .. } => arch,
        _ => None,
    });
    let of_release = || Identity::from_name(kernel.identity.release.as_deref()?).arch;
    kernel.identity.arch = (config_text::arch(config).or(of_image))
        .or(kernel.identity.arch)
        .or_else(of_release);
    if group.images.is_empty() {
        let is_s390 = kernel.identity.arch == Some(Arch::S390x);
        kernel.vmlinux = form::empty_btf(is_s390 || config_text::is_big_endian(config)).into();
    }
    Ok(())
}

/// BTFHub files its archives as `DISTRO/VERSION/ARCH/RELEASE.btf.tar.xz`.
fn btfhub_distro(file: &Path) -> Option<String> {
    let file = std::path::absolute(file).ok()?;
    // The archive may be a member of another, and then its own member follows.
    let is_archive = |path: &&Path| path.to_string_lossy().ends_with(".btf.tar.xz");
    let is_unpacked = file.extension().is_some_and(|ending| ending == "btf");
    let file = (file.ancestors().take(2).find(is_archive)).or(is_unpacked.then_some(&file))?;
    let mut upwards = file.iter().rev().map(|name| name.to_str());
    let [name, arch, version, distro] = [(); 4].map(|()| upwards.next().flatten());
    let is_version = version?.starts_with(|first: char| first.is_ascii_digit());
    let is_distro = distro?.starts_with(|first: char| first.is_ascii_lowercase());
    let fits = Version::parse(name?).is_some() && Arch::parse(arch?).is_some();
    (fits && is_version && is_distro).then_some(distro?.to_owned())
}

/// Whether `image` is the `RELEASE.btf` of a `RELEASE.btf.tar.xz`.
fn is_btfhub_archive(image: Piece<'_>) -> bool {
    let name = image.name();
    name.ends_with(".btf")
        && Version::parse(&name).is_some()
        && (image.path().parent()).is_some_and(|parent| parent.ends_with(format!("{name}.tar.xz")))
}
