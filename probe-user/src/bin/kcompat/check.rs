//! `kcompat check`.

use std::{env, path::PathBuf};

use anyhow::{Result, anyhow, ensure};
use kcompat::{
    check::{Job, Rule, Verdict},
    lock::Lock,
    program::Object,
    report::check::View,
};
use rayon::prelude::*;

use crate::{
    args::Check,
    config::Config,
    console, output,
    progress::Progress,
    sources::{self, Otherwise},
    status::Status,
};

pub fn run(args: &Check) -> Result<Status> {
    let mut config = Config::find(&args.config)?;
    let sources = config.sources(&args.sources);
    let (job, mut problems) = job(args, &mut config)?;
    let is_builtin_alone = job.objects.is_empty() && job.lock.is_none() && problems.is_empty();
    if sources.kernels.is_empty() && !is_builtin_alone {
        problems.push(anyhow!("say which kernels to check, with -k (such as `-k bundled` or `-k host`) or in kcompat.toml"));
        problems
            .iter()
            .for_each(|problem| console::error(&format!("{problem:#}")));
        return Ok(Status::Trouble);
    }
    let set = sources::open(&sources, Otherwise::Host)?;
    output::refuse_to_overwrite(&args.output, &sources::paths(&set))?;

    let (progress, mut results) = (Progress::of("checking", set.kernels.len()), Vec::new());
    let judged: Vec<_> = set
        .kernels
        .par_iter()
        .map(|kernel| progress.after(kernel.visit(|kernel| job.run(kernel))))
        .collect();
    drop(progress);
    for judgements in judged {
        match judgements {
            Ok(judgements) => results.extend(judgements),
            Err(problem) => problems.push(problem),
        }
    }

    let errors = sources::report_problems(&set, &problems);
    let view = View {
        kernels: &set.kernels,
        results: &results,
        errors: &errors,
        root: &env::current_dir().unwrap_or_default(),
        denies_warnings: args.deny_warnings || config.deny_warnings,
        allows_unknown: args.allow_unknown || config.allow_unknown,
    };
    let delivered = output::deliver(&args.output, !results.is_empty(), &errors, |format| {
        view.render(format)
    });
    // By findings, so that a warning is denied even where the verdict is unknown.
    let findings = results.iter().flat_map(|result| &result.findings);
    let statuses = findings.map(|finding| match finding.verdict {
        Verdict::Fail => Status::No,
        Verdict::Warn if view.denies_warnings => Status::No,
        Verdict::Unknown if !view.allows_unknown => Status::Unknown,
        _ => Status::Done,
    });
    Ok(statuses.fold(delivered, Status::max))
}

/// What to check, and why some of it cannot be read.
fn job(args: &Check, config: &mut Config) -> Result<(Job, Vec<anyhow::Error>)> {
    // Flags that name anything replace all that the file names.
    let is_bare =
        args.objects.is_empty() && args.lock.is_none() && !args.builtin && !args.probes.are_named();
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
    output::refuse_to_overwrite(&args.output, &[&paths[..], lock.as_slice()].concat())?;
    let (objects, mut problems) = open_objects(&paths);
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
    // The file's rules are about its own objects, so with others they may well match nothing.
    let strays = policy
        .strays(&objects)
        .into_iter()
        .filter(|&(place, _)| (is_bare || place == FLAG) && problems.is_empty());
    let strays: Vec<_> = strays
        .map(|(place, why)| format!("{place}: {why}"))
        .collect();
    ensure!(strays.is_empty(), "{}", strays.join("\n"));
    let builtin = builtin.then(|| args.probes.selection());
    Ok((
        Job {
            objects,
            lock,
            depth: args.depth.or(config.depth),
            builtin,
            policy,
        },
        problems,
    ))
}

const FLAG: &str = "--global";

fn open_objects(paths: &[PathBuf]) -> (Vec<Object>, Vec<anyhow::Error>) {
    let open = |path: &PathBuf| {
        let text = path.to_string_lossy();
        if !path.exists()
            && (matches!(&*text, "host" | "bundled")
                || text.starts_with(|first: char| first.is_ascii_digit())
                || text.contains(['*', '=']))
        {
            sources::refuse_misplaced(Some(path.as_os_str()))?;
        }
        Object::open(path)
    };
    let distinct = paths
        .par_iter()
        .enumerate()
        .filter(|&(index, path)| !paths[..index].contains(path));
    distinct.partition_map(|(_, path)| {
        open(path).map_or_else(rayon::iter::Either::Right, rayon::iter::Either::Left)
    })
}
