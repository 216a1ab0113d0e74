//! Each series boots, is saved, and is restored as a working system.

use std::io::ErrorKind;
use std::time::{Duration, Instant, SystemTime};

use kcompat_vm::{Error, Guest, Status};

use super::{LIMIT, image, random_bytes, script, shell, start};

fn boots_and_restores(series: &str) {
    let (image, snapshots) = (image(series), tempfile::tempdir().unwrap());
    let machine = image.machine().unwrap();
    let mut booted = start(&image, &machine, snapshots.path());
    assert!(!booted.was_restored());
    assert_eq!(
        shell(&mut booted, "touch /after-the-save; sleep 3; echo on"),
        "on\n"
    );

    let mut guest = start(&image, &machine, snapshots.path());
    assert!(guest.was_restored());
    assert_eq!(shell(&mut guest, "test ! -e /after-the-save; id -u"), "0\n");
    has_a_working_clock(&mut guest);
    has_its_mounts_and_nothing_of_the_host(&mut guest);

    let bytes = random_bytes(3_000_001);
    guest.write_file("/tmp/file", &bytes, 0o644).unwrap();
    assert!(guest.run(&script("cat /tmp/file"), LIMIT).unwrap().stdout == bytes);

    let modules = image.modules(&["dummy"]).unwrap();
    modules
        .iter()
        .for_each(|module| guest.insert_module(module).unwrap());
    assert_eq!(
        shell(&mut guest, "cat /sys/module/dummy/initstate"),
        "live\n"
    );
    let again = guest.insert_module(&modules[0]);
    assert!(
        matches!(again, Err(Error::Refused { source, .. }) if source.kind() == ErrorKind::AlreadyExists)
    );

    let spin = guest.run(&script("while :; do :; done"), Duration::from_millis(200));
    assert_eq!(spin.unwrap().status, Status::TimedOut);
    assert_eq!(guest.console().first_splat(), None);
    let crash = guest
        .run(&script("echo c >/proc/sysrq-trigger"), LIMIT)
        .unwrap_err();
    assert_eq!(
        crash.to_string(),
        "the kernel crashed: sysrq triggered crash"
    );
}

fn has_a_working_clock(guest: &mut Guest) {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let (before, start) = (now(), Instant::now());
    let date: u64 = shell(guest, "sleep 1; date +%s").trim().parse().unwrap();
    assert!(start.elapsed() > Duration::from_millis(900));
    // The snapshot's own clock is at least three seconds behind.
    assert!(
        (before - 1..=now() + 1).contains(&date),
        "{date} is not after {before}"
    );
}

fn has_its_mounts_and_nothing_of_the_host(guest: &mut Guest) {
    let mounts = shell(guest, "cut -d' ' -f2,3 /proc/mounts | tail -n +2");
    let expected = [
        "/dev devtmpfs",
        "/proc proc",
        "/sys sysfs",
        "/dev/pts devpts",
        "/dev/shm tmpfs",
        "/tmp tmpfs",
        "/sys/kernel/tracing tracefs",
        "/sys/kernel/debug debugfs",
        "/sys/kernel/security securityfs",
        "/sys/fs/bpf bpf",
        "/sys/fs/cgroup cgroup2",
    ];
    assert_eq!(mounts.lines().collect::<Vec<_>>(), expected);
    let devices = "ls /sys/class/net /sys/block; cat /sys/class/net/lo/flags /proc/modules";
    assert_eq!(
        shell(guest, devices),
        "/sys/block:\n\n/sys/class/net:\nlo\n0x9\n"
    );
    // PCI class 2 is a network controller, which would have no driver here.
    assert_eq!(
        shell(guest, "! grep ^0x02 /sys/bus/pci/devices/*/class"),
        ""
    );
}

#[test]
fn v6_12() {
    boots_and_restores("6.12");
}

macro_rules! wider_set {
    ($($name:ident = $series:literal),*) => {$(
        #[test]
        #[ignore = "the wider set of guests: cargo xtask test --full"]
        fn $name() {
            boots_and_restores($series);
        }
    )*};
}

wider_set!(
    v5_10 = "5.10",
    v6_1 = "6.1",
    newest = "newest",
    v6_12_arm64 = "6.12-arm64"
);
