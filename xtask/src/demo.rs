//! An end-to-end demo: `show`, `check`, and `trace` in a guest.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::lab::{self, Guest};
use crate::process::{Run, SHORT, shell_line};
use crate::reads;
use crate::{files, system, workspace};

const TRACED_SERIES: &str = "6.12";

/// The reader is quiet because its output would interleave with the table.
const LIVE_TRACE: &str = "kcompat trace --probe uverbs -- \
                          uverbs-reader --quiet early read:2 cached:3 bad-buffer";
const RECORDED_TRACE: &str = "kcompat trace --probe uverbs -o reads.jsonl -- \
                              uverbs-reader --device kctest1 \
                              early read:2 cached:1 read:0 read:8191 bad-buffer >reader.jsonl";

/// Runs the demo. Fails if a command fails, or if a recorded read differs from the reader's.
pub fn run(out: &mut impl Write) -> Result<()> {
    system::require(lab::PACKAGES)?;
    let kcompat = workspace::build_kcompat()?;
    lab::prepare(&lab::MAIN_SERIES)?;

    writeln!(out, "\n# How is the struct laid out across kernels?")?;
    let page = workspace::metadata()?.target_directory.join("page.html");
    let report = format!("html={}", page.display());
    let show = [
        "show",
        "rdma_port_counter",
        "-k",
        "bundled",
        "--report",
        &report,
    ];
    show_command(out, &kcompat, &show)?;

    writeln!(out, "\n# Will the probe work on them?")?;
    let mut check = vec!["check".to_owned(), "--builtin".to_owned()];
    for series in lab::MAIN_SERIES {
        let folder = Guest::new(series)?.kernel_folder()?;
        check.extend(["-k".to_owned(), folder.display().to_string()]);
    }
    show_command(out, &kcompat, &check)?;

    let guest = Guest::new(TRACED_SERIES)?.program(kcompat);
    writeln!(
        out,
        "\n# Who reads the counters? In a guest with {}:",
        guest.release()
    )?;
    out.flush()?;
    let outcome = guest.stream(&guest_script())?;
    ensure!(
        outcome.status == 0,
        "the trace failed with status {}",
        outcome.status
    );

    let reader = reads::parse_reader(&files::read_text(&outcome.out.join("reader.jsonl"))?)?;
    let recorded = reads::parse_recording(&files::read_text(&outcome.out.join("reads.jsonl"))?)?;
    writeln!(out, "\n# Is the recording what the reader got?")?;
    side_by_side(out, &reader, &recorded)?;
    reads::compare(&reader, &recorded)?;
    writeln!(
        out,
        "\nAll {} reads are equal, in every value.",
        reader.len()
    )?;
    Ok(())
}

fn show_command(out: &mut impl Write, kcompat: &Path, args: &[impl AsRef<str>]) -> Result<()> {
    writeln!(out, "$ kcompat {}", shell_line(args))?;
    out.flush()?;
    Command::new(kcompat)
        .args(args.iter().map(AsRef::as_ref))
        .run(SHORT)
}

/// Returns a script that runs both traces in one boot. It merges stderr into stdout to keep their
/// order.
fn guest_script() -> String {
    let echo_and_run = |command| {
        let echo = shell_line(["echo", &format!("$ {command}")]);
        format!("{echo}\n{command}")
    };
    let (live, recorded) = (echo_and_run(LIVE_TRACE), echo_and_run(RECORDED_TRACE));
    format!("set -e\nexec 2>&1\ncd \"$OUT\"\n{live}\necho\n{recorded}\n")
}

fn side_by_side(out: &mut impl Write, reader: &[Value], recorded: &[Value]) -> Result<()> {
    let cell = |read: Option<&Value>| read.map_or("nothing".to_owned(), reads::summary);
    let width = reader
        .iter()
        .map(|read| reads::summary(read).len())
        .max()
        .unwrap_or(0);
    writeln!(out, "{:width$}      RECORDING", "READER")?;
    for pair in reads::pair(reader, recorded) {
        let sign = if pair.difference().is_none() {
            "=="
        } else {
            "!="
        };
        writeln!(
            out,
            "{:width$}  {sign}  {}",
            cell(pair.reader),
            cell(pair.recorded)
        )?;
    }
    Ok(())
}
