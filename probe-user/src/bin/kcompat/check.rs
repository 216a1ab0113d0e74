//! `kcompat check`.

use anyhow::{Result, bail};
use kcompat::{
    check::{self, Verdict},
    report,
};
use rayon::prelude::*;

use crate::{
    args::Check,
    output,
    sources::{self, Otherwise},
    status::Status,
};

pub fn run(args: &Check) -> Result<Status> {
    if let Some(object) = args
        .misplaced
        .iter()
        .find(|value| value.as_encoded_bytes().ends_with(b".o"))
    {
        bail!(
            "{}: kcompat checks only its own probes; leave the object out",
            object.display()
        );
    }
    sources::refuse_misplaced(args.misplaced.first().map(AsRef::as_ref))?;
    let set = sources::open(&args.sources, Otherwise::Host)?;
    let selection = args.probes.selection();
    let outcomes: Vec<_> = set
        .kernels
        .par_iter()
        .flat_map_iter(|kernel| check::builtin(kernel, &selection))
        .collect();

    let errors = sources::report_problems(&set, &[]);
    let render = |format| report::check::render(&set.kernels, &outcomes, &errors, format);
    let delivered = output::deliver(&args.output, !set.kernels.is_empty(), &errors, render);

    // By findings, so that a warning is denied even where the verdict is unknown.
    let findings = outcomes.iter().flat_map(|outcome| &outcome.findings);
    let statuses = findings.map(|finding| match finding.verdict {
        Verdict::Fail => Status::No,
        Verdict::Warn if args.deny_warnings => Status::No,
        Verdict::Unknown if !args.allow_unknown => Status::Unknown,
        _ => Status::Done,
    });
    Ok(statuses.fold(delivered, Status::max))
}
