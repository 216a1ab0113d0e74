//! `kcompat run`.

use anyhow::{Context as _, Result, ensure};
use kcompat_kernel::Kernel;
use kcompat_report::View as _;
use kcompat_run::{Invocation, Outcome, Payload, RunResult, RunView};
use rayon::prelude::*;

use crate::{
    args::Run,
    console,
    guest::{self, Bootable},
    output,
    progress::Progress,
    sources::{self, DefaultKernels},
    status::Status,
};

pub fn run(args: &Run) -> Result<Status> {
    let (program, arguments) = args.command.split_first().context("give a command")?;
    let payload = Payload::collect(&Invocation {
        program,
        args: arguments,
        files: &args.file,
        env: &args.env,
    })?;
    for warning in &payload.warnings {
        console::warning(&warning.to_string());
    }
    let set = sources::open_to_boot(&args.sources, DefaultKernels::Host, args.boot)?;
    let mut inputs = sources::paths(&set);
    inputs.extend(args.file.iter().filter(|path| path.is_file()).cloned());
    inputs.push(program.into());
    output::refuse_to_overwrite(&args.output, &inputs)?;

    let progress = Progress::of("running", set.kernels.len());
    let attempt = |kernel: &Kernel| {
        let result = run_in(kernel, &payload, args);
        progress.after(result.unwrap_or_else(|error| RunResult::not_run(kernel.label(), &error)))
    };
    let results: Vec<_> = set
        .kernels
        .par_iter()
        .with_max_len(1)
        .map(attempt)
        .collect();
    drop(progress);

    let errors = sources::report_problems(&set, &[]);
    let mut status = Status::Success;
    for result in &results {
        status = status.max(match result.outcome {
            Outcome::Passed => Status::Success,
            Outcome::Failed | Outcome::TimedOut | Outcome::Panicked => Status::Failure,
            Outcome::NotRun => {
                let reason = result.reason.as_deref().unwrap_or_default();
                console::error(&format!("{}: {reason}", result.kernel));
                Status::Error
            }
        });
    }
    let view = RunView {
        kernels: &set.kernels,
        command: &args.command,
        results: &results,
        errors: &errors,
        shows_all_output: args.show_output,
    };
    let render = |format| view.render(format);
    Ok(status.max(output::deliver(
        &args.output,
        !results.is_empty(),
        &errors,
        render,
    )))
}

fn run_in(kernel: &Kernel, payload: &Payload, args: &Run) -> Result<RunResult> {
    let bootable = Bootable::new(kernel, &args.emulation)?;
    let arch = bootable.files().arch();
    ensure!(
        payload.arch == arch,
        "{} is built for {}, and the kernel for {arch}",
        payload.program.display(),
        payload.arch
    );
    // A module that is missing should not cost a boot.
    let modules = bootable.files().modules(&args.module)?;
    let mut guest = bootable.start(b"", |_| Ok(()))?;
    guest::insert_modules(&mut guest, &modules)?;
    kcompat_run::execute(payload, kernel.label(), &mut guest, args.time_limit)
}
