//! `kcompat diff`.

use anyhow::{Result, anyhow};
use kcompat_compare::{diff::Diff, view::diff::DiffView};
use kcompat_kernel::Kernel;
use kcompat_report::View as _;

use crate::{args, console, output, progress::Progress, show, sources, status::Status};

pub fn run(args: &args::Diff) -> Result<Status> {
    let queries = show::queries(&args.names)?;
    let mut set = sources::open_pair([&args.old, &args.new], &args.overlay, args.network)?;
    output::refuse_to_overwrite(&args.output, &sources::paths(&set))?;
    let kernels: &[Kernel; 2] = set.kernels[..]
        .try_into()
        .map_err(|_| anyhow!("diff takes two kernels"))?;
    let diff = Progress::unmeasured("comparing").after(Diff::new(kernels, &queries, args.depth))?;
    let missing = diff
        .not_found
        .iter()
        .map(|item| anyhow!(show::not_found(item)));
    set.problems.extend(missing);

    let errors = sources::report_problems(&set, &[]);
    let view = DiffView {
        kernels,
        diff: &diff,
        errors: &errors,
        all_changes: args.all_changes,
    };
    let has_result = queries.is_empty() || diff.not_found.len() < queries.len();
    let status = output::deliver(&args.output, has_result, &errors, |format| {
        view.render(format)
    });
    let answer = if !diff.entries.is_empty() {
        Status::Failure
    } else if !diff.unknown.is_empty() {
        console::note("nothing changed that can be seen, and some names could not be compared");
        Status::Unknown
    } else {
        Status::Success
    };
    // Freeing a whole kernel's changes one by one would take a tenth of the run.
    std::mem::forget(diff);
    sources::leave_open(set);
    Ok(status.max(answer))
}
