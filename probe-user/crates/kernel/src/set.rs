//! The kernels of one run, each under a label of its own.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Result, anyhow, ensure};
use rayon::prelude::*;

use crate::{
    Kernel,
    source::{self, BtfOrigin, Cache, KernelFiles, Overlay, Spec},
};

/// With more kernels than this, none keeps its tables.
const MOST_AT_EASE: usize = 48;

/// The kernels that could be opened, and why the others could not.
#[derive(Default)]
pub struct KernelSet {
    /// In the order of their sources; those of one source in the order of their versions.
    pub kernels: Vec<Kernel>,
    pub problems: Vec<anyhow::Error>,
    /// Laid over each kernel that is added.
    pub overlay: Overlay,
    seen: HashMap<(Option<String>, PathBuf), Vec<Arc<KernelFiles>>>,
    labels: HashSet<String>,
}

impl KernelSet {
    /// The one kernel of `spec`.
    pub fn only(spec: Spec, cache: &Cache) -> Result<Kernel> {
        let mut set = Self::default();
        set.add(&[spec], cache);
        if let Some(problem) = set.problems.into_iter().next() {
            return Err(problem);
        }
        let count = set.kernels.len();
        ensure!(
            count == 1,
            "the source holds {count} kernels, and one is needed"
        );
        Ok(set.kernels.remove(0))
    }

    /// Adds the kernels of `specs`. One that is given twice, under the same label, counts once.
    pub fn add(&mut self, specs: &[Spec], cache: &Cache) {
        let found = source::read(specs, cache);
        let is_crowd = found.iter().map(|one| one.kernels.len()).sum::<usize>() > MOST_AT_EASE;
        let open = |found: source::Found| {
            let kernels = found
                .kernels
                .into_par_iter()
                .map(|files| open_with(files?, &self.overlay))
                .map(|opened| {
                    opened.map(|kernel| {
                        if is_crowd {
                            kernel.into_frugal()
                        } else {
                            kernel
                        }
                    })
                });
            (found.label, kernels.collect::<Vec<_>>())
        };
        let opened: Vec<_> = found.into_par_iter().map(open).collect();
        let chosen: HashSet<_> = opened
            .iter()
            .filter_map(|(label, _)| label.clone())
            .collect();

        for (label, results) in opened {
            let is_alone = results.len() == 1;
            for mut kernel in self.keep_readable(results) {
                let source = PathBuf::from(&kernel.files.source);
                let known = self
                    .seen
                    .entry((label.clone(), source.canonicalize().unwrap_or(source)))
                    .or_default();
                if known.iter().any(|files| is_same(files, &kernel.files)) {
                    continue;
                }
                known.push(Arc::clone(&kernel.files));
                kernel.label = match &label {
                    Some(label) if is_alone => self.claim(label, &kernel),
                    Some(label) => self.unique(&format!("{label}/{}", kernel.label), &chosen),
                    None => self.unique(&kernel.label, &chosen),
                };
                self.kernels.push(kernel);
            }
        }
    }

    /// Takes over the kernels of `other`, even those that it has already.
    pub fn append(&mut self, other: Self) {
        for mut kernel in other.kernels {
            kernel.label = self.unique(&kernel.label, &HashSet::new());
            self.kernels.push(kernel);
        }
    }

    fn keep_readable(&mut self, results: Vec<Result<Kernel>>) -> Vec<Kernel> {
        let keep = |result: Result<Kernel>| result.map_err(|error| self.problems.push(error)).ok();
        let mut kernels: Vec<_> = results.into_iter().filter_map(keep).collect();
        kernels.sort_by_cached_key(|kernel| (kernel.version().is_none(), kernel.version()));
        kernels
    }

    fn claim(&mut self, label: &str, kernel: &Kernel) -> String {
        let given = self.unique(label, &HashSet::new());
        if given != label {
            let source = &kernel.files.source;
            self.problems.push(anyhow!(
                "{source}: the label {label} is given twice; choose another for one of them"
            ));
        }
        given
    }

    /// `label`, or else the first of `label#2`, `label#3` and so on that is free.
    fn unique(&mut self, label: &str, reserved: &HashSet<String>) -> String {
        let (mut candidate, mut number) = (label.to_owned(), 1);
        while reserved.contains(&candidate) || !self.labels.insert(candidate.clone()) {
            number += 1;
            candidate = format!("{label}#{number}");
        }
        candidate
    }
}

/// Whether two kernels of one source are the same. All kernels without BTF have the same vmlinux.
fn is_same(one: &KernelFiles, other: &KernelFiles) -> bool {
    *one.vmlinux == *other.vmlinux
        && (one.btf_origin != BtfOrigin::Missing
            || (one.name == other.name && one.identity == other.identity))
}

fn open_with(mut files: KernelFiles, overlay: &Overlay) -> Result<Kernel> {
    let laid = overlay.apply(&mut files)?;
    let kernel = Kernel::open(files)?;
    // Opened at once, so that one which does not fit is an error whatever is asked.
    for name in laid {
        kernel.module(name);
    }
    Ok(kernel)
}
