//! Measures the run time and peak memory of commands, and summarises repeated runs.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

pub(super) fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get(sorted.len() / 2).copied().unwrap_or(f64::NAN)
}

/// Formats the median of the per-round ratios, followed by their range.
pub(super) fn ratio(numerators: &[f64], denominators: &[f64]) -> String {
    let ratios: Vec<_> = numerators
        .iter()
        .zip(denominators)
        .map(|(numerator, denominator)| numerator / denominator)
        .collect();
    let [min, max] = [f64::min, f64::max].map(|pick| ratios.iter().copied().fold(f64::NAN, pick));
    let digits = if median(&ratios) < 3.0 { 2 } else { 1 };
    format!(
        "{:.digits$} ({min:.digits$} to {max:.digits$})",
        median(&ratios)
    )
}

/// Fails if the command failed. Statuses 1 and 3 are results of kcompat and diff, not failures.
fn ensure_completed(command: &Command, status: std::process::ExitStatus) -> Result<()> {
    ensure!(
        matches!(status.code(), Some(0 | 1 | 3)),
        "{command:?}: {status}"
    );
    Ok(())
}

/// Runs the commands one after another, and returns the total time in milliseconds.
pub(super) fn time(commands: &mut [Command]) -> Result<f64> {
    let start = Instant::now();
    for command in commands {
        let status = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()?;
        ensure_completed(command, status)?;
    }
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

/// Returns `command` prefixed with `wrapper`, such as `time` or `prlimit`.
pub(super) fn wrapped(wrapper: &[&str], command: &Command) -> Command {
    let mut outer = Command::new(wrapper[0]);
    outer
        .args(&wrapper[1..])
        .arg(command.get_program())
        .args(command.get_args());
    outer.envs(
        command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    outer
}

/// Returns the command's peak resident memory in MiB, including mapped files.
pub(super) fn peak_memory(command: &Command) -> Result<f64> {
    let output = wrapped(&["time", "--format=%M"], command)
        .stdout(Stdio::null())
        .output()?;
    let kib = String::from_utf8_lossy(&output.stderr)
        .lines()
        .last()
        .context("time printed nothing")?
        .parse::<f64>()?;
    Ok(kib / 1024.0)
}

/// Returns the command's peak anonymous memory in MiB, sampled every millisecond.
pub(super) fn peak_heap(command: &mut Command) -> Result<f64> {
    let (mut child, mut peak) = (command.stdout(Stdio::null()).spawn()?, 0f64);
    loop {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kib = status.lines().find_map(|line| {
            line.strip_prefix("RssAnon:")?
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        });
        peak = peak.max(kib.unwrap_or(0.0));
        if let Some(status) = child.try_wait()? {
            return ensure_completed(command, status).map(|()| peak / 1024.0);
        }
        thread::sleep(Duration::from_millis(1));
    }
}
