//! `kcompat kernels`.

use std::collections::HashSet;

use anyhow::Result;
use kcompat_distro::view::AvailableView;
use kcompat_kernel::{Kernel, remote::side_by_side};
use kcompat_report::{View as _, kernels::KernelsView};
use rayon::prelude::*;

use crate::{
    args::Kernels,
    console, downloads, output,
    progress::Progress,
    sources::{self, DefaultKernels},
    status::Status,
};

pub fn run(args: &Kernels) -> Result<Status> {
    sources::refuse_misplaced(args.misplaced.first().map(AsRef::as_ref))?;
    if let Some(names) = &args.available {
        return list_available(args, names);
    }
    let set = sources::open(&args.sources, DefaultKernels::BundledAndHost)?;
    output::refuse_to_overwrite(&args.output, &sources::paths(&set))?;
    set.kernels
        .par_iter()
        .for_each(|kernel| kernel.visit(Kernel::open_all));
    let errors = sources::report_problems(&set, &[]);
    let view = KernelsView {
        kernels: &set.kernels,
        errors: &errors,
    };
    let render = |format| view.render(format);
    Ok(output::deliver(
        &args.output,
        !set.kernels.is_empty(),
        &errors,
        render,
    ))
}

fn list_available(args: &Kernels, names: &[String]) -> Result<Status> {
    output::refuse_to_overwrite(&args.output, &[])?;
    let flagged = args
        .sources
        .kernels
        .iter()
        .map(|name| name.to_string_lossy().into_owned());
    let values: Vec<_> = names.iter().cloned().chain(flagged).collect();
    let names: Vec<_> = values.iter().flat_map(|list| list.split(',')).collect();
    let client = downloads::client(args.sources.network)?;
    let results: Vec<_> = {
        let _progress = Progress::unmeasured("reading indexes");
        side_by_side(|| {
            names
                .par_iter()
                .flat_map_iter(|name| client.find(name))
                .collect()
        })
    };
    downloads::report_warnings(&client);
    let (mut found, mut errors, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for result in results {
        match result {
            Ok(kernel) => found.extend(seen.insert(kernel.name.clone()).then_some(kernel)),
            Err(error) => errors.push(format!("{error:#}")),
        }
    }
    errors.iter().for_each(|error| console::error(error));
    let view = AvailableView {
        found: (!names.is_empty()).then_some(&found),
        errors: &errors,
    };
    let has_result = names.is_empty() || !found.is_empty();
    Ok(output::deliver(
        &args.output,
        has_result,
        &errors,
        |format| view.render(format),
    ))
}
