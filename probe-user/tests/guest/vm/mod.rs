//! `kcompat-vm` on real kernels. The guests get busybox, and nothing else.

mod commands;
mod failures;
mod kernels;
mod processes;
mod snapshots;

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use kcompat_vm::{BootError, Command, Guest, Machine};
use xtask::lab::{self, Image};

/// The time limit of a command that is expected to end.
const LIMIT: Duration = Duration::from_secs(120);

fn image(series: &str) -> Image {
    lab::Guest::new(series).unwrap().image().clone()
}

/// Returns a machine with the kernel that most of these tests use.
fn machine() -> Machine {
    image("6.1").machine().unwrap()
}

/// Starts `machine` with the busybox of `image` in its snapshot.
fn start(image: &Image, machine: &Machine, snapshots: &Path) -> Guest {
    let busybox = image.busybox().unwrap();
    let install = |guest: &mut Guest| {
        guest.write_file("/bin/busybox", &busybox, 0o755).unwrap();
        guest.symlink("busybox", "/bin/sh").unwrap();
        assert_eq!(
            shell(
                guest,
                "busybox mkdir -p /sbin /usr/bin /usr/sbin; busybox --install -s"
            ),
            ""
        );
        Ok::<_, BootError>(())
    };
    (machine.start_prepared(Some(snapshots), &busybox, install)).unwrap_or_else(|e| panic!("{e:#}"))
}

/// The folder of the snapshot that the tests share.
fn shared_snapshots() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("snapshots")
}

/// Returns a guest of [`machine`], from the shared snapshot.
fn guest() -> Guest {
    // Only the first test needs to boot.
    static STARTING: Mutex<()> = Mutex::new(());
    let _one_at_a_time = STARTING.lock();
    let image = image("6.1");
    start(&image, &image.machine().unwrap(), &shared_snapshots())
}

fn script(text: &str) -> Command {
    Command::new("sh").args(["-ec", text])
}

/// Runs a script that must succeed, and returns its standard output.
fn shell(guest: &mut Guest, text: &str) -> String {
    let output = guest
        .run(&script(text), LIMIT)
        .unwrap_or_else(|e| panic!("{e:#}"));
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{text}: {}\n{stderr}",
        output.status
    );
    String::from_utf8(output.stdout).unwrap()
}

fn random_bytes(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}
