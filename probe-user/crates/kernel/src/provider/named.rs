//! Provides the kernels that a [`Catalog`] finds for the distributions' names.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
    sync::Arc,
};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use rayon::prelude::*;

use crate::{
    arch::Arch,
    artifact::{FileKind, Input},
    assemble::Assembly,
    cache::Cache,
    extract,
    kernel::{
        boot_index::BootIndex,
        files::{BtfOrigin, KernelFiles},
    },
    remote::{Catalog, Provenance, RemoteFile, RemoteKernel, side_by_side},
};

/// Returns the kernels of each of `names`.
pub fn read(
    names: &[&str],
    catalog: Option<&dyn Catalog>,
    cache: &Cache,
) -> Vec<Vec<Result<KernelFiles>>> {
    let Some(catalog) = catalog.filter(|_| !names.is_empty()) else {
        let refuse = |name| {
            vec![Err(anyhow!(
                "{name}: no such file, and the library downloads nothing; \
                 make a fixture of the name with `kcompat import`"
            ))]
        };
        return names.iter().map(refuse).collect();
    };
    let attempt = || {
        let resolved: Vec<_> = names.par_iter().map(|name| catalog.resolve(name)).collect();
        let remotes: Vec<_> = resolved.iter().flatten().flatten().collect();
        let inputs = extract_packages(&remotes, cache);
        let read_one = |remote: Result<RemoteKernel>| {
            let remote = remote?;
            let kernel = assemble(&remote, &inputs, cache).and_then(|mut kernel| {
                add_external_btf(&mut kernel, &remote, catalog)?;
                Ok(kernel)
            });
            Ok((kernel.context(remote.provenance.name)?, remote.codename))
        };
        let read_all = |remotes: Vec<_>| remotes.into_par_iter().map(read_one).collect();
        tell_apart(resolved.into_par_iter().map(read_all).collect())
    };
    side_by_side(|| {
        let kernels = attempt();
        if catalog.should_retry() {
            attempt()
        } else {
            kernels
        }
    })
}

/// Extracts each distinct package, by its checksum. One that the cache has extracted is not opened.
fn extract_packages(kernels: &[&RemoteKernel], cache: &Cache) -> HashMap<String, Input> {
    let packages = kernels.iter().flat_map(|kernel| &kernel.packages);
    let distinct: HashMap<_, _> = packages.map(|file| (file.checksum(), file)).collect();
    let key = |checksum: &str| format!("package {checksum}").into_bytes();
    (distinct.keys()).for_each(|checksum| cache.reserve(&key(checksum)));
    let extract = |(checksum, file): (&str, &Arc<dyn RemoteFile>)| {
        let package = Arc::clone(file);
        let files = cache.get_or_extract(&key(checksum), move || {
            let opened = package.open()?;
            let len = opened.metadata()?.len();
            let mut files = extract::from_file(opened, len, package.name())?;
            // A package may be only a stub for the others.
            files.retain(|file| {
                !file.member.is_empty() || !matches!(file.kind, FileKind::Unrelated { .. })
            });
            Ok(files)
        });
        let input = Input {
            remote: Some(Arc::clone(file)),
            ..Input::new(Path::new(file.name()), true, files)
        };
        (checksum.to_owned(), input)
    };
    let distinct = Vec::from_iter(distinct).into_par_iter();
    distinct.with_max_len(1).map(extract).collect()
}

fn assemble(
    remote: &RemoteKernel,
    inputs: &HashMap<String, Input>,
    cache: &Cache,
) -> Result<KernelFiles> {
    let own = || remote.packages.iter().map(|file| &inputs[file.checksum()]);
    // Without one package the others make no sense, and their errors would hide the cause.
    for input in own() {
        if let [file] = &input.files[..]
            && let Some(problem) = file.problem()
        {
            bail!("{}: {problem}", input.path.display());
        }
    }
    let kernels = Assembly::new(own()).kernels(own(), cache);
    let mut kernels = kernels.into_iter().collect::<Result<Vec<_>>>()?;
    let mut kernel = kernels.pop().context("its packages hold no kernel")?;
    ensure!(kernels.is_empty(), "its packages hold several kernels");
    kernel.source = remote.provenance.name.clone();
    kernel.provenance = Some(remote.provenance.clone());
    kernel.identity.distro = Some(remote.distro.clone());
    kernel.identity.arch.get_or_insert(remote.arch);
    (kernel.identity.flavour).get_or_insert_with(|| remote.flavour.clone());
    Ok(kernel)
}

