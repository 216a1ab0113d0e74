//! `kcompat diff`.

use anyhow::{Result, anyhow};
use kcompat::{diff::Diff, kernel::Kernel, layout::Query, report::diff::View};

use crate::{args, console, output, progress::Progress, show, sources, status::Status};

pub fn run(args: &args::Diff) -> Result<Status> {
    let queries = args
        .names
        .iter()
        .map(|name| Query::parse(name))
        .collect::<Result<Vec<_>>>()?;
    let mut set = sources::open_pair([&args.old, &args.new], &args.overlay)?;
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
    let view = View {
        kernels: &set.kernels,
        diff: &diff,
        all_changes: args.all_changes,
    };
    let status = output::deliver(&args.output, true, &errors, |format| {
        view.render(&errors, format)
    });
    let has_changes = !diff.entries.is_empty();
    if !has_changes && !diff.unknown.is_empty() {
        console::note("nothing changed that can be seen, and some names could not be compared");
    }
    // Freeing a whole kernel's changes one by one would take a tenth of the run.
    std::mem::forget(diff);
    Ok(if has_changes {
        status.max(Status::No)
    } else {
        status
    })
}
