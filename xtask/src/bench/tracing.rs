//! Benchmarks `trace` against bpftrace. The scripts in `xtask/guest/bench` measure both in a guest.

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::measure::{median, ratio};
use super::newest;
use crate::lab::{Guest, Outcome};
use crate::process::{Run, SHORT, shell_line};
use crate::{files, reads, workspace};

/// The kernel series that matches the host's bpftrace.
const SERIES: &str = "6.1";
const ROUNDS: usize = 5;
/// The scripts' names for the host's bpftrace, and for that of Debian's newest suite.
const PEERS: [&str; 2] = ["bpftrace", "newest"];
/// Their names for the runs of kcompat, with the probes of each.
const SELECTIONS: [(&str, &str); 2] = [("perf", "perf"), ("all", "all five probes")];

/// The columns of `cost-reader`.
const PERF_READ: usize = 0;
const UNRELATED: [(usize, &str); 2] = [(1, "read"), (2, "ioctl")];

pub(super) fn run(kcompat: &Path, output: &mut dyn Write) -> Result<()> {
    let guest = Guest::new(SERIES)?
        .program(kcompat)
        .time_limit(Duration::from_secs(3600));
    let mut versions = Vec::new();
    for mut bpftrace in [Command::new("bpftrace"), newest_bpftrace()?] {
        versions.push(bpftrace.arg("--version").capture(SHORT)?.trim().to_owned());
    }
    let times = Figures::of("times.sh", &guest)?;
    times.ensure_same_values()?;
    let costs = Figures::of("costs.sh", &guest.count_instructions())?;

    let peers = versions.join(" | ");
    writeln!(
        output,
        "| Work | {peers} | kcompat | The faster peer over kcompat |"
    )?;
    writeln!(output, "|---|---|---|---|---|")?;
    let mut row = |work: &str, theirs: [Result<Vec<f64>>; 2], ours: Vec<f64>| -> Result<()> {
        let [older, newer] = theirs;
        let (older, newer) = (older?, newer?);
        let figures = [&older, &newer, &ours].map(|rounds| median(rounds));
        let faster = if figures[0] <= figures[1] {
            older
        } else {
            newer
        };
        let figures = figures.map(|figure| format!("{figure:.0}")).join(" | ");
        Ok(writeln!(
            output,
            "| {work} | {figures} | {} |",
            ratio(&faster, &ours)
        )?)
    };
    for (name, probes) in SELECTIONS {
        row(
            &format!("Start to attached, {probes}, ms"),
            PEERS.map(|peer| times.start_ms(peer)),
            times.start_ms(name)?,
        )?;
    }
    for (name, probes) in SELECTIONS {
        row(
            &format!("Instructions added to a perf read, {probes}"),
            PEERS.map(|peer| costs.added(peer, PERF_READ)),
            costs.added(name, PERF_READ)?,
        )?;
    }

    writeln!(
        output,
        "\n| Instructions | Untraced | Added by an empty program | Added by kcompat | kcompat over the empty one |\n|---|---|---|---|---|"
    )?;
    for (call, name) in UNRELATED {
        let (empty, ours) = (costs.added("empty", call)?, costs.added("all", call)?);
        writeln!(
            output,
            "| An unrelated `{name}` | {:.0} | {:.0} | {:.0} | {} |",
            median(&costs.column("none.cost", call)?),
            median(&empty),
            median(&ours),
            ratio(&ours, &empty)
        )?;
    }

    let kib = times.column("million.memory", 0)?;
    let (first, last) = kib.first().zip(kib.last()).context("no figures")?;
    writeln!(
        output,
        "\nA million reads: {}, with {:.1} MiB of heap after a tenth and {:.1} MiB at the end.\n",
        times.text("summary")?.trim(),
        first / 1024.0,
        last / 1024.0
    )?;
    Ok(())
}

fn newest_bpftrace() -> Result<Command> {
    newest::command("bpftrace", "bpftrace")
}

/// The files that one script wrote.
struct Figures(Outcome);

impl Figures {
    fn of(script: &str, guest: &Guest) -> Result<Self> {
        let (script, newest) = (
            workspace::guest_source("bench").join(script),
            newest_bpftrace()?,
        );
        let rounds = ROUNDS.to_string();
        let words = [script.as_os_str(), rounds.as_ref(), newest.get_program()];
        let words = words.into_iter().chain(newest.get_args());
        let outcome = guest.run(&shell_line(words.map(|word| word.to_string_lossy())))?;
        ensure!(outcome.status == 0, "{}", outcome.stderr);
        Ok(Self(outcome))
    }

    fn text(&self, name: &str) -> Result<String> {
        files::read_text(&self.0.out.join(name))
    }

    fn column(&self, name: &str, index: usize) -> Result<Vec<f64>> {
        let figure = |line: &str| {
            let word = line.split(' ').nth(index);
            Ok(word.context("a figure is missing")?.parse()?)
        };
        self.text(name)?.lines().map(figure).collect()
    }

    fn start_ms(&self, tracer: &str) -> Result<Vec<f64>> {
        let micros = self.column(&format!("{tracer}.start"), 0)?;
        Ok(micros.iter().take(ROUNDS).map(|time| time / 1e3).collect())
    }

    /// Returns what `tracer` added to a call in each round.
    fn added(&self, tracer: &str, call: usize) -> Result<Vec<f64>> {
        let plain = median(&self.column("none.cost", call)?);
        let traced = self.column(&format!("{tracer}.cost"), call)?;
        Ok(traced.iter().map(|cost| cost - plain).collect())
    }

    /// Fails unless kcompat recorded every value that its reader got, and each bpftrace printed the
    /// first word of each read.
    fn ensure_same_values(&self) -> Result<()> {
        let calls_under = |tracer| reads::parse_reader(&self.text(&format!("{tracer}.reader"))?);
        let mut recorded = reads::parse(&self.text("perf.values")?)?;
        recorded.retain(|line| line["type"] == "read");
        reads::compare(&calls_under("perf")?, &recorded)?;
        for peer in PEERS {
            let (calls, printed) = (calls_under(peer)?, self.text(&format!("{peer}.values"))?);
            let words: Vec<u64> = printed
                .lines()
                .filter_map(|line| line.split(' ').nth(7)?.parse().ok())
                .collect();
            let mut firsts = calls.iter().filter_map(|call| call["values"][0].as_u64());
            ensure!(
                words.len() == calls.len() && firsts.any(|value| words.contains(&value)),
                "{peer} printed {} of {} reads",
                words.len(),
                calls.len()
            );
        }
        Ok(())
    }
}
