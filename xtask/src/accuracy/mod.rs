//! Holds `check`'s predictions against booted kernels, on the kernel's own BPF selftests.
//! `docs/accuracy.md` describes the method.
//!
//! `selftests` compiles the programs, `answers` asks kcompat about them, and `score` counts.

mod answers;
mod score;
mod selftests;

use std::collections::BTreeSet;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use self::score::Score;
use crate::lab::Arch;
use crate::{debian, files, system, workspace};

const KERNELS: [&str; 6] = [
    "5.10",
    "6.1",
    "6.12",
    "newest",
    "6.12-arm64",
    "newest-arm64",
];
const PACKAGES: &[&str] = &["qemu-system-arm", "qemu-system-x86"];

/// The command line of `cargo xtask accuracy`.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// The kernels to predict and to boot
    #[arg(value_name = "SERIES[-arm64]", default_values = KERNELS)]
    kernels: Vec<String>,
    /// The series whose selftests to compile
    #[arg(long, value_name = "SERIES", default_value = "newest")]
    selftests: String,
    /// Take only every Nth source file
    #[arg(long, value_name = "N", default_value = "1")]
    every: NonZeroUsize,
    /// Measure this binary instead of building kcompat
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

/// Writes the figures as Markdown, and each row that is not right to `target/accuracy.tsv`. Fails
/// if the figures miss a mark.
pub fn run(options: Options, output: &mut dyn Write) -> Result<()> {
    system::require(PACKAGES)?;
    let kcompat = match options.binary {
        Some(path) => path.canonicalize()?,
        None => workspace::build_kcompat()?,
    };
    let mut kernels = Vec::new();
    for name in &options.kernels {
        let (series, arch) = Arch::split(name);
        let objects = selftests::compile(&kcompat, &options.selftests, arch, options.every)?;
        kernels.push((
            debian::kernel_for(series, arch.name(), arch.name())?,
            objects,
        ));
    }
    let answers = answers::ask_all(&kcompat, &kernels)?;

    let rows = || answers.iter().flatten();
    let works = rows().filter(|row| row.has_loaded == Some(true));
    let works: BTreeSet<_> = works.map(answers::Row::name).collect();
    writeln!(output, "{}", Score::HEADER)?;
    for ((kernel, _), rows) in kernels.iter().zip(&answers) {
        writeln!(output, "{}", Score::of(rows, &works).line(&kernel.release))?;
    }
    let total = Score::of(rows(), &works);
    writeln!(output, "{}", total.line("All"))?;

    let list = workspace::metadata()?.target_directory.join("accuracy.tsv");
    files::write(&list, score::disagreements(rows(), &works))?;
    eprintln!("xtask: the rows that differ are in {}", list.display());
    let missed = total.missed_marks();
    ensure!(
        missed.is_empty(),
        "the predictions miss these marks: {}",
        missed.join("; ")
    );
    Ok(())
}
