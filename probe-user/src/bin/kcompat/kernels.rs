//! `kcompat kernels`.

use anyhow::Result;
use kcompat_kernel::Kernel;
use kcompat_report::{View as _, kernels::KernelsView};
use rayon::prelude::*;

use crate::{
    args::Kernels,
    output,
    sources::{self, DefaultKernels},
    status::Status,
};

pub fn run(args: &Kernels) -> Result<Status> {
    sources::refuse_misplaced(args.misplaced.first().map(AsRef::as_ref))?;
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
