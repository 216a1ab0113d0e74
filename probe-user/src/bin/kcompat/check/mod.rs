//! `kcompat check`.

mod baseline;
mod booting;
mod builtin;
mod job;

use std::{collections::HashSet, env, path::PathBuf};

use anyhow::{Result, anyhow, ensure};
use kcompat_check::{Inputs, Rule, Shipment};
use kcompat_compare::lock::Lock;
use kcompat_kernel::Kernel;
use kcompat_report::{
    CheckResult, Code, Conclusion, ExitPolicy,
    verdicts::{self, CheckView},
};
use kcompat_trace::Selection;
use rayon::prelude::*;

use self::{baseline::BaselineFile, booting::Booter, job::Job};
use crate::{
    args::{Check, Network, Sources},
    config::Config,
    console, output,
    progress::Progress,
    sources::{self, DefaultKernels},
    status::Status,
};

pub fn run(args: &Check) -> Result<Status> {
    let mut config = Config::find(&args.config)?;
    let sources = config.sources(&args.sources);
    let baseline = BaselineFile::open(args, &config)?;
    let (job, mut problems) = job(args, &mut config)?;
    let is_builtin_alone = job.objects.is_empty() && job.lock.is_none() && problems.is_empty();
    if sources.kernels.is_empty() && !is_builtin_alone {
        problems.push(anyhow!("say which kernels to check, with -k (such as `-k bundled` or `-k host`) or in kcompat.toml"));
        problems
            .iter()
            .for_each(|problem| console::error(&format!("{problem:#}")));
        return Ok(Status::Error);
    }
    let booter = Booter::new(&args.booting, config.boot);
    let needs_images = booter.is_required() && job.has_programs();
    let set = sources::open_to_boot(&sources, DefaultKernels::Host, needs_images)?;
    output::refuse_to_overwrite(&args.output, &sources::paths(&set))?;

    let progress = Progress::of("checking", set.kernels.len());
    let judge = |kernel: &Kernel| match job.has_programs() {
        true => booter.with_runner(kernel, &progress, |runner| job.run(kernel, runner)),
        false => (job.run(kernel, None), None),
    };
    let (judged, notices): (Vec<_>, Vec<_>) = (set.kernels.par_iter())
        .map(|kernel| progress.after(kernel.visit(judge)))
        .unzip();
    drop(progress);
    problems.extend(booting::report(notices.into_iter().flatten()));
    let (mut results, mut objects) = (Vec::new(), Vec::new());
    for judgements in judged {
        match judgements {
            Ok((of_programs, of_objects)) => {
                results.extend(of_programs);
                objects.extend(of_objects);
            }
            Err(problem) => problems.push(problem),
        }
    }

    let errors = sources::report_problems(&set, &problems);
    // After a read error, an unmatched entry may be meant for the unreadable input.
    let mut warnings = if errors.is_empty() {
        let entries = unmatched_entries(args, &config, &job, &set.kernels, &results);
        entries
            .into_iter()
            .chain(unjudged_objects(&job, &results))
            .collect()
    } else {
        Vec::new()
    };
    warnings.extend(job.warnings.iter().cloned());
    let has_baseline = baseline.is_some();
    if let Some(baseline) = baseline {
        let is_complete = errors.is_empty();
        warnings.extend(baseline.apply(&set.kernels, &mut results, &objects, is_complete)?);
    }
    warnings
        .iter()
        .for_each(|warning| console::warning(warning));
    warnings.extend(set.warnings.iter().cloned());
    let view = CheckView {
        kernels: &set.kernels,
        results: &results,
        objects: &objects,
        errors: &errors,
        warnings: &warnings,
        folder: &env::current_dir().unwrap_or_default(),
        lists_loads: args.booting.stats,
        lists_all: args.all,
        has_baseline,
        policy: ExitPolicy {
            deny_warnings: args.deny_warnings || config.deny_warnings,
            allow_unknown: args.allow_unknown || config.allow_unknown,
        },
    };
    let delivered = output::deliver(&args.output, !results.is_empty(), &errors, |format| {
        verdicts::render(&view, format)
    });
    let answer = match view.policy.for_run(&results, &objects, &warnings) {
        Conclusion::Pass => Status::Success,
        Conclusion::Inconclusive => Status::Unknown,
        Conclusion::Fail => Status::Failure,
    };
    sources::leave_open(set);
    Ok(delivered.max(answer))
}

/// Returns a warning for each object whose architecture matches no kernel of the run.
fn unjudged_objects(job: &Job, results: &[CheckResult]) -> impl Iterator<Item = String> {
    let is_for_its_kernel = |result: &&CheckResult| {
        !(result.findings.iter()).any(|finding| finding.code == Code::ArchOther)
    };
    let judged: HashSet<_> = (results.iter().filter(is_for_its_kernel))
        .map(|result| &result.subject)
        .collect();
    (job.objects.iter())
        .filter(move |object| !judged.contains(&object.name))
        .map(|object| {
            format!(
                "{}: no kernel of the run is of its architecture, so it was not checked",
                object.name
            )
        })
}

/// Whether the command line names inputs, which then replace the config's.
fn replaces_config(args: &Check) -> bool {
    !args.objects.is_empty() || args.lock.is_some() || args.builtin || args.probes.are_named()
}

