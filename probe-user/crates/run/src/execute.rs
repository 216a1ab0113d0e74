//! Copies a payload into a guest, and runs its command.

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    io::ErrorKind,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use kcompat_vm::{Cause, Error, Guest, Status, Stream};

use crate::{
    payload::{Entry, Payload},
    result::{Outcome, RunResult},
};

/// How much of the end of each output stream is kept.
const MAX_OUTPUT_BYTES: usize = 1 << 20;

/// Runs the payload's command in `guest`, which has booted the kernel labelled `kernel`. It is an
/// error if the command could not be started, or QEMU failed.
pub fn execute(
    payload: &Payload,
    kernel: &str,
    guest: &mut Guest,
    time_limit: Duration,
) -> Result<RunResult> {
    copy(&payload.entries, guest)?;
    let (mut stdout, mut stderr, start) = (Tail::default(), Tail::default(), Instant::now());
    let ending = guest.stream(&payload.command, time_limit, |stream, bytes| match stream {
        Stream::Stdout => stdout.push(bytes),
        Stream::Stderr => stderr.push(bytes),
    });
    let seconds = start.elapsed().as_millis() as f64 / 1000.0;
    let (status, console) = (ending.as_ref().ok().copied(), guest.console());
    let (outcome, reason) = match ending {
        Ok(status) if status.success() => {
            let splat = console.first_splat();
            (
                Outcome::Passed,
                splat.map(|line| format!("the kernel warned: {line}")),
            )
        }
        Ok(Status::TimedOut) => (
            Outcome::TimedOut,
            Some(format!("killed after {time_limit:?}")),
        ),
        Ok(status) => (Outcome::Failed, Some(status.to_string())),
        Err(Error::Lost(lost)) => match lost.cause {
            Cause::TimedOut(_) => (Outcome::TimedOut, Some(lost.to_string())),
            Cause::Panicked(_) => (Outcome::Panicked, Some(lost.to_string())),
            Cause::ShutDown | Cause::Corrupt => (Outcome::Failed, Some(lost.to_string())),
            Cause::QemuFailed { .. } => return Err(lost.into()),
        },
        Err(refused) => return Err(refused.into()),
    };
    let shows_console = status.is_none() || console.first_splat().is_some();
    Ok(RunResult {
        kernel: kernel.to_owned(),
        outcome,
        exit_status: match status {
            Some(Status::Exited(code)) => Some(code),
            _ => None,
        },
        signal: match status {
            Some(Status::Signaled(signal)) => Some(signal),
            _ => None,
        },
        reason,
        seconds: Some(seconds),
        truncated: stdout.is_truncated || stderr.is_truncated,
        stdout: stdout.into_text(),
        stderr: stderr.into_text(),
        console: if shows_console {
            console.tail()
        } else {
            String::new()
        },
    })
}

fn copy(entries: &BTreeMap<String, Entry>, guest: &mut Guest) -> Result<()> {
    for (path, entry) in entries {
        match entry {
            // Whatever is in a folder creates it.
            Entry::Folder if children(entries, path).next().is_some() => {}
            Entry::Folder => guest.create_dir(path)?,
            Entry::File { mode } => {
                let bytes = fs::read(path).with_context(|| format!("cannot read {path}"))?;
                guest.write_file(path, &bytes, *mode)?;
            }
            Entry::Link { target } => match guest.symlink(target, path) {
                Err(Error::Refused { source, .. }) if source.kind() == ErrorKind::AlreadyExists => {
                    link_children(entries, path, guest)?;
                }
                result => result?,
            },
        }
    }
    Ok(())
}

/// Stands in for a link where the guest has a folder of its own, as when `/root` leads to
/// `/var/roothome`.
fn link_children(entries: &BTreeMap<String, Entry>, link: &str, guest: &mut Guest) -> Result<()> {
    let target = Path::new(link).canonicalize()?.display().to_string();
    for name in children(entries, &target) {
        guest.symlink(&format!("{target}/{name}"), &format!("{link}/{name}"))?;
    }
    Ok(())
}

/// Returns the names of the entries that are directly in `folder`.
fn children<'a>(
    entries: &'a BTreeMap<String, Entry>,
    folder: &str,
) -> impl Iterator<Item = &'a str> {
    let prefix = format!("{folder}/");
    let later = entries.range(prefix.clone()..);
    let below = later.map_while(move |(path, _)| path.strip_prefix(&prefix));
    below.filter(|name| !name.contains('/'))
}

/// The end of an output stream.
#[derive(Default)]
struct Tail {
    bytes: VecDeque<u8>,
    is_truncated: bool,
}

impl Tail {
    fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        let excess = self.bytes.len().saturating_sub(MAX_OUTPUT_BYTES);
        self.bytes.drain(..excess);
        self.is_truncated |= excess > 0;
    }

    fn into_text(mut self) -> String {
        String::from_utf8_lossy(self.bytes.make_contiguous()).into_owned()
    }
}
