//! A run fails if the guest crashes, warns or hangs, whatever the script's exit status.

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
fn a_kernel_panic_fails_the_run() -> Result<()> {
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
fn a_hang_fails_the_run() -> Result<()> {
    let guest = bare_guest()?.time_limit(Duration::from_secs(15));
    assert_fails(guest, "sleep infinity", &["did not finish in 15s"]);
    Ok(())
}

#[test]
fn a_missing_exit_status_fails_the_run() -> Result<()> {
    assert_fails(
        bare_guest()?,
        "echo b >/proc/sysrq-trigger",
        &["without an exit status"],
    );
    Ok(())
}

#[test]
fn a_failed_set_up_is_not_taken_for_the_script() -> Result<()> {
    let guest = Guest::new("6.1")?
        .cpus(1)
        .kernel_arg("module_blacklist=kctest");
    assert_fails(guest, "true", &["its set-up failed", "kctest"]);
    Ok(())
}