/// Returns a warning for each config entry that had no effect.
///
/// When flags replace the config's inputs, an entry for those inputs is not a mistake. They
/// are opened to find that out, but only if some entry matched nothing in this run.
fn unmatched_entries(
    args: &Check,
    config: &Config,
    job: &Job,
    kernels: &[Kernel],
    results: &[CheckResult],
) -> Vec<String> {
    let beside = |listed: &Job, listed_kernels: &[Kernel]| {
        let run = Inputs {
            objects: &job.objects,
            kernels,
        };
        let rows = listed.rows().collect();
        let listed = Inputs {
            objects: &listed.objects,
            kernels: listed_kernels,
        };
        job.policy.unmatched(run, results, listed, rows)
    };
    if beside(&Job::default(), &[]).is_empty() {
        return Vec::new();
    }
    let mut listed = Job::default();
    if replaces_config(args) {
        listed.objects = open_objects(&config.objects().unwrap_or_default()).objects;
        listed.lock = config.lock.as_ref().and_then(|path| Lock::open(path).ok());
        listed.builtin = config.builtin.then(Selection::default);
    }
    let replaced =
        (!args.sources.kernels.is_empty() && !config.kernels.is_empty()).then(|| Sources {
            kernels: config.kernels.clone(),
            overlay: Vec::new(),
            network: Network {
                offline: true,
                refresh: false,
            },
        });
    let set = replaced.and_then(|sources| sources::open(&sources, DefaultKernels::Host).ok());
    let set = set.unwrap_or_default();
    // Nothing is downloaded just for a warning, and an entry may be meant for what is not cached.
    if !set.problems.is_empty() && sources::has_name(&config.kernels) {
        return Vec::new();
    }
    let unmatched = beside(&listed, &set.kernels);
    unmatched.iter().map(ToString::to_string).collect()
}

/// Opens the inputs, and returns them with the errors of those that are unreadable.
fn job(args: &Check, config: &mut Config) -> Result<(Job, Vec<anyhow::Error>)> {
    let is_bare = !replaces_config(args);
    let (paths, lock, builtin) = if is_bare {
        let is_listed = !config.objects.is_empty() || config.lock.is_some() || config.builtin;
        ensure!(
            is_listed || config.name.is_none(),
            "{} lists nothing to check; add objects, lock or builtin",
            config.name.as_deref().unwrap_or_default()
        );
        (
            config.objects()?,
            config.lock.clone(),
            config.builtin || !is_listed,
        )
    } else {
        (
            args.objects.clone(),
            args.lock.clone(),
            args.builtin || args.probes.are_named(),
        )
    };
    let config_file = config.name.as_ref().map(PathBuf::from);
    let inputs = [&paths[..], lock.as_slice(), config_file.as_slice()].concat();
    output::refuse_to_overwrite(&args.output, &inputs)?;
    let Shipment {
        mut objects,
        errors: mut problems,
        warnings,
    } = open_objects(&paths);
    if let Some(loader) = args.loader.or(config.loader) {
        objects
            .iter_mut()
            .for_each(|object| object.set_loader(loader));
    }
    let lock = lock.and_then(|path| {
        Lock::open(&path)
            .map_err(|problem| problems.push(problem))
            .ok()
    });

    let mut policy = std::mem::take(&mut config.policy);
    policy.lists_relocations = args.relocations;
    policy.globals.extend(
        args.global
            .iter()
            .map(|setting| Rule::everywhere(FLAG.to_owned(), setting.clone())),
    );
    policy.ensure_values_fit(&objects)?;
    // With the config's own objects these are errors, since the verdicts would ignore the entries.
    let unmatched = policy.unmatched_in(&objects.iter().collect::<Vec<_>>());
    let unmatched: Vec<_> = (unmatched.iter())
        .filter(|entry| (is_bare || entry.place == FLAG) && problems.is_empty())
        .map(ToString::to_string)
        .collect();
    ensure!(unmatched.is_empty(), "{}", unmatched.join("\n"));
    let builtin = builtin.then(|| args.probes.selection());
    Ok((
        Job {
            objects,
            lock,
            depth: args.depth.or(config.depth),
            builtin,
            policy,
            warnings,
        },
        problems,
    ))
}

const FLAG: &str = "--global";

fn open_objects(paths: &[PathBuf]) -> Shipment {
    let open = |path: &PathBuf| {
        let text = path.to_string_lossy();
        let is_kernel = !path.exists()
            && (matches!(&*text, "host" | "bundled")
                || text.starts_with(|first: char| first.is_ascii_digit())
                || text.contains(['*', '='])
                || sources::has_name(&[path.into()]));
        match sources::refuse_misplaced(is_kernel.then_some(path.as_os_str())) {
            Ok(()) => Shipment::open(path),
            Err(error) => Shipment {
                errors: vec![error],
                ..Shipment::default()
            },
        }
    };
    let (mut all, mut names) = (Shipment::default(), HashSet::new());
    let distinct =
        (paths.par_iter().enumerate()).filter(|&(index, path)| !paths[..index].contains(path));
    for mut shipment in distinct.map(|(_, path)| open(path)).collect::<Vec<_>>() {
        // A file may be given beside its folder.
        (shipment.objects).retain(|object| names.insert(object.name.clone()));
        all.objects.extend(shipment.objects);
        all.errors.extend(shipment.errors);
        all.warnings.extend(shipment.warnings);
    }
    all
}
