//! Guests that crash, hang or never boot.

use std::time::{Duration, Instant};

use kcompat_vm::{Arch, BootError, Cause, Error, ImageError, Lost, Machine, Qemu};

use super::{LIMIT, files_in, guest, machine, random_bytes, script, shell};

/// Runs a script that prints a line and then ends its guest.
fn lose(text: &str, limit: Duration) -> Lost {
    let (mut guest, mut printed) = (guest(), Vec::new());
    let command = script(&format!("echo last words; {text}"));
    let result = guest.stream(&command, limit, |_, bytes| printed.extend_from_slice(bytes));
    let Err(Error::Lost(lost)) = result else {
        panic!("the guest survived: {result:?}");
    };
    assert_eq!(printed, b"last words\n");
    assert!(
        matches!(guest.read_file("/init"), Err(Error::Lost(again)) if again.cause == lost.cause)
    );
    lost
}

/// Starts a machine that must fail well before its time limit, and save nothing.
fn boot_error(machine: &Machine) -> BootError {
    let (snapshots, start) = (tempfile::tempdir().unwrap(), Instant::now());
    let error = machine.start(Some(snapshots.path())).unwrap_err();
    assert!(start.elapsed() < Duration::from_secs(100), "{error:#}");
    assert_eq!(files_in(snapshots.path()).len(), 0);
    error
}

fn lost_at_boot(machine: &Machine) -> Lost {
    match boot_error(machine) {
        BootError::Lost(lost) => lost,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_panic_is_noticed_at_once() {
    let start = Instant::now();
    let lost = lose("echo c >/proc/sysrq-trigger", 10 * LIMIT);
    assert!(start.elapsed() < 5 * LIMIT);
    assert_eq!(lost.cause, Cause::Panicked("sysrq triggered crash".into()));
    assert!(
        format!("{lost:#}").contains("sysrq_handle_crash"),
        "{lost:#}"
    );
}

#[test]
fn a_panic_that_does_not_reboot_is_noticed_too() {
    let lost = lose(
        "echo 0 >/proc/sys/kernel/panic; echo c >/proc/sysrq-trigger",
        Duration::MAX,
    );
    assert_eq!(lost.cause, Cause::Panicked("sysrq triggered crash".into()));
}

#[test]
fn an_oops_would_be_a_panic() {
    assert_eq!(
        shell(&mut guest(), "cat /proc/sys/kernel/panic_on_oops"),
        "1\n"
    );
}

#[test]
fn a_guest_that_stops_answering_is_lost() {
    let limit = Duration::from_secs(5);
    let lost = lose("echo freeze >/sys/power/state", limit);
    assert_eq!(lost.cause, Cause::TimedOut(limit));
}

#[test]
fn a_guest_that_powers_off_is_lost() {
    assert_eq!(lose("poweroff -f", LIMIT).cause, Cause::ShutDown);
}

#[test]
fn a_file_that_is_not_a_whole_image_is_refused() {
    let mut machine = machine();
    for (image, expected) in [
        (Vec::new(), ImageError::Unrecognized(Arch::Amd64)),
        (random_bytes(1 << 20), ImageError::Unrecognized(Arch::Amd64)),
        (machine.image[..1 << 20].to_vec(), ImageError::Truncated),
    ] {
        machine.image = image.into();
        assert!(matches!(boot_error(&machine), BootError::Image(error) if error == expected));
    }
}

#[test]
fn an_image_with_a_corrupt_payload_fails_with_the_decompressors_reason() {
    let mut machine = machine();
    let mut image = machine.image.to_vec();
    image[100_000..200_000].fill(0xff);
    machine.image = image.into();
    let lost = lost_at_boot(&machine);
    assert!(
        matches!(&lost.cause, Cause::Panicked(reason) if reason.contains("corrupt")),
        "{lost:#}"
    );
}

#[test]
fn a_kernel_without_pci_fails_with_the_inits_reason() {
    let mut machine = machine();
    machine.kernel_args.push("pci=off".into());
    let lost = lost_at_boot(&machine);
    assert!(
        lost.console.contains("cannot open the ivshmem device"),
        "{lost:#}"
    );
}

#[test]
fn a_boot_has_a_time_limit() {
    let mut machine = machine();
    machine.boot_limit = Duration::from_millis(300);
    assert_eq!(
        lost_at_boot(&machine).cause,
        Cause::TimedOut(machine.boot_limit)
    );
}

#[test]
fn a_qemu_that_fails_or_is_missing_is_named() {
    let mut machine = machine();
    machine.qemu_args.push("-no-such-option".into());
    let lost = lost_at_boot(&machine);
    assert!(
        lost.to_string().contains("-no-such-option: invalid option"),
        "{lost}"
    );

    machine.qemu = Qemu::at(Arch::Amd64, "/no/such/qemu");
    assert_eq!(boot_error(&machine).to_string(), "cannot run /no/such/qemu");
}
