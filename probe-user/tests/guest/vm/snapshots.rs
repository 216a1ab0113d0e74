//! When a snapshot is used, and when it is made anew.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use kcompat_vm::{Arch, BootError, Machine, Qemu};
use tempfile::TempDir;

use super::{files_in, guest, image, machine, shared_snapshots, shell, start};

/// Returns a private copy of the shared snapshot, and its folder.
fn copy_of_snapshot() -> (TempDir, PathBuf) {
    drop(guest());
    // Starting a guest touches its snapshot. Any other is left from an older build.
    let modified = |path: &PathBuf| fs::metadata(path).unwrap().modified().unwrap();
    let shared = files_in(&shared_snapshots())
        .into_iter()
        .max_by_key(modified)
        .unwrap();
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join(shared.file_name().unwrap());
    fs::copy(shared, &copy).unwrap();
    (folder, copy)
}

/// Returns whether a machine's snapshot is restored. The boot that follows otherwise is cut short.
fn restores(machine: &Machine, key: &[u8], folder: &Path) -> bool {
    let mut machine = machine.clone();
    machine.boot_limit = <_>::default();
    match machine.start_prepared(Some(folder), key, |_| Ok(())) {
        Ok(guest) => guest.was_restored(),
        Err(BootError::Lost(_)) => false,
        Err(other) => panic!("{other:?}"),
    }
}

fn shared_key() -> Vec<u8> {
    image("6.1").busybox().unwrap()
}

#[test]
fn a_snapshot_is_only_for_its_own_image_settings_key_and_qemu() {
    let ((folder, _), key, machine) = (copy_of_snapshot(), shared_key(), machine());
    assert!(restores(&machine, &key, folder.path()));
    assert!(!restores(&machine, b"another key", folder.path()));

    let wrapper = folder.path().join("qemu");
    let text = format!(
        "#!/bin/sh\nexec {} \"$@\"\n",
        machine.qemu.program().display()
    );
    fs::write(folder.path().join("text"), text).unwrap();
    fs::set_permissions(folder.path().join("text"), PermissionsExt::from_mode(0o755)).unwrap();
    // A file that this process wrote could still be open in another test's child, and so be busy.
    let mut cp = std::process::Command::new("cp");
    assert!(
        cp.arg(folder.path().join("text"))
            .arg(&wrapper)
            .status()
            .unwrap()
            .success()
    );

    let changes: [&dyn Fn(&mut Machine); 6] = [
        &|machine| machine.image = [&machine.image[..], b"\0"].concat().into(),
        &|machine| machine.kernel_args.push("quiet".into()),
        &|machine| machine.qemu_args.extend(["-name".into(), "other".into()]),
        &|machine| machine.memory_mib += 1024,
        &|machine| machine.cpus = 2,
        &|machine| machine.qemu = Qemu::at(Arch::Amd64, &wrapper),
    ];
    for change in changes {
        let mut changed = machine.clone();
        change(&mut changed);
        assert!(!restores(&changed, &key, folder.path()), "{changed:?}");
    }
}

#[test]
fn a_damaged_snapshot_is_never_restored() {
    let ((folder, path), key, machine) = (copy_of_snapshot(), shared_key(), machine());
    let good = fs::read(&path).unwrap();
    let size = good.len();
    let flipped = [0, size / 3, size - 1].map(|offset| {
        let mut bytes = good.clone();
        bytes[offset..]
            .iter_mut()
            .take(64)
            .for_each(|byte| *byte ^= 1);
        bytes
    });
    let truncated = [0, size / 2, size - 1].map(|size| good[..size].to_vec());
    for (case, damaged) in flipped.iter().chain(&truncated).enumerate() {
        fs::write(&path, damaged).unwrap();
        assert!(!restores(&machine, &key, folder.path()), "{case}");
    }
    fs::write(&path, good).unwrap();
    assert!(restores(&machine, &key, folder.path()));
}

#[test]
fn two_starts_at_once_replace_a_damaged_snapshot_with_one_good_one() {
    let ((folder, path), image, machine) = (copy_of_snapshot(), image("6.1"), machine());
    fs::write(&path, "damaged").unwrap();
    let start_and_use = || {
        let mut guest = start(&image, &machine, folder.path());
        assert_eq!(shell(&mut guest, "echo on"), "on\n");
        guest.was_restored()
    };
    thread::scope(|scope| {
        scope.spawn(start_and_use);
        scope.spawn(start_and_use);
    });
    assert_eq!(files_in(folder.path()), [path.as_path()]);
    assert!(start_and_use());
    // The guest has 2 GiB, of which the boot touches little.
    assert!(fs::metadata(path).unwrap().len() < 100 << 20);
}

#[test]
#[ignore = "the wider set of guests: cargo xtask test --full"]
fn a_guest_starts_although_its_folder_cannot_be_written() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut guest = start(&image("6.1"), &machine(), &file.path().join("below a file"));
    assert_eq!(shell(&mut guest, "echo on"), "on\n");
}

#[test]
#[ignore = "the wider set of guests: cargo xtask test --full"]
fn a_failed_preparation_is_not_saved() {
    let folder = tempfile::tempdir().unwrap();
    let started = machine().start_prepared(Some(folder.path()), b"", |_| anyhow::bail!("no"));
    assert_eq!(started.unwrap_err().to_string(), "no");
    assert_eq!(files_in(folder.path()).len(), 0);
}

#[test]
#[ignore = "the wider set of guests: cargo xtask test --full"]
fn a_guest_with_two_cpus_and_much_memory_restores() {
    let (folder, image, mut machine) = (tempfile::tempdir().unwrap(), image("6.1"), machine());
    (machine.cpus, machine.memory_mib) = (2, 6 << 10);
    drop(start(&image, &machine, folder.path()));
    let mut guest = start(&image, &machine, folder.path());
    assert!(guest.was_restored());
    assert_eq!(shell(&mut guest, "taskset 2 sleep 0.1; nproc"), "2\n");
}
