//! The running kernel, as one more source.

use std::{
    fs::{self, File},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail, ensure};

use super::{
    Cache, Evidence, Extent, FileData, Identity, KernelFiles, form,
    part::{Content, Part},
    running::RunningList,
};

const BTF: &str = "/sys/kernel/btf";
const TRACEFS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];

/// The running kernel's files. Evidence that we may not read is left out.
pub fn files(cache: &Cache) -> Result<KernelFiles> {
    ensure!(
        cfg!(target_os = "linux"),
        "this system is not Linux; name kernels with -k"
    );
    let vmlinux = vmlinux(cache)?;
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let release = release.trim();

    let mut files = KernelFiles::new("host".to_owned(), "host".to_owned(), vmlinux.bytes);
    files.is_host = true;
    files.extent = Extent::Running;
    if !release.is_empty() {
        files.identity = Identity::from_release(release);
    }
    for entry in fs::read_dir(BTF).context(BTF)?.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name != "vmlinux" {
            files.modules.insert(name, FileData::OnDemand(entry.path()));
        }
    }
    let loaded = fs::read_to_string("/proc/modules").unwrap_or_default();
    for line in loaded.lines() {
        let name = line.split(' ').next().unwrap_or(line).to_owned();
        // A module's taints come last, as in `(OE)`.
        let taints = line.rsplit_once(" (").map_or("", |(_, taints)| taints);
        if taints.contains('O') {
            files.out_of_tree.insert(name.clone());
        }
        if !files.modules.contains_key(&name) {
            files.modules_without_btf.insert(name);
        }
    }

    files
        .evidence
        .extend(config(release).map(|config| (Evidence::Config, config)));
    let in_tracefs = |evidence: Evidence| {
        TRACEFS
            .map(|folder| Path::new(folder).join(evidence.file_name()))
            .to_vec()
    };
    for (evidence, places) in [
        (Evidence::Kallsyms, vec![PathBuf::from("/proc/kallsyms")]),
        (
            Evidence::AvailableFilterFunctions,
            in_tracefs(Evidence::AvailableFilterFunctions),
        ),
        (
            Evidence::AvailableEvents,
            in_tracefs(Evidence::AvailableEvents),
        ),
    ] {
        let readable = places.into_iter().find(|path| File::open(path).is_ok());
        let data = |path| match evidence {
            // EventList also come and go with no module.
            Evidence::AvailableEvents => FileData::OnDemand(path),
            _ => FileData::Running(RunningList {
                path,
                evidence,
                cache: cache.clone(),
            }),
        };
        files
            .evidence
            .extend(readable.map(|path| (evidence, data(path))));
    }
    // Anyone may be able to list the folders, where only root can read the files.
    let mut events = TRACEFS.iter().map(|root| Path::new(root).join("events"));
    let events = events.find(|folder| File::open(folder.join("header_page")).is_ok());
    files
        .evidence
        .extend(events.map(|folder| (Evidence::EventFormats, FileData::Tracefs(folder))));
    Ok(files)
}

/// Older kernels do not let their BTF be mapped, so it goes through the cache, once for each boot.
fn vmlinux(cache: &Cache) -> Result<Part> {
    let path = Path::new(BTF).join("vmlinux");
    let len = match File::open(&path).and_then(|file| file.metadata()) {
        Ok(metadata) => metadata.len(),
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(
            "this kernel has no BTF ({} is missing); boot one built with CONFIG_DEBUG_INFO_BTF=y, \
             or mount sysfs if this is a container",
            path.display()
        ),
        Err(error) => bail!("cannot read {}: {error}", path.display()),
    };
    let read = || {
        Ok(vec![form::raw_btf(
            fs::read(&path)?.into(),
            "vmlinux",
            None,
        )?])
    };
    let parts = match fs::read_to_string("/proc/sys/kernel/random/boot_id") {
        Ok(boot) => cache.get_or_unpack(format!("host {boot} {len}").as_bytes(), read),
        Err(_) => read(),
    };
    parts
        .and_then(|mut parts| parts.pop().context("it is empty"))
        .with_context(|| path.display().to_string())
}

fn config(release: &str) -> Option<FileData> {
    let places = [
        "/proc/config.gz".to_owned(),
        format!("/boot/config-{release}"),
        format!("/lib/modules/{release}/config"),
    ];
    places.iter().find_map(|path| {
        let part = form::unpack_stream(&mut File::open(path).ok()?, "config", 0)
            .ok()?
            .pop()?;
        (part.content == Content::Evidence(Evidence::Config)).then_some(FileData::Ready(part.bytes))
    })
}
