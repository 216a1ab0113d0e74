//! `kcompat import`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use kcompat::{
    kernel::{self, Keep, Kernel},
    report::clean,
    source::fixture,
};
use rayon::prelude::*;

use crate::{
    args::Import,
    console, output,
    sources::{self, Otherwise},
    status::Status,
};

pub fn run(args: &Import) -> Result<Status> {
    let mut all = args.flagged.clone();
    all.kernels.splice(..0, args.sources.clone());
    let set = sources::open(&all, Otherwise::Host)?;
    let keep = Keep {
        modules: args.modules.clone(),
        names: args.names.clone(),
    };
    let fixtures: Vec<_> = set
        .kernels
        .par_iter()
        .map(|kernel| kernel.visit(|kernel| kernel::to_fixture(kernel, &keep)))
        .collect();

    let (mut problems, mut written) = (set.problems, Vec::new());
    for (kernel, fixture) in set.kernels.iter().zip(fixtures) {
        let path = args.into.join(file_name(kernel));
        // Two labels can come to one file name, and --force is not meant for that.
        let may_replace = args.force && !written.contains(&path);
        match fixture.and_then(|bytes| save(&path, &bytes, may_replace)) {
            Ok(()) => output::print(&format!("{}\n", clean(&path.to_string_lossy())))?,
            Err(error) => problems.push(error),
        }
        written.push(path);
    }
    for problem in &problems {
        console::error(&format!("{problem:#}"));
    }
    Ok(if problems.is_empty() {
        Status::Done
    } else {
        Status::Trouble
    })
}

/// A label can hold anything, and the file must stay in its folder and not be hidden.
fn file_name(kernel: &Kernel) -> PathBuf {
    let is_plain = |letter: char| letter.is_alphanumeric() || "+-._~".contains(letter);
    let name = kernel
        .label()
        .trim_start_matches('.')
        .replace(|letter| !is_plain(letter), "_");
    format!(
        "{}{}",
        if name.is_empty() { "_" } else { &name },
        fixture::SUFFIX
    )
    .into()
}

fn save(path: &Path, bytes: &[u8], may_replace: bool) -> Result<()> {
    ensure!(
        may_replace || fs::read(path).ok().is_none_or(|existing| existing == bytes),
        "{} exists and is different; give this kernel another name with LABEL=PATH, or replace it with --force",
        path.display()
    );
    output::save(path, bytes)
}
