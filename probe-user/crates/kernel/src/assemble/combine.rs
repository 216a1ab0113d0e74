//! Combines the artifacts of one group into [`KernelFiles`].

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context as _, Result, bail, ensure};

use super::{boot, group::Group, modules::Modules, orphan::OrphanReason, unshipped::is_unshipped};
use crate::{
    arch::Arch,
    archive::path::base_name,
    artifact::{Artifact, FileKind, file_name, folders},
    cache::Cache,
    evidence::{Evidence, FileData, RawConfig, system_map, tracefs},
    fixture,
    identity::{Identity, Version},
    image::raw_btf,
    kernel::boot_index::Location,
    kernel::files::{BtfOrigin, Extent, KernelFiles},
};

/// Returns the kernel of `group`, named after `anchor`: one of its images, or else its config.
pub fn kernel<'a>(group: &Group<'a>, anchor: Artifact<'a>, cache: &Cache) -> Result<KernelFiles> {
    // `vmlinuz` is a link to `vmlinuz-RELEASE`, which is the better name.
    let has_better_name = |image: &Artifact<'_>| {
        anchor.is_untagged_image()
            && image.tag().is_some()
            && (image.folder() == anchor.folder() || image.is_in_root())
    };
    let anchor = group
        .images
        .iter()
        .copied()
        .find(has_better_name)
        .unwrap_or(anchor);
    let spans_folders = !anchor.is_installed()
        && group
            .images
            .iter()
            .chain(&group.files)
            .any(|file| file.folder() != anchor.folder());
    let source = anchor.source(spans_folders);
    let name = anchor.kernel_names(spans_folders).into_iter().next();
    let vmlinux = match group.image_with_btf().or(group.images.first().copied()) {
        Some(image) => image.file.bytes.clone(),
        None => raw_btf::empty(false).into(),
    };
    let mut kernel = KernelFiles::new(
        source.clone(),
        name.unwrap_or_else(|| anchor.name()),
        vmlinux,
        cache,
    );

    let named = anchor.identity_from_name(spans_folders);
    kernel.identity = match &group.release {
        Some(release) if named.release.as_ref() != Some(release) => Identity::from_release(release),
        _ => named,
    };
    kernel.btf_origin = BtfOrigin::Missing;
    if let Some(image) = group.image_with_btf() {
        let distro = btfhub_distro(&image.input.path).or_else(|| btfhub_distro(&image.path()));
        let is_raw_btf = image.file.banner_release().is_none() && !image.is_from_running_system();
        let is_external = distro.is_some()
            || is_btfhub_archive(image)
            || group
                .images
                .iter()
                .any(|other| !other.file.is_vmlinux_with_btf());
        kernel.btf_origin = if is_raw_btf && is_external {
            BtfOrigin::External
        } else {
            BtfOrigin::Own
        };
        kernel.identity.distro = distro.or(kernel.identity.distro);
    }
    boot::add_image(&mut kernel.boot, group, anchor);
    add_files(&mut kernel, group).context(source)?;
    Ok(kernel)
}

