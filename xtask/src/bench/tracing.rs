//! Benchmarks `trace` against bpftrace in one guest, where `xtask/guest/bench/run` measures both.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::measure::{median, ratio};
use crate::lab::Guest;
use crate::process::shell_line;
use crate::{files, reads, workspace};

/// The kernel series that matches Debian's bpftrace.
const SERIES: &str = "6.1";
const ROUNDS: usize = 7;

pub(super) fn run(kcompat: &Path, output: &mut dyn Write) -> Result<()> {
    let script = workspace::root().join("xtask/guest/bench/run");
    let guest = Guest::new(SERIES)?
        .program(kcompat)
        .time_limit(Duration::from_secs(3600));
    let outcome = guest.run(&shell_line([
        script.to_string_lossy(),
        ROUNDS.to_string().into(),
    ]))?;
    ensure!(outcome.status == 0, "{}", outcome.stderr);
    let text = |name: &str| files::read_text(&outcome.out.join(name));
    let column = |name: &str, index: usize| -> Result<Vec<f64>> {
        text(name)?
            .lines()
            .map(|line| {
                Ok(line
                    .split(' ')
                    .nth(index)
                    .context("a figure is missing")?
                    .parse()?)
            })
            .collect()
    };
    ensure_same_values(&text)?;

    writeln!(
        output,
        "| Work | Peer | Its figure | kcompat | Peer over kcompat |\n|---|---|---|---|---|"
    )?;
    let mut row = |work: &str, peer: &str, unit: &str, theirs: Vec<f64>, ours: Vec<f64>| {
        writeln!(
            output,
            "| {work} | {peer} | {:.2} {unit} | {:.2} {unit} | {} |",
            median(&theirs),
            median(&ours),
            ratio(&theirs, &ours)
        )
    };
    let seconds = |name: &str| {
        column(&format!("{name}.start"), 0)
            .map(|all| all.iter().take(ROUNDS).map(|micros| micros / 1e6).collect())
    };
    row(
        "Start to attached, perf",
        "bpftrace",
        "s",
        seconds("bpftrace")?,
        seconds("kcompat")?,
    )?;
    row(
        "Start to attached, all five probes",
        "bpftrace, perf alone",
        "s",
        seconds("bpftrace")?,
        seconds("all")?,
    )?;
    let added = |name: &str, call: usize| -> Result<Vec<f64>> {
        let plain = median(&column("none.cost", call)?);
        Ok(column(&format!("{name}.cost"), call)?
            .iter()
            .map(|traced| (traced - plain) / 1e3)
            .collect())
    };
    row(
        "Added to a perf read",
        "bpftrace",
        "µs",
        added("bpftrace", 0)?,
        added("kcompat", 0)?,
    )?;
    row(
        "Added to an unrelated `read`",
        "an empty program",
        "µs",
        added("idle", 1)?,
        added("all", 1)?,
    )?;
    row(
        "Added to an unrelated `ioctl`",
        "an empty program",
        "µs",
        added("idle", 2)?,
        added("all", 2)?,
    )?;

    let memory = column("million.memory", 0)?;
    let (first, last) = (
        memory.first().context("no figures")? / 1024.0,
        memory.last().context("no figures")? / 1024.0,
    );
    writeln!(
        output,
        "\nA million reads: {}, with {first:.1} MiB of heap after a tenth and {last:.1} MiB at the end.\n",
        text("summary")?.trim()
    )?;

    writeln!(
        output,
        "| Program | Instructions | On its shortest path |\n|---|---|---|"
    )?;
    let mut programs = BTreeSet::new();
    for file in files::list(&outcome.out)?
        .iter()
        .filter(|file| files::has_extension(file, "code"))
    {
        let (name, _) = files::name(file)?.rsplit_once('-').context("no id")?;
        let name = name.replace("all-", "kcompat ").replace('-', " ");
        programs.insert((name, count_instructions(&files::read_text(file)?)));
    }
    programs.iter().try_for_each(|(name, (all, shortest))| {
        writeln!(output, "| {name} | {all} | {shortest} |")
    })?;
    Ok(())
}

/// Fails unless kcompat recorded every value that its reader got, and bpftrace printed the first
/// word of each read.
fn ensure_same_values(text: &dyn Fn(&str) -> Result<String>) -> Result<()> {
    let mut recorded = reads::parse(&text("kcompat.values")?)?;
    recorded.retain(|line| line["type"] == "read");
    reads::compare(&reads::parse_reader(&text("kcompat.reader")?)?, &recorded)?;
    let (calls, printed) = (
        reads::parse_reader(&text("bpftrace.reader")?)?,
        text("bpftrace.values")?,
    );
    let words: Vec<u64> = printed
        .lines()
        .filter_map(|line| line.split(' ').nth(7)?.parse().ok())
        .collect();
    let shared = calls.iter().filter(|call| {
        call["values"][0]
            .as_u64()
            .is_some_and(|value| words.contains(&value))
    });
    ensure!(
        words.len() == calls.len() && shared.count() > 0,
        "bpftrace printed {} of {} reads",
        words.len(),
        calls.len()
    );
    Ok(())
}

/// Returns the number of instructions in a bpftool listing, and the length of the shortest path to
/// an exit.
fn count_instructions(listing: &str) -> (usize, usize) {
    let numbered = listing
        .lines()
        .filter_map(|line| line.trim().split_once(": ("));
    let code: BTreeMap<usize, &str> = numbered
        .filter_map(|(at, text)| Some((at.parse().ok()?, text)))
        .collect();
    let (mut unvisited, mut queue) = (code.clone(), VecDeque::from([(0, 1)]));
    while let Some((at, steps)) = queue.pop_front() {
        let Some(text) = unvisited.remove(&at) else {
            continue;
        };
        if text.ends_with(" exit") {
            return (code.len(), steps);
        }
        let jump = text
            .split_once("goto pc")
            .and_then(|(_, offset)| (at + 1).checked_add_signed(offset.parse().ok()?));
        let fall_through = code
            .range(at + 1..)
            .next()
            .map(|(&next, _)| next)
            .filter(|_| !text.contains(") goto"));
        queue.extend(
            jump.into_iter()
                .chain(fall_through)
                .map(|next| (next, steps + 1)),
        );
    }
    (code.len(), code.len())
}
