//! Benchmarks kcompat against comparable tools, on the same input and in the same run.
//! `docs/performance.md` describes the method.

mod answers;
mod measure;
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
    Tracing,
}

/// Runs the benchmarks and writes the results as Markdown. Fails if two tools disagree.
pub fn run(options: Options, output: &mut dyn Write) -> Result<()> {
    system::require(PEERS)?;
    let kcompat = options
        .binary
        .map_or_else(dist::binary, |path| Ok(path.canonicalize()?))?;
    if options.part != Some(Part::Tracing) {
        offline::run(&kcompat, output)?;
    }
    if options.part != Some(Part::Offline) {
        tracing::run(&kcompat, output)?;
    }
    Ok(())
}
