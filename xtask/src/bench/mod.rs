//! Benchmarks kcompat against comparable tools, on the same input and in the same run.
//! `docs/performance.md` describes the method.

mod answers;
mod boot;
mod measure;
mod newest;
mod offline;
mod tracing;

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::{dist, system};

const PEERS: &[&str] = &[
    "bpftool",
    "bpftrace",
    "diffutils",
    "dpkg",
    "pahole",
    "time",
    "util-linux",
    "zstd",
];

/// The command line of `cargo xtask bench`.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// Run only this part of the benchmark
    part: Option<Part>,
    /// Measure this binary instead of building the release binary
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Part {
    Offline,
    Boot,
    Tracing,
}

/// Runs the benchmarks and writes the results as Markdown. Fails if two tools disagree.
pub fn run(options: Options, output: &mut dyn Write) -> Result<()> {
    system::require(PEERS)?;
    let kcompat = options
        .binary
        .map_or_else(dist::binary, |path| Ok(path.canonicalize()?))?;
    let is_wanted = |part| options.part.is_none_or(|wanted| wanted == part);
    if is_wanted(Part::Offline) {
        offline::run(&kcompat, output)?;
    }
    if is_wanted(Part::Boot) {
        boot::run(&kcompat, output)?;
    }
    if is_wanted(Part::Tracing) {
        tracing::run(&kcompat, output)?;
    }
    Ok(())
}
