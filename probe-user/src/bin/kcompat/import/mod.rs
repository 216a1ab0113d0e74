//! `kcompat import`.

mod bases;

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use kcompat_kernel::{ImportFilter, Kernel, fixture};
use kcompat_report::escape_controls;
use rayon::prelude::*;
use same_file::is_same_file;

use self::bases::Bases;
use crate::{
    args::Import,
    console, output,
    sources::{self, DefaultKernels},
    status::Status,
};

pub fn run(args: &Import) -> Result<Status> {
    let mut all = args.flagged.clone();
    all.kernels.splice(..0, args.sources.clone());
    let set = sources::open(&all, DefaultKernels::Host)?;
    let keep = ImportFilter {
        modules: args.modules.clone(),
        names: args.names.clone(),
        image: args.image,
    };
    let is_denied =
        !set.kernels.is_empty() && warn_of_unmatched(&keep, &set.kernels) && args.deny_warnings;
    if is_denied {
        let has_problems = !sources::report_problems(&set, &[]).is_empty();
        return Ok(if has_problems {
            Status::Error
        } else {
            Status::Failure
        });
    }
    let mut bases = args
        .shared
        .then(|| Bases::prepare(&args.into, &set.kernels, &keep));
    let encode = |kernel: &Kernel| {
        let fixture = kernel.visit(|kernel| kcompat_kernel::to_fixture(kernel, &keep))?;
        fixture.encode(bases.as_ref().map(|bases| bases.of(kernel)).transpose()?)
    };
    let fixtures: Vec<_> = set.kernels.par_iter().map(encode).collect();

    kcompat_btf::blob::check_mapped_files()?;

    let mut inputs = sources::paths(&set);
    inputs.extend(all.overlay);
    let (mut problems, mut written) = (set.problems, Vec::new());
    for (kernel, fixture) in set.kernels.iter().zip(fixtures) {
        let path = args.into.join(file_stem(kernel.label()) + fixture::SUFFIX);
        // Two labels can map to one file name, and --force must not let one overwrite the other.
        let may_replace = args.force && !written.contains(&path);
        let mut save = |bytes: Vec<u8>| {
            let is_needed = needs_saving(&path, &bytes, may_replace, &inputs)?;
            bases.as_mut().map_or(Ok(()), |bases| bases.save(kernel))?;
            is_needed.then(|| output::save(&path, &bytes)).transpose()
        };
        match fixture.and_then(&mut save) {
            Ok(_) => print_path(&path)?,
            Err(error) => problems.push(error),
        }
        written.push(path);
    }
    for problem in &problems {
        console::error(&format!("{problem:#}"));
    }
    Ok(if problems.is_empty() {
        Status::Success
    } else {
        Status::Error
    })
}

fn print_path(path: &Path) -> Result<()> {
    output::print(&format!("{}\n", escape_controls(&path.to_string_lossy())))
}

/// Returns `label` as the start of a file name that is not hidden and has no path separator.
fn file_stem(label: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "+-._~".contains(letter);
    match label.trim_start_matches('.') {
        "" => "_".to_owned(),
        name => name.replace(|letter| !is_plain(letter), "_"),
    }
}

/// Warns of each pattern that matches nothing, and returns whether there was any.
fn warn_of_unmatched(keep: &ImportFilter, kernels: &[Kernel]) -> bool {
    let ImportFilter { modules, names, .. } = keep.unmatched(kernels);
    let mut any = false;
    for (flag, what, globs) in [
        ("--modules", "module", modules),
        ("--names", "type, function or tracepoint", names),
    ] {
        for glob in globs.iter().flatten() {
            console::warning(&format!("{flag} `{glob}` matches no {what} of any kernel"));
            any = true;
        }
    }
    any
}

/// Fails if `path` may not be replaced. A fixture that has the same content already, in any
/// version, is rewritten only with `force`.
fn needs_saving(path: &Path, bytes: &[u8], force: bool, inputs: &[PathBuf]) -> Result<bool> {
    let name = path.display();
    if path.exists() {
        let open = || File::open(path).with_context(|| format!("cannot read {name}"));
        ensure!(
            path.is_file() && fixture::is_fixture(open()?),
            "{name} exists and is not a fixture, so it is never replaced; move it, or give this kernel another name with LABEL=PATH"
        );
        if !fixture::has_same_content(open()?, bytes) {
            // Opening a pipe to compare it would wait for a writer.
            let mut files = inputs.iter().filter(|input| input.is_file());
            ensure!(
                !files.any(|input| is_same_file(input, path).unwrap_or(false)),
                "{name} is an input, and the new fixture is different; import into another folder"
            );
            ensure!(
                force,
                "{name} exists and is different; give this kernel another name with LABEL=PATH, or replace it with --force"
            );
        } else if !force {
            return Ok(false);
        }
    }
    Ok(true)
}