fn add_files(kernel: &mut KernelFiles, group: &Group<'_>) -> Result<()> {
    let modules = Modules::choose(group.files.iter().copied());
    modules.add_types(kernel);
    modules.add_locations(&mut kernel.boot);
    let mut files = group.files.iter().map(|artifact| artifact.file);
    let builtin = files.find(|file| file.kind == FileKind::BuiltinModules);
    kernel.boot.builtin = builtin.map(|file| file.bytes.clone());
    if let Some(loaded) = best_file(group, &FileKind::LoadedModules)? {
        kernel.add_loaded_modules(&String::from_utf8_lossy(&loaded.file.bytes));
    }
    for evidence in Evidence::ALL {
        if let Some(found) = best_file(group, &FileKind::Evidence(evidence))? {
            let text = FileData::Ready(found.file.bytes.clone());
            kernel.evidence.insert(evidence, text);
        }
    }
    add_event_formats(kernel, group)?;

    let saved_kallsyms = kernel.has(Evidence::Kallsyms);
    let saved_functions = kernel.has(Evidence::AvailableFilterFunctions);
    for (evidence, list) in group.images.iter().flat_map(|image| &image.file.recovered) {
        modules.add_list(kernel, *evidence, list.clone());
    }
    let config = kernel
        .evidence
        .get(&Evidence::Config)
        .map(FileData::load)
        .transpose()?;
    let config = RawConfig(config.as_deref().unwrap_or_default());
    if !kernel.has(Evidence::Kallsyms)
        && let Some(map) = best_file(group, &FileKind::SystemMap)?
    {
        let list = system_map::to_kallsyms(&map.file.bytes, config).with_context(|| map.name())?;
        modules.add_list(kernel, Evidence::Kallsyms, list.into());
    }
    // Symbols from an image or a System.map do not say which modules were loaded.
    if saved_kallsyms || (saved_functions && !kernel.has(Evidence::Kallsyms)) {
        kernel.extent = Extent::Running;
    } else if has_every_module(group, &modules) {
        kernel.extent = Extent::Package;
    }

    check_config_series(group, config)?;
    match kernel.btf_origin {
        BtfOrigin::External if config.is_set("DEBUG_INFO_BTF") => {
            kernel.btf_origin = BtfOrigin::Own
        }
        BtfOrigin::Missing => identify_without_btf(kernel, group, config)?,
        _ => {}
    }
    if let Some(manifest) = best_file(group, &FileKind::FixtureManifest)? {
        ensure!(!group.images.is_empty(), OrphanReason::FixtureWithoutImage);
        let left_out = best_file(group, &FileKind::FixtureLeftOut)?;
        let left_out = left_out.map(|found| &found.file.bytes);
        let locate = |path: &str, id| {
            let (input, member) = manifest.sibling(path);
            Location {
                input,
                member,
                id,
                remote: None,
            }
        };
        fixture::apply_manifest(kernel, &manifest.file.bytes, left_out, locate)?;
    }
    Ok(())
}

/// Returns the group's file of this kind. One from a running system wins, and then one that is
/// not installed. It is an error if two loose files tie and differ.
fn best_file<'a>(group: &Group<'a>, kind: &FileKind) -> Result<Option<Artifact<'a>>> {
    let rank = |file: &Artifact<'_>| (file.is_from_running_system(), !file.is_installed());
    let files = || {
        group
            .files
            .iter()
            .copied()
            .filter(|file| file.kind() == kind)
    };
    let Some(best) = files().max_by_key(rank) else {
        return Ok(None);
    };
    let conflicts = |other: &Artifact<'a>| {
        other.id() != best.id() && rank(other) == rank(&best) && !other.has_same_bytes(best)
    };
    if !best.is_installed()
        && let Some(other) = files().find(conflicts)
    {
        bail!(
            "{} and {} differ, and either may be this kernel's; remove one",
            other.location(),
            best.location()
        );
    }
    Ok(Some(best))
}

/// Adds the copies of tracefs's `format` files, unless the kernel has an `event_formats` file.
fn add_event_formats(kernel: &mut KernelFiles, group: &Group<'_>) -> Result<()> {
    let mut lines = BTreeSet::new();
    for format in group
        .files
        .iter()
        .filter(|file| *file.kind() == FileKind::EventFormat)
    {
        if let Some((_, system)) = folders::split_event_path(&format.path()) {
            let line = tracefs::format_to_line(system, &format.file.bytes);
            lines.insert(line.with_context(|| format.location())?);
        }
    }
    if !lines.is_empty() {
        let text = || FileData::from(String::from_iter(lines));
        kernel
            .evidence
            .entry(Evidence::EventFormats)
            .or_insert_with(text);
    }
    Ok(())
}

