//! Provides the running kernel, from `/sys` and `/proc`.

use std::{
    fs::{self, File},
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, Result, bail, ensure};
use kcompat_btf::blob::Blob;

use super::host_symbols::{BOOT_ID, HostSymbols};
use crate::{
    artifact::FileKind,
    cache::Cache,
    evidence::{Evidence, FileData},
    extract,
    identity::Identity,
    image::raw_btf,
    kernel::files::{Extent, KernelFiles},
};

const BTF_FOLDER: &str = "/sys/kernel/btf";
const VMLINUX: &str = "/sys/kernel/btf/vmlinux";
const TRACEFS_MOUNTS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];

/// Returns the running kernel's files, without the evidence that this user may not read.
pub fn read(cache: &Cache) -> Result<KernelFiles> {
    ensure!(
        cfg!(target_os = "linux"),
        "this system is not Linux; name kernels with -k"
    );
    let mut kernel = KernelFiles::new("host".to_owned(), "host".to_owned(), vmlinux(cache)?, cache);
    kernel.is_host = true;
    kernel.extent = Extent::Running;
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let release = release.trim();
    if !release.is_empty() {
        kernel.identity = Identity::from_release(release);
        kernel.boot.image_candidates = vec![
            format!("/boot/vmlinuz-{release}").into(),
            format!("/boot/Image-{release}").into(),
            format!("/lib/modules/{release}/vmlinuz").into(),
        ];
        kernel.boot.modules_root = Some("/".into());
    }
    for entry in fs::read_dir(BTF_FOLDER).context(BTF_FOLDER)?.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name != "vmlinux" {
            kernel.modules.insert(name, FileData::Path(entry.path()));
        }
    }
    kernel.add_loaded_modules(&fs::read_to_string("/proc/modules").unwrap_or_default());
    kernel.evidence.extend(
        Evidence::ALL
            .into_iter()
            .filter_map(|kind| Some((kind, evidence(kind, release, cache)?))),
    );
    Ok(kernel)
}

fn evidence(evidence: Evidence, release: &str, cache: &Cache) -> Option<FileData> {
    let symbols = |path| {
        FileData::Deferred(Arc::new(HostSymbols {
            path,
            evidence,
            cache: cache.clone(),
        }))
    };
    match evidence {
        Evidence::Config => config(release),
        Evidence::Kallsyms => readable("/proc/kallsyms".into()).map(symbols),
        Evidence::AvailableFilterFunctions => in_tracefs(evidence.file_name()).map(symbols),
        // This list is not cached, since events also come and go without a module.
        Evidence::AvailableEvents => in_tracefs(evidence.file_name()).map(FileData::Path),
        Evidence::EventClasses | Evidence::BpfRules => None,
        // Anyone may be able to list the folders, where only root can read the files.
        Evidence::EventFormats => Some(FileData::Tracefs(
            in_tracefs("events/header_page")?.parent()?.to_owned(),
        )),
    }
}

fn readable(path: PathBuf) -> Option<PathBuf> {
    File::open(&path).is_ok().then_some(path)
}

fn in_tracefs(file: &str) -> Option<PathBuf> {
    TRACEFS_MOUNTS
        .iter()
        .find_map(|mount| readable(Path::new(mount).join(file)))
}

/// Older kernels do not let their BTF be mapped, so it goes through the cache, once for each boot.
fn vmlinux(cache: &Cache) -> Result<Blob> {
    let path = Path::new(VMLINUX);
    let len = match File::open(path).and_then(|file| file.metadata()) {
        Ok(metadata) => metadata.len(),
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(
            "this kernel has no BTF ({} is missing); boot one built with CONFIG_DEBUG_INFO_BTF=y, \
             or mount sysfs if this is a container",
            path.display()
        ),
        Err(error) => bail!("cannot read {}: {error}", path.display()),
    };
    let read = || {
        Ok(vec![raw_btf::extract(
            fs::read(VMLINUX)?.into(),
            "vmlinux",
            None,
        )?])
    };
    let files = match fs::read_to_string(BOOT_ID) {
        Ok(boot) => cache.get_or_extract(format!("host {boot} {len}").as_bytes(), read),
        Err(_) => read(),
    };
    files
        .and_then(|mut files| Ok(files.pop().context("it is empty")?.bytes))
        .with_context(|| path.display().to_string())
}

fn config(release: &str) -> Option<FileData> {
    let paths = [
        "/proc/config.gz".to_owned(),
        format!("/boot/config-{release}"),
        format!("/lib/modules/{release}/config"),
    ];
    paths.iter().find_map(|path| {
        let file = extract::from_stream(File::open(path).ok()?, "config")
            .ok()?
            .pop()?;
        (file.kind == FileKind::CONFIG).then_some(FileData::Ready(file.bytes))
    })
}
