//! Reads kernel failures and the script's exit status from a guest's console log.

use anyhow::{Context, Result, bail};

/// The prefix with which `guest/run-job` logs the script's exit status.
const EXIT_STATUS_PREFIX: &str = "kcompat-lab: exit status ";

/// The prefixes of the kernel's panic, oops and warning messages.
const SPLATS: &[&str] = &[
    "Kernel panic",
    "Oops",
    "BUG:",
    "kernel BUG at",
    "watchdog: BUG:",
    "WARNING:",
    "general protection fault",
];

/// Fails if the kernel logged a panic, an oops or a warning.
pub(super) fn check_health(console: &str) -> Result<()> {
    let is_splat = |message: &&str| SPLATS.iter().any(|splat| message.starts_with(splat));
    match messages(console).find(is_splat) {
        Some(splat) => bail!("its kernel reported \"{splat}\""),
        None => Ok(()),
    }
}

/// Returns the script's exit status. Fails unless the guest logged exactly one.
pub(super) fn exit_status(console: &str) -> Result<i32> {
    let statuses: Vec<_> = messages(console)
        .filter_map(|message| message.strip_prefix(EXIT_STATUS_PREFIX))
        .collect();
    match statuses[..] {
        [] => bail!("it stopped without an exit status"),
        [status] => status.parse().ok().context("its exit status is garbled"),
        _ => bail!("it logged {} exit statuses", statuses.len()),
    }
}

/// Returns the console's lines without their timestamps.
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
    fn exactly_one_valid_exit_status_is_required() {
        let line = "[    7.012345] kcompat-lab: exit status 3\r\n";
        assert_eq!(exit_status(line).unwrap(), 3);
        assert!(exit_status("").is_err());
        assert!(exit_status(&line.repeat(2)).is_err());
        assert!(exit_status(&line.replace("3\r", "x")).is_err());
    }

    #[test]
    fn splats_fail_but_a_mitigation_notice_does_not() {
        for splat in [
            "[    9.1] BUG: kernel NULL pointer dereference, address: 0000000000000000",
            "[    9.1] Oops: 0002 [#1] PREEMPT SMP NOPTI",
            "[    9.1] WARNING: CPU: 1 PID: 7 at mm/page_alloc.c:1 alloc+0x1/0x2",
        ] {
            assert!(check_health(splat).is_err(), "{splat}");
        }
        let notice = "[    0.1] RETBleed: WARNING: Spectre v2 mitigation leaves CPU vulnerable";
        assert!(check_health(notice).is_ok());
    }
}
