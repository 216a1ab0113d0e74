//! The `kcompat` command: flags in, results and an exit status out.

mod allocator;
mod args;
mod check;
mod config;
mod console;
mod diff;
#[cfg(target_os = "linux")]
mod doctor;
mod downloads;
mod guest;
mod import;
mod kernels;
mod lock;
mod manual;
mod output;
mod progress;
mod report;
mod run;
mod show;
mod sources;
mod status;
#[cfg(target_os = "linux")]
mod top;
#[cfg(target_os = "linux")]
mod trace;

use std::{
    env,
    ffi::OsString,
    process::ExitCode,
    sync::{Arc, atomic::AtomicBool},
};

use anyhow::Result;
use clap::Parser as _;

use crate::{
    args::{Cli, Command},
    status::{Status, wrapper},
};

fn main() -> ExitCode {
    let words: Vec<_> = env::args_os().collect();
    let failure = if wraps_a_command(&words) {
        wrapper::FAILED
    } else {
        Status::Error.code()
    };
    kcompat_btf::blob::guard_mapped_files(failure);
    let code = match Cli::try_parse_from(words) {
        Ok(cli) => run(&cli).unwrap_or_else(|error| {
            console::error(&format!("{error:#}"));
            failure
        }),
        Err(usage) => {
            let _ = usage.print();
            if usage.use_stderr() { failure } else { 0 }
        }
    };
    code.into()
}

fn run(cli: &Cli) -> Result<u8> {
    // With a handler, a write past `ulimit -f` fails with EFBIG and does not kill the process.
    #[cfg(target_os = "linux")]
    signal_hook::flag::register(
        signal_hook::consts::SIGXFSZ,
        Arc::new(AtomicBool::default()),
    )?;
    if cli.verbose {
        console::enable_log();
    }
    if matches!(
        cli.command,
        Command::Show(_) | Command::Diff(_) | Command::Check(_)
    ) {
        // This thread then works too, which spares a short run every handover.
        rayon::ThreadPoolBuilder::new()
            .use_current_thread()
            .build_global()?;
    }
    let status = match &cli.command {
        Command::Show(args) => show::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Check(args) => check::run(args),
        Command::Run(args) => run::run(args),
        Command::Lock(args) => lock::run(args),
        Command::Kernels(args) => kernels::run(args),
        Command::Import(args) => import::run(args),
        Command::Report(args) => report::run(args),
        Command::Completions { shell } => manual::completions(*shell),
        Command::ManPages { folder } => manual::pages(folder),
        #[cfg(target_os = "linux")]
        Command::Trace(args) => return trace::run(args),
        #[cfg(target_os = "linux")]
        Command::Top(args) => top::run(args),
        #[cfg(target_os = "linux")]
        Command::Doctor(args) => doctor::run(args),
        #[cfg(not(target_os = "linux"))]
        Command::Trace(_) | Command::Top(_) | Command::Doctor(_) => {
            anyhow::bail!("tracing needs Linux")
        }
    };
    if let Some(overflow) = kcompat_kernel::Cache::from_env().tidy() {
        console::note(&format!(
            "this run used {} MiB of cache, and only {} MiB are kept, so the next will unpack \
             kernels again; make room on the disk, or raise KCOMPAT_CACHE_MIB",
            overflow.used_bytes.div_ceil(1 << 20),
            overflow.limit_bytes >> 20
        ));
    }
    kcompat_btf::blob::check_mapped_files()?;
    status.map(Status::code)
}

/// Whether this is `trace -- COMMAND`. It is needed before parsing, since usage errors also exit with 125.
fn wraps_a_command(words: &[OsString]) -> bool {
    let subcommand = words
        .iter()
        .skip(1)
        .find(|word| !word.as_encoded_bytes().starts_with(b"-"));
    subcommand.is_some_and(|word| word == "trace")
        && words.iter().rev().skip(1).any(|word| word == "--")
}
