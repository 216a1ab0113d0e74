//! Judging a guest by its console.

use anyhow::{Context, Result, bail};

/// What `guest/run-job` logs before the script's exit status.
const VERDICT: &str = "kcompat-lab: exit status ";

/// How the kernel's reports of its own failures begin.
const SPLATS: &[&str] = &[
    "Kernel panic",
    "Oops",
    "BUG:",
    "kernel BUG at",
    "watchdog: BUG:",
    "WARNING:",
    "general protection fault",
];

/// Fails if the kernel reported a failure of its own.
pub(super) fn check_health(console: &str) -> Result<()> {
    let is_splat = |message: &&str| SPLATS.iter().any(|splat| message.starts_with(splat));
    match messages(console).find(is_splat) {
        Some(splat) => bail!("its kernel reported \"{splat}\""),
        None => Ok(()),
    }
}

/// The exit status of the script, if the guest gave exactly one.
pub(super) fn verdict(console: &str) -> Result<i32> {
    let verdicts: Vec<_> = messages(console)
        .filter_map(|message| message.strip_prefix(VERDICT))
        .collect();
    match verdicts[..] {
        [] => bail!("it stopped without a verdict"),
        [status] => status.parse().ok().context("its verdict is garbled"),
        _ => bail!("it gave {} verdicts", verdicts.len()),
    }
}

/// The console's lines, less the time that the kernel puts before each.
fn messages(console: &str) -> impl Iterator<Item = &str> {
    console.lines().map(|line| {
        let message = line.split_once("] ").map_or(line, |(_, message)| message);
        message.trim()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_whole_verdict_counts() {
        let line = "[    7.012345] kcompat-lab: exit status 3\r\n";
        assert_eq!(verdict(line).unwrap(), 3);
        assert!(verdict("").is_err());
        assert!(verdict(&line.repeat(2)).is_err());
        assert!(verdict(&line.replace("3\r", "x")).is_err());
    }

    #[test]
    fn splats_are_told_from_advice() {
        for splat in [
            "[    9.1] BUG: kernel NULL pointer dereference, address: 0000000000000000",
            "[    9.1] Oops: 0002 [#1] PREEMPT SMP NOPTI",
            "[    9.1] WARNING: CPU: 1 PID: 7 at mm/page_alloc.c:1 alloc+0x1/0x2",
        ] {
            assert!(check_health(splat).is_err(), "{splat}");
        }
        let advice = "[    0.1] RETBleed: WARNING: Spectre v2 mitigation leaves CPU vulnerable";
        assert!(check_health(advice).is_ok());
    }
}
