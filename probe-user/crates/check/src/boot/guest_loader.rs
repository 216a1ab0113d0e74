//! The embedded loader of `probe-user/guest/loader`: installs it in a guest, and runs it once.

use std::time::Duration;

use anyhow::{Result, ensure};
use kcompat_loader_protocol::{Event, Request};
use kcompat_vm::{Arch, Cause, Command, Error, Guest, Lost, Status, Stream};

use super::experiment::Interruption;

const PROGRAM: &str = "/usr/bin/kcompat-loader";
const OBJECT: &str = "/tmp/object.o";
const REQUEST: &str = "/tmp/request.json";
const WARM_UP_LIMIT: Duration = Duration::from_secs(120);
/// How many lines of a crashed kernel's console a finding has.
const CONSOLE_LINES: usize = 12;
const OOM_PANICS: [&str; 2] = ["Out of memory", "deadlocked on memory"];
/// What the kernel's OOM killer sends.
const SIGKILL: i32 = 9;

/// Returns the loader, compressed with zstd. `cargo xtask build-guest` builds it.
pub fn compressed(arch: Arch) -> &'static [u8] {
    match arch {
        Arch::Amd64 => include_bytes!("../../../../guest/bin/loader-amd64.zst"),
        Arch::Arm64 => include_bytes!("../../../../guest/bin/loader-arm64.zst"),
    }
}

/// Prepares a guest that is about to be saved.
pub fn install(guest: &mut Guest, arch: Arch) -> Result<()> {
    guest.write_file(PROGRAM, &zstd::decode_all(compressed(arch))?, 0o755)?;
    let output = guest.run(&Command::new(PROGRAM).args(["warm-up"]), WARM_UP_LIMIT)?;
    ensure!(
        output.status.success(),
        "kcompat's loader does not run on it ({}): {}",
        output.status,
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    Ok(())
}

/// Runs the loader, and passes on its events as they come. `limit` is for each step.
///
/// Returns what cut the run short, if anything did. An error is no fault of the object's.
pub fn run(
    guest: &mut Guest,
    object: &[u8],
    request: &Request,
    limit: Duration,
    mut on_event: impl FnMut(Event),
) -> Result<Option<Interruption>> {
    guest.write_file(OBJECT, object, 0o600)?;
    guest.write_file(REQUEST, &serde_json::to_vec(request)?, 0o600)?;
    let (mut line, mut stderr) = (Vec::new(), Vec::new());
    let command = Command::new(PROGRAM).args([OBJECT, REQUEST]);
    let status = guest.stream_until_silent(&command, limit, |stream, bytes| match stream {
        Stream::Stderr => stderr.extend_from_slice(bytes),
        Stream::Stdout => {
            for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                line.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    // A line that is lost leaves its trial unanswered, which the caller notices.
                    serde_json::from_slice(&line)
                        .into_iter()
                        .for_each(&mut on_event);
                    line.clear();
                }
            }
        }
    });
    Ok(Some(match status {
        Ok(Status::Exited(0)) => return Ok(None),
        Ok(Status::TimedOut) => Interruption::TimedOut(limit),
        Ok(Status::Signaled(SIGKILL)) => Interruption::OutOfMemory,
        Ok(status) => {
            let stderr = String::from_utf8_lossy(&stderr);
            let lines: Vec<_> = stderr.lines().take(2).collect();
            Interruption::LoaderCrashed(format!("{status} {}", lines.join(" ")).trim_end().into())
        }
        Err(Error::Lost(lost)) => interruption(lost, limit)?,
        Err(error) => return Err(error.into()),
    }))
}

fn interruption(lost: Lost, limit: Duration) -> Result<Interruption> {
    let last_words = || {
        let lines: Vec<_> = lost.console.lines().map(str::to_owned).collect();
        lines[lines.len().saturating_sub(CONSOLE_LINES)..].to_vec()
    };
    match &lost.cause {
        Cause::TimedOut(_) => Ok(Interruption::TimedOut(limit)),
        Cause::Panicked(message) if OOM_PANICS.iter().any(|words| message.contains(words)) => {
            Ok(Interruption::OutOfMemory)
        }
        Cause::Panicked(message) => {
            let mut lines = last_words();
            lines.insert(0, message.clone());
            Ok(Interruption::Panicked(lines))
        }
        // A triple fault resets the machine without a word.
        Cause::ShutDown | Cause::Corrupt => Ok(Interruption::Panicked(last_words())),
        Cause::QemuFailed { .. } => Err(lost.into()),
    }
}
