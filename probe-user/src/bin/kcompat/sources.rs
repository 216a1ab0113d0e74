//! Opens the kernels that the command line names.

use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use anyhow::{Result, anyhow, bail, ensure};
use kcompat_kernel::{Cache, Kernel, KernelSet, Overlay, Spec};

use crate::{
    args::{Network, Sources},
    console, downloads,
    progress::Progress,
};

/// The kernels that a command opens when there is no `-k`.
#[derive(Clone, Copy)]
pub enum DefaultKernels {
    /// The user did not ask for the host, so it is left out with a note if it cannot be read.
    BundledAndHost,
    Host,
}

pub fn open(sources: &Sources, default: DefaultKernels) -> Result<KernelSet> {
    open_to_boot(sources, default, false)
}

/// With `fetches_images`, a kernel that knows its origin gets its image from there.
pub fn open_to_boot(
    sources: &Sources,
    default: DefaultKernels,
    fetches_images: bool,
) -> Result<KernelSet> {
    let cache = Cache::from_env();
    let values = &sources.kernels[..];
    let (mut specs, mut unparsed) = (Vec::new(), Vec::new());
    for value in values {
        match parse(value) {
            Ok(parsed) => specs.extend(parsed),
            Err(error) => unparsed.push(error),
        }
    }
    if values.is_empty() {
        specs.push(match default {
            DefaultKernels::Host => Spec::host(),
            DefaultKernels::BundledAndHost => Spec::bundled(),
        });
    }
    let mut set = {
        let _progress = Progress::unmeasured("reading kernels");
        read(&specs, &sources.overlay, sources.network, fetches_images)?
    };
    set.problems.splice(..0, unparsed);
    if values.is_empty() && matches!(default, DefaultKernels::BundledAndHost) {
        let known = set.problems.len();
        set.add(&[Spec::host()], &cache);
        for problem in set.problems.drain(known..) {
            console::note(&format!("leaving out the {problem:#}"));
        }
    }
    set.problems.extend(set.overlay.unapplied());
    Ok(set)
}

fn parse(value: &OsStr) -> Result<Vec<Spec>> {
    Spec::parse_list(value).map_err(|error| match value.to_str() {
        Some(word) if kcompat_distro::is_distribution(word) => anyhow!(
            "{word}: no such file; for the distribution write {word}:RELEASE, which `kcompat kernels --available` lists"
        ),
        _ => error,
    })
}

/// Whether any of `values` is a distribution's name.
pub fn has_name(values: &[OsString]) -> bool {
    let specs = values.iter().flat_map(|value| Spec::parse_list(value));
    specs.flatten().any(|spec| spec.name().is_some())
}

fn read(
    specs: &[Spec],
    overlay: &[PathBuf],
    network: Network,
    fetches_images: bool,
) -> Result<KernelSet> {
    let cache = Cache::from_env();
    let may_download = fetches_images || specs.iter().any(|spec| spec.name().is_some());
    let client = may_download
        .then(|| downloads::client(network))
        .transpose()?;
    let mut set = KernelSet::default();
    set.overlay = Overlay::read(overlay, &cache)?;
    set.catalog = client.clone().map(|client| client as _);
    set.fetches_images = fetches_images;
    set.add(specs, &cache);
    if let Some(client) = &client {
        set.warnings = downloads::report_warnings(client);
    }
    Ok(set)
}

/// Opens two sources of one kernel each, which may be the same. `overlay` applies to the second.
pub fn open_pair(
    values: [&OsString; 2],
    overlay: &[PathBuf],
    network: Network,
) -> Result<KernelSet> {
    let _progress = Progress::unmeasured("reading kernels");
    let only = |value: &OsString, overlay: &[PathBuf]| -> Result<_> {
        let mut set = read(&parse(value)?, overlay, network, false)?;
        set.problems.extend(set.overlay.unapplied());
        if !set.problems.is_empty() {
            return Err(set.problems.remove(0));
        }
        let labels: Vec<_> = set
            .kernels
            .iter()
            .map(|kernel| kernel.label().to_owned())
            .collect();
        ensure!(
            labels.len() == 1,
            "{} holds {} kernels; choose one of {}",
            value.display(),
            labels.len(),
            kcompat_report::words::join_limited(&labels, 8)
        );
        Ok(set)
    };
    let (old, new) = rayon::join(|| only(values[0], &[]), || only(values[1], overlay));
    let mut set = old?;
    set.append(new?);
    Ok(set)
}

/// Skips closing the kernels one by one, which the exit does faster.
pub fn leave_open(set: KernelSet) {
    std::mem::forget(set);
}

/// Returns the files and folders that the kernels were read from.
pub fn paths(set: &KernelSet) -> Vec<PathBuf> {
    set.kernels
        .iter()
        .map(|kernel| PathBuf::from(&kernel.files().source))
        .collect()
}

/// Prints every read error, and returns the messages. Call it after the work is done,
/// because modules and evidence are read on first use.
pub fn report_problems(set: &KernelSet, more: &[anyhow::Error]) -> Vec<String> {
    let found_later: Vec<_> = set.kernels.iter().flat_map(Kernel::problems).collect();
    let all = set.problems.iter().chain(&found_later).chain(more);
    let messages: Vec<_> = all.map(|problem| format!("{problem:#}")).collect();
    for message in &messages {
        console::error(message);
    }
    messages
}

/// Rejects a kernel given without `-k`, which happens when the shell expands `-k GLOB`.
pub fn refuse_misplaced(value: Option<&OsStr>) -> Result<()> {
    match value.map(OsStr::to_string_lossy) {
        Some(value) => {
            bail!("{value}: put -k before each kernel, as in `-k {value}`, and quote a glob")
        }
        None => Ok(()),
    }
}
