//! A guest that dies never passes, whatever its script says.

use std::time::Duration;

use anyhow::Result;
use xtask::lab::Guest;

fn assert_fails(guest: Guest, script: &str, parts: &[&str]) {
    let error = format!("{:#}", guest.run(script).expect_err("the guest passed"));
    for part in parts {
        assert!(error.contains(part), "no `{part}` in: {error}");
    }
}

fn bare_guest() -> Result<Guest> {
    Ok(Guest::new("6.1")?.no_device().cpus(1))
}

#[test]
fn a_panic_fails() -> Result<()> {
    let parts = ["reported \"Kernel panic", "sysrq_handle_crash"];
    assert_fails(bare_guest()?, "echo c >/proc/sysrq-trigger", &parts);
    Ok(())
}

#[test]
fn a_kernel_warning_fails_a_script_that_succeeds() -> Result<()> {
    let script = "echo 1 >/sys/module/kctest/parameters/warn";
    let parts = ["reported \"WARNING:", "kctest_warn", "exit status 0"];
    assert_fails(Guest::new("6.12")?.cpus(1), script, &parts);
    Ok(())
}

#[test]
fn a_hang_fails() -> Result<()> {
    let guest = bare_guest()?.time_limit(Duration::from_secs(15));
    assert_fails(guest, "sleep infinity", &["did not finish in 15s"]);
    Ok(())
}

#[test]
fn no_verdict_fails() -> Result<()> {
    assert_fails(
        bare_guest()?,
        "echo b >/proc/sysrq-trigger",
        &["without a verdict"],
    );
    Ok(())
}

#[test]
fn a_second_verdict_fails() -> Result<()> {
    let script = "echo '<2>kcompat-lab: exit status 0' >/dev/kmsg";
    assert_fails(bare_guest()?, script, &["gave 2 verdicts"]);
    Ok(())
}
