//! From any file, folder or the host to a kernel's raw BTF, symbols and config.
//!
//! `file` finds files and has `form` unpack them into parts, through `cache`. `assemble` puts the
//! parts together. Nothing here answers questions about them.

mod arch;
mod assemble;
mod bundled;
mod cache;
mod combine;
mod config_text;
mod file;
mod files;
pub mod fixture;
mod form;
mod group;
mod host;
mod identity;
mod installed;
mod modules;
mod name_set;
mod names;
mod overlay;
mod part;
mod piece;
mod range;
mod recover;
mod role;
mod root;
mod running;
mod spec;
mod symbol;
mod system_map;
mod tree;

use anyhow::{Context as _, Result, anyhow};
use rayon::prelude::*;

pub use self::{
    arch::Arch,
    bundled::label_matches,
    cache::Cache,
    files::{BtfOrigin, Extent, FileData, KernelFiles},
    form::decompress,
    identity::{Identity, Version},
    name_set::NameFilter,
    overlay::Overlay,
    part::Evidence,
    range::VersionRange,
    spec::Spec,
    symbol::{Symbol, SymbolFormat},
};
use self::{assemble::Pieces, file::Unpacked, part::Content, spec::Target};

/// What one [`Spec`] gave.
#[derive(Debug)]
pub struct Found {
    /// The label that the user put in front.
    pub label: Option<String>,
    /// Each kernel, and an error for each thing that should have been one.
    pub kernels: Vec<Result<KernelFiles>>,
}

/// Reads every source. They are read together because one kernel can be spread over several.
pub fn read(specs: &[Spec], cache: &Cache) -> Vec<Found> {
    let unpack = |spec: &Spec| match &spec.target {
        Target::Paths(paths) => file::unpack_all(paths, cache),
        Target::Bundled(fixtures) => fixtures
            .par_iter()
            .map(|fixture| fixture.unpack(cache))
            .collect(),
        Target::Host => Vec::new(),
    };
    let unpacked: Vec<_> = specs.par_iter().map(unpack).collect();
    let pieces = Pieces::new(unpacked.iter().flatten());

    let assemble = |(spec, files): (&Spec, _)| {
        let mut kernels = match spec.target {
            Target::Host => vec![host::files(cache).context("host")],
            _ => pieces.kernels(files),
        };
        if kernels.is_empty() && !pieces.any_used(files) {
            kernels.push(Err(anyhow!("{}: {}", spec.text, why_no_kernel(files))));
        }
        Found {
            label: spec.label.clone(),
            kernels,
        }
    };
    specs
        .iter()
        .zip(unpacked.iter().map(Vec::as_slice))
        .map(assemble)
        .collect()
}

/// The kernels in a file that is already in memory.
pub fn from_bytes(mut bytes: &[u8]) -> Vec<Result<KernelFiles>> {
    let parts = form::unpack_stream(&mut bytes, "input", 0);
    let files = [Unpacked {
        path: "input".into(),
        is_root: true,
        parts: parts.unwrap_or_else(|error| vec![part::Part::unreadable(&error)]),
    }];
    Pieces::new(files.iter()).kernels(&files)
}

fn why_no_kernel(files: &[Unpacked]) -> &str {
    if let [
        Unpacked {
            parts,
            is_root: true,
            ..
        },
    ] = files
        && let [part] = &parts[..]
        && part.member.is_empty()
    {
        return match &part.content {
            Content::Other { what } => what,
            _ => {
                "this describes a kernel but has no types; put it in a folder beside the kernel's `vmlinux`, and give the folder"
            }
        };
    }
    "there is no kernel in it; kcompat looks for BTF, boot images, kernel packages and fixtures"
}