fn add_external_btf(
    kernel: &mut KernelFiles,
    remote: &RemoteKernel,
    catalog: &dyn Catalog,
) -> Result<()> {
    if kernel.btf_origin == BtfOrigin::Missing
        && let Some(release) = &kernel.identity.release
        && let Some(archive) = catalog.external_btf(remote, release)?
    {
        let name = format!("{release}.btf.tar.xz");
        let files = extract::from_stream(&*archive, &name).with_context(|| name.clone())?;
        let btf = files.into_iter().find(|file| file.is_vmlinux_with_btf());
        kernel.vmlinux = btf.with_context(|| format!("{name} holds no BTF"))?.bytes;
        kernel.btf_origin = BtfOrigin::External;
    }
    Ok(())
}

/// Puts the codename into the labels that two builds would share, as Ubuntu's 6.8 for 22.04 and
/// for 24.04 would.
fn tell_apart(names: Vec<Vec<Result<(KernelFiles, String)>>>) -> Vec<Vec<Result<KernelFiles>>> {
    let mut codenames = HashMap::<_, BTreeSet<_>>::new();
    for (kernel, codename) in names.iter().flatten().flatten() {
        let of_label = codenames.entry(kernel.identity.label()).or_default();
        of_label.insert(codename.clone());
    }
    let label = |(mut kernel, codename): (KernelFiles, String)| {
        let label = kernel.identity.label();
        if codenames[&label].len() > 1 {
            kernel.label = label.map(|label| label.replacen('-', &format!("-{codename}-"), 1));
        }
        kernel
    };
    let label_all = |kernels: Vec<Result<_>>| {
        let kernels = kernels.into_iter();
        kernels.map(|kernel| kernel.map(label)).collect()
    };
    names.into_iter().map(label_all).collect()
}

/// Gives the image and the modules of its origin to each of `kernels` that lacks only those to boot.
pub fn fetch_images(mut kernels: Vec<&mut KernelFiles>, catalog: &dyn Catalog, cache: &Cache) {
    kernels.retain(|kernel| {
        kernel.provenance.is_some()
            && kernel.boot.image.is_none()
            && matches!(kernel.identity.arch, Some(Arch::Amd64 | Arch::Arm64))
    });
    let fetch = |kernel: &mut KernelFiles| {
        let Some(pin) = &kernel.provenance else {
            return;
        };
        match pinned_boot_files(pin, catalog, cache) {
            Ok(mut boot) => {
                // The fixture has the types of an overlay's module, and the stock one is another.
                (boot.modules).retain(|name, _| !kernel.out_of_tree.contains(name));
                let loose = std::mem::replace(&mut kernel.boot, boot).modules;
                (kernel.boot.modules).extend(loose.into_iter().filter(|(_, file)| file.is_some()));
            }
            Err(error) => kernel.boot.fetch_failure = Some(format!("{error:#}")),
        }
    };
    if !kernels.is_empty() {
        side_by_side(|| kernels.into_par_iter().with_max_len(1).for_each(fetch));
    }
}

fn pinned_boot_files(pin: &Provenance, catalog: &dyn Catalog, cache: &Cache) -> Result<BootIndex> {
    let name = &pin.name;
    // A fixture may come from anywhere, and must not start the download of a whole distribution.
    ensure!(
        name.contains('@') && !name.contains(['*', '?', '[']),
        "{name} is not the name of one build; import the kernel again"
    );
    let found = catalog.resolve(name).into_iter().next();
    let remote = found.with_context(|| format!("{name} selects no kernel"))??;
    for (package, checksum) in &pin.packages {
        ensure!(
            remote.provenance.packages.get(package) == Some(checksum),
            "{name}: the repository's {package} is not the one that the kernel was imported from"
        );
    }
    let kernel = assemble(&remote, &extract_packages(&[&remote], cache), cache);
    Ok(kernel.with_context(|| name.clone())?.boot)
}
