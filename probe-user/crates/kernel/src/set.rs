//! The kernels of one run, each under a unique label.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Result, anyhow, ensure};
use rayon::prelude::*;

use crate::{
    cache::Cache,
    kernel::{
        Kernel,
        files::{BtfOrigin, KernelFiles},
    },
    provider::{self, named, overlay::Overlay, spec::Spec},
    remote::Catalog,
};

/// With more kernels than this, what a [`Kernel::visit`] opens is dropped after it.
const MAX_RESIDENT_KERNELS: usize = 48;

/// The kernels that could be opened, and the errors of the others.
#[derive(Default)]
pub struct KernelSet {
    /// In the order of their specs; those of one spec in the order of their versions.
    pub kernels: Vec<Kernel>,
    pub problems: Vec<anyhow::Error>,
    /// What `catalog` passed over, so that the set may be smaller or older than its names ask for.
    pub warnings: Vec<String>,
    /// Applied to each kernel that is added.
    pub overlay: Overlay,
    /// Finds the packages for a distribution's name. Without one, such a name is an error.
    pub catalog: Option<Arc<dyn Catalog>>,
    /// Whether a bundled kernel, or a fixture that knows its origin, gets its image from `catalog`.
    pub fetches_images: bool,
    /// Indices into `kernels`, by the user's label and the canonical source.
    by_source: HashMap<(Option<String>, PathBuf), Vec<usize>>,
    labels: HashSet<String>,
}

impl KernelSet {
    /// Opens `spec`, which must name exactly one kernel.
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

    /// Adds the kernels of `specs`. A kernel that is named twice under the same label counts once.
    pub fn add(&mut self, specs: &[Spec], cache: &Cache) {
        let catalog = self.catalog.as_deref();
        let mut provided = provider::read(specs, cache, catalog);
        if let Some(catalog) = catalog.filter(|_| self.fetches_images) {
            let kernels = provided.iter_mut().flat_map(|spec| &mut spec.kernels);
            named::fetch_images(kernels.flatten().collect(), catalog, cache);
        }
        let count: usize = provided.iter().map(|spec| spec.kernels.len()).sum();
        let user_labels: HashSet<_> = provided
            .iter()
            .filter_map(|spec| spec.label.clone())
            .collect();
        let open = |files: Result<KernelFiles>| {
            let kernel = open_with_overlay(files?, &self.overlay)?;
            Ok(if count > MAX_RESIDENT_KERNELS {
                kernel.into_non_resident()
            } else {
                kernel
            })
        };
        let opened: Vec<(_, Vec<_>)> = provided
            .into_par_iter()
            .map(|spec| (spec.label, spec.kernels.into_par_iter().map(open).collect()))
            .collect();

        for (user_label, results) in opened {
            let is_alone = results.len() == 1;
            for mut kernel in self.sort_and_note_problems(results) {
                if !self.note_source(user_label.clone(), kernel.files()) {
                    continue;
                }
                let label = match &user_label {
                    Some(label) if is_alone => self.claim_user_label(label, &kernel),
                    Some(label) => {
                        self.unique_label(&format!("{label}/{}", kernel.label()), &user_labels)
                    }
                    None => self.unique_label(kernel.label(), &user_labels),
                };
                kernel.set_label(label);
                self.kernels.push(kernel);
            }
        }
        cache.tidy();
    }

    /// Takes over the kernels of `other`, even those that this set has already.
    pub fn append(&mut self, other: Self) {
        for mut kernel in other.kernels {
            kernel.set_label(self.unique_label(kernel.label(), &HashSet::new()));
            self.kernels.push(kernel);
        }
    }

    fn sort_and_note_problems(&mut self, results: Vec<Result<Kernel>>) -> Vec<Kernel> {
        let mut kernels = Vec::new();
        for result in results {
            match result {
                Ok(kernel) => kernels.push(kernel),
                Err(error) => self.problems.push(error),
            }
        }
        kernels.sort_by_cached_key(|kernel| (kernel.version().is_none(), kernel.version()));
        kernels
    }

    /// Records the source of the next kernel to be pushed. Returns `false` if it is a duplicate.
    fn note_source(&mut self, user_label: Option<String>, files: &KernelFiles) -> bool {
        let source = PathBuf::from(&files.source);
        let known = self
            .by_source
            .entry((user_label, source.canonicalize().unwrap_or(source)))
            .or_default();
        let mut earlier = known.iter().filter_map(|&index| self.kernels.get(index));
        let is_new = !earlier.any(|kernel| is_same_kernel(kernel.files(), files));
        known.extend(is_new.then_some(self.kernels.len()));
        is_new
    }

    fn claim_user_label(&mut self, label: &str, kernel: &Kernel) -> String {
        let unique = self.unique_label(label, &HashSet::new());
        if unique != label {
            let source = &kernel.files().source;
            self.problems.push(anyhow!(
                "{source}: the label {label} is given twice; choose another for one of them"
            ));
        }
        unique
    }

    /// Takes `label`, or else the first of `label#2`, `label#3` and so on that is free.
    fn unique_label(&mut self, label: &str, reserved: &HashSet<String>) -> String {
        let (mut candidate, mut number) = (label.to_owned(), 1);
        while reserved.contains(&candidate) || !self.labels.insert(candidate.clone()) {
            number += 1;
            candidate = format!("{label}#{number}");
        }
        candidate
    }
}

/// Compares two kernels of one source. All kernels without BTF have the same empty vmlinux.
fn is_same_kernel(first: &KernelFiles, second: &KernelFiles) -> bool {
    first.vmlinux == second.vmlinux
        && (first.btf_origin != BtfOrigin::Missing
            || (first.name == second.name && first.identity == second.identity))
}

fn open_with_overlay(mut files: KernelFiles, overlay: &Overlay) -> Result<Kernel> {
    let overlaid = overlay.apply(&mut files)?;
    let kernel = Kernel::open(files)?;
    // These are opened at once, so that a module that does not fit is an error whatever is asked.
    for name in overlaid {
        kernel.module(name);
    }
    Ok(kernel)
}
