//! `cargo xtask vm`: runs one command in a guest.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::files;
use crate::lab::Guest;
use crate::process::{Run, SHORT, shell_line};

/// The command line of `cargo xtask vm`.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// The kernel series, such as 6.1, 6.12, newest or 6.12-arm64
    series: String,
    /// Leave the RDMA modules unloaded, until the command runs load-test-device
    #[arg(long)]
    no_device: bool,
    /// Do not build kcompat and put it on the guest's PATH
    #[arg(long)]
    no_kcompat: bool,
    /// How many processors the guest has
    #[arg(long, value_name = "COUNT", default_value_t = 2)]
    cpus: u32,
    /// How long the guest may run, its boot included
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    time_limit: u64,
    /// Add to the kernel's command line; may repeat
    #[arg(long, value_name = "ARG")]
    kernel_arg: Vec<String>,
    /// Keep what the command writes in $OUT in this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The command and its arguments. A single word is a bash script
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

/// Runs the command and returns its exit status.
pub fn run(options: Options) -> Result<i32> {
    let mut guest = Guest::new(&options.series)?
        .cpus(options.cpus)
        .time_limit(Duration::from_secs(options.time_limit));
    guest = options
        .kernel_arg
        .into_iter()
        .fold(guest, Guest::kernel_arg);
    if options.no_device {
        guest = guest.no_device();
    }
    if !options.no_kcompat {
        guest = guest.with_kcompat()?;
    }

    let outcome = match &options.command[..] {
        [script] => guest.stream(script)?,
        words => guest.stream(&shell_line(words))?,
    };
    if let Some(folder) = options.out {
        files::create_dir(&folder)?;
        Command::new("cp")
            .args(["--recursive", "--no-target-directory", "--"])
            .args([&outcome.out, &folder])
            .capture(SHORT)?;
    }
    Ok(outcome.status)
}
