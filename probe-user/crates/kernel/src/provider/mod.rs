//! Finds the kernels that a [`Spec`] names.
//!
//! A provider that has files returns them as inputs, which are assembled together with all others.
//! To add one, give `Provider` a variant, parse it in `spec`, and add an arm to [`read`].

mod bundled;
pub(crate) mod folder;
mod host;
mod host_symbols;
pub(crate) mod named;
pub(crate) mod overlay;
pub(crate) mod root;
pub(crate) mod spec;

use std::path::Path;

use anyhow::{Context as _, Result, anyhow};
use rayon::prelude::*;

use self::spec::{Provider, Spec};
use crate::{
    artifact::{FileKind, Input},
    assemble::Assembly,
    cache::Cache,
    extract,
    kernel::files::KernelFiles,
    remote::Catalog,
};

/// The result of reading one [`Spec`].
#[derive(Debug)]
pub struct Provided {
    /// The label that the user put in front of the spec.
    pub label: Option<String>,
    /// Each kernel, and an error for each file that should have been part of one.
    pub kernels: Vec<Result<KernelFiles>>,
}

/// Reads `specs`. They are read together because one kernel can be spread over several.
/// A distribution's name needs a `catalog`.
pub fn read(specs: &[Spec], cache: &Cache, catalog: Option<&dyn Catalog>) -> Vec<Provided> {
    let find_inputs = |spec: &Spec| match &spec.provider {
        Provider::Paths(paths) => folder::read(paths, cache),
        Provider::Bundled(fixtures) => fixtures
            .par_iter()
            .map(|fixture| fixture.read(cache))
            .collect(),
        Provider::Host | Provider::Name => Vec::new(),
    };
    let inputs: Vec<_> = specs.par_iter().map(find_inputs).collect();
    let assembly = Assembly::new(inputs.iter().flatten());
    let of_inputs = inputs
        .par_iter()
        .map(|inputs| assembly.kernels(inputs, cache));
    let of_inputs: Vec<_> = of_inputs.collect();
    // A download trims the cache, which spares the entries that are open by then.
    let names: Vec<_> = specs.iter().filter_map(Spec::name).collect();
    let mut named = named::read(&names, catalog, cache).into_iter();

    let assemble = |((spec, inputs), of_inputs): ((&Spec, &Vec<Input>), _)| {
        let mut kernels = match spec.provider {
            Provider::Host => vec![host::read(cache).context("host")],
            Provider::Name => named.next().unwrap_or_default(),
            _ => of_inputs,
        };
        if matches!(spec.provider, Provider::Bundled(_)) {
            for kernel in kernels.iter_mut().flatten() {
                kernel.provenance = bundled::provenance(kernel);
            }
        }
        if kernels.is_empty() && !assembly.uses_any(inputs) {
            kernels.push(Err(anyhow!("{}: {}", spec.text, why_no_kernel(inputs))));
        }
        Provided {
            label: spec.label.clone(),
            kernels,
        }
    };
    specs
        .iter()
        .zip(&inputs)
        .zip(of_inputs)
        .map(assemble)
        .collect()
}

/// Returns the kernels in a file that is already in memory.
pub fn from_bytes(bytes: &[u8]) -> Vec<Result<KernelFiles>> {
    let inputs = [Input::new(
        Path::new("input"),
        true,
        extract::from_stream(bytes, "input"),
    )];
    Assembly::new(inputs.iter()).kernels(&inputs, &Cache::default())
}

fn why_no_kernel(inputs: &[Input]) -> &str {
    if let [input] = inputs
        && let [file] = &input.files[..]
        && input.is_explicit
        && file.member.is_empty()
    {
        return match &file.kind {
            FileKind::Unrelated { reason } => reason,
            _ => {
                "this describes a kernel but has no types; \
                 put it in a folder beside the kernel's `vmlinux`, and give the folder"
            }
        };
    }
    "there is no kernel in it; kcompat looks for BTF, boot images, kernel packages and fixtures"
}
