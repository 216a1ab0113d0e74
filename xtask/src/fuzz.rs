//! Fuzzes the parsers with libFuzzer.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::process::{LONG, Run};
use crate::{cache, files, system, test, workspace};

/// The fuzz targets, by their names in `kcompat_fuzz::run`.
const TARGETS: [&str; 12] = [
    "archive",
    "baseline",
    "btf",
    "elf",
    "image",
    "lock",
    "module",
    "object",
    "recording",
    "ring",
    "shipment",
    "text",
];

/// With an explicit `--target`, the instrumentation applies to crates but not to build scripts.
const HOST: &str = "x86_64-unknown-linux-gnu";
const INSTRUMENTATION: &[&str] = &[
    "-Cpasses=sancov-module",
    "-Cllvm-args=-sanitizer-coverage-level=4",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Cllvm-args=-sanitizer-coverage-pc-table",
    "-Cllvm-args=-sanitizer-coverage-trace-compares",
    // Makes decompressors skip their checksums.
    "--cfg=fuzzing",
];

/// The command line of `cargo xtask fuzz`.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// The fuzz targets to run [default: all]
    #[arg(value_parser = TARGETS)]
    targets: Vec<String>,
    /// How long to run each target
    #[arg(long, default_value_t = 180)]
    seconds: u64,
}

/// Runs each target in turn. Inputs and crashes stay in the lab's `fuzz` folder.
pub fn run(options: &Options) -> Result<()> {
    system::require(&[test::PACKAGES, &["g++"]].concat())?;
    let folder = cache::root()?.join("fuzz");
    files::create_dir(&folder)?;
    workspace::cargo()
        .args([
            "test",
            "--quiet",
            "--test",
            "files",
            "every_seed_is_accepted",
        ])
        .env("KCOMPAT_SEEDS", &folder)
        .capture(LONG)?;

    eprintln!("xtask: building the fuzzer");
    let fuzzer = workspace::build(
        workspace::cargo()
            .args([
                "build",
                "--package",
                "kcompat-fuzz",
                "--features",
                "fuzzer",
                "--target",
                HOST,
            ])
            .env("CARGO_ENCODED_RUSTFLAGS", INSTRUMENTATION.join("\x1f")),
    )?;
    let is_chosen = |target: &&str| {
        options.targets.is_empty() || options.targets.iter().any(|chosen| chosen == target)
    };
    for target in TARGETS.into_iter().filter(is_chosen) {
        eprintln!("xtask: fuzzing {target}");
        Command::new(&fuzzer)
            .args([
                target,
                "-timeout=20",
                "-rss_limit_mb=4096",
                "-verbosity=0",
                "-print_final_stats=1",
            ])
            .args([
                format!("-max_total_time={}", options.seconds),
                format!("-artifact_prefix={target}-"),
            ])
            .env("KCOMPAT_FUZZ_TARGET", target)
            .env("RAYON_NUM_THREADS", "1")
            .current_dir(&folder)
            .run(LONG + Duration::from_secs(options.seconds))
            .with_context(|| format!("{target} failed; its input is in {}", folder.display()))?;
    }
    Ok(())
}
