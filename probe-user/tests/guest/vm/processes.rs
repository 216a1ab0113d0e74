//! QEMU lives exactly as long as its guest, and leaves no file.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use super::{LIMIT, files_in, guest, shell};

/// Set in the copy of this test program that a test starts.
const IS_CHILD: &str = "KCOMPAT_TEST_IS_CHILD";

/// Returns the IDs of a process's children.
fn children(pid: u32) -> Vec<u32> {
    let is_child = |child: &u32| {
        let status = fs::read_to_string(format!("/proc/{child}/status"));
        status.is_ok_and(|status| status.contains(&format!("\nPPid:\t{pid}\n")))
    };
    (files_in("/proc".as_ref()).iter())
        .filter_map(|path| path.file_name()?.to_str()?.parse().ok())
        .filter(is_child)
        .collect()
}

fn is_running(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| !status.contains("zombie"))
}

#[test]
fn a_guest_outlives_the_thread_that_started_it() {
    let mut guest = thread::spawn(guest).join().unwrap();
    assert_eq!(shell(&mut guest, "sleep 0.2; echo on"), "on\n");
}

#[test]
fn qemu_ends_with_its_guest_or_a_killed_process_and_leaves_no_file() {
    if env::var_os(IS_CHILD).is_some() {
        drop(guest());
        let _guest = guest();
        eprintln!("started");
        // Waits to be killed, or for the parent to fail.
        io::read_to_string(io::stdin()).unwrap();
        return;
    }
    drop(guest());
    let folder = tempfile::tempdir().unwrap();
    let mut child = Command::new(env::current_exe().unwrap())
        .args(["--exact", "--nocapture", thread::current().name().unwrap()])
        .env(IS_CHILD, "1")
        .env("TMPDIR", folder.path())
        .current_dir(folder.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    let has_started = lines.any(|line| line.unwrap() == "started");
    let qemus = children(child.id());
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(has_started);
    assert_eq!(qemus.len(), 1, "the dropped guest's QEMU must be gone");

    let start = Instant::now();
    while is_running(qemus[0]) {
        assert!(start.elapsed() < LIMIT, "QEMU outlived its process");
        thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(files_in(folder.path()).len(), 0);
}