/// Distributions spread the modules over several packages, and `modules.order` lists them all.
fn has_every_module(group: &Group<'_>, modules: &Modules<'_>) -> bool {
    // Debian and Ubuntu ship every module, and keep the image in /boot.
    let is_red_hat_layout = (group.images.iter())
        .any(|image| image.file.member.contains("lib/modules/") && image.name() == "vmlinuz");
    let is_accounted_for = |path: &str| {
        modules.contains(&file_name::module_name(base_name(path)))
            || (is_red_hat_layout && is_unshipped(path))
    };
    let is_complete = |found: &Artifact<'_>| match found.kind() {
        FileKind::ModuleOrder => String::from_utf8_lossy(&found.file.bytes)
            .lines()
            .all(is_accounted_for),
        _ => found.file.problem().is_none(),
    };
    group.images.iter().any(|image| image.is_installed())
        && modules.iter().any(|(_, module)| module.is_installed())
        && group.files.iter().all(is_complete)
}

/// Refuses another kernel's config, as far as the version in its title shows that.
fn check_config_series(group: &Group<'_>, config: RawConfig<'_>) -> Result<()> {
    let series = |release: &str| Some(Version::parse(release)?.series());
    if let (Some(release), Some(title)) = (group.certain_release(), config.title_version()) {
        ensure!(
            series(release).is_none_or(|own| Some(own) == series(title)),
            "the config is that of Linux {title}, and the kernel is {release}; \
             give the kernel's own config, or remove this one"
        );
    }
    Ok(())
}

/// Takes the release, the architecture and the byte order of a kernel without BTF from its other files.
fn identify_without_btf(
    kernel: &mut KernelFiles,
    group: &Group<'_>,
    config: RawConfig<'_>,
) -> Result<()> {
    if !kernel.has(Evidence::Kallsyms) && !kernel.has(Evidence::AvailableFilterFunctions) {
        match &group.release {
            Some(release) if !group.images.is_empty() => bail!(
                "Linux {release} was built without BTF, and its symbols cannot be recovered; \
                 make its BTF from the vmlinux in the kernel's debug package, with \
                 `pahole --btf_encode_detached vmlinux.btf vmlinux`"
            ),
            _ => bail!("this config has neither a vmlinux nor symbols that are clearly its own"),
        }
    }
    let identity = &mut kernel.identity;
    if identity.release.is_none()
        && let Some(release) = config.release()
    {
        *identity = Identity::from_release(release);
    }
    let image_arch = group.images.iter().find_map(|image| match image.kind() {
        FileKind::Vmlinux { arch, .. } => *arch,
        _ => None,
    });
    identity.arch = config
        .arch()
        .or(image_arch)
        .or(identity.arch)
        .or_else(|| Identity::from_name(identity.release.as_deref()?).arch);
    if group.images.is_empty() {
        let is_big_endian = identity.arch == Some(Arch::S390x) || config.is_big_endian();
        kernel.vmlinux = raw_btf::empty(is_big_endian).into();
    }
    Ok(())
}

/// Returns `DISTRO`, if `file` is `DISTRO/VERSION/ARCH/RELEASE.btf.tar.xz` as in BTFHub.
fn btfhub_distro(file: &Path) -> Option<String> {
    let file = std::path::absolute(file).ok()?;
    // The archive may be a member of another, and then the path ends with its own member.
    let archive = file
        .ancestors()
        .take(2)
        .find(|path| path.to_string_lossy().ends_with(".btf.tar.xz"));
    let is_unpacked = file.extension().is_some_and(|suffix| suffix == "btf");
    let file = archive.or(is_unpacked.then_some(&file))?;
    let mut upwards = file.iter().rev().map(|name| name.to_str());
    let [name, arch, version, distro] = [(); 4].map(|()| upwards.next().flatten());
    let is_btfhub = Version::parse(name?).is_some()
        && Arch::parse(arch?).is_some()
        && version?.starts_with(|first: char| first.is_ascii_digit())
        && distro?.starts_with(|first: char| first.is_ascii_lowercase());
    distro.filter(|_| is_btfhub).map(str::to_owned)
}

/// Whether `image` is the `RELEASE.btf` of a `RELEASE.btf.tar.xz`.
fn is_btfhub_archive(image: Artifact<'_>) -> bool {
    let name = image.name();
    name.ends_with(".btf")
        && Version::parse(&name).is_some()
        && image
            .path()
            .parent()
            .is_some_and(|parent| parent.ends_with(format!("{name}.tar.xz")))
}
