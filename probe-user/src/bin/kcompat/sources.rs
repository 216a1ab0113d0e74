//! Opens the kernels that the command line names.

use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use anyhow::{Result, bail, ensure};
use kcompat_kernel::{Cache, Kernel, KernelSet, Overlay, Spec};

use crate::{args::Sources, console, progress::Progress};

/// The kernels that a command opens when there is no `-k`.
#[derive(Clone, Copy)]
pub enum DefaultKernels {
    /// The user did not ask for the host, so it is left out with a note if it cannot be read.
    BundledAndHost,
    Host,
}

pub fn open(sources: &Sources, default: DefaultKernels) -> Result<KernelSet> {
    let (mut set, cache) = (KernelSet::default(), Cache::from_env());
    set.overlay = Overlay::read(&sources.overlay, &cache)?;
    let values = &sources.kernels[..];
    let _progress = Progress::unmeasured("reading kernels");
    match (values, default) {
        ([], DefaultKernels::Host) => set.add(&[Spec::host()], &cache),
        ([], DefaultKernels::BundledAndHost) => {
            set.add(&[Spec::bundled()], &cache);
            let known = set.problems.len();
            set.add(&[Spec::host()], &cache);
            for problem in set.problems.drain(known..) {
                console::note(&format!("leaving out the {problem:#}"));
            }
        }
        _ => {
            let parse = |value: &OsString| {
                Spec::parse_list(value)
                    .map_err(|error| set.problems.push(error))
                    .ok()
            };
            let specs: Vec<_> = values.iter().filter_map(parse).flatten().collect();
            set.add(&specs, &cache);
        }
    }
    set.problems.extend(set.overlay.unapplied());
    Ok(set)
}

/// Opens two sources of one kernel each, which may be the same. `overlay` applies to the second.
pub fn open_pair(values: [&OsString; 2], overlay: &[PathBuf]) -> Result<KernelSet> {
    let _progress = Progress::unmeasured("reading kernels");
    let only = |value: &OsString, overlay: &[PathBuf]| -> Result<_> {
        let mut set = KernelSet::default();
        set.overlay = Overlay::read(overlay, &Cache::from_env())?;
        set.add(&Spec::parse_list(value)?, &Cache::from_env());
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
            kcompat_report::words::join_limited(&labels, 8, ", ")
        );
        Ok(set)
    };
    let (old, new) = rayon::join(|| only(values[0], &[]), || only(values[1], overlay));
    let mut set = old?;
    set.append(new?);
    Ok(set)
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
