//! Commands and files, in a guest that stays healthy.

use std::fmt::Debug;
use std::io::ErrorKind;
use std::time::Duration;

use kcompat_vm::{Command, Error, Output, Status};

use super::{LIMIT, guest, random_bytes, script, shell};

fn refusal(result: Result<impl Debug, Error>) -> ErrorKind {
    match result {
        Err(Error::Refused { source, .. }) => source.kind(),
        other => panic!("not refused: {other:?}"),
    }
}

#[test]
fn a_command_has_its_arguments_environment_streams_and_status() {
    let mut guest = guest();
    let command = script(r#"cat; pwd; echo "$0|$1|$NAME"; echo oops >/dev/stderr; exit 42"#)
        .args(["a b", ""])
        .env("NAME", "value")
        .current_dir("/new/folder");
    let expected = Output {
        status: Status::Exited(42),
        stdout: b"/new/folder\na b||value\n".into(),
        stderr: b"oops\n".into(),
        truncated: false,
    };
    assert_eq!(guest.run(&command, Duration::MAX).unwrap(), expected);
    for signal in [9, 40] {
        let output = guest.run(&script(&format!("kill -{signal} $$")), LIMIT);
        assert_eq!(output.unwrap().status, Status::Signaled(signal));
    }
    let blocked = guest.run(
        &Command::new("grep").args(["SigBlk", "/proc/self/status"]),
        LIMIT,
    );
    assert_eq!(blocked.unwrap().stdout, b"SigBlk:\t0000000000000000\n");
}

#[test]
fn files_and_output_may_be_of_any_size() {
    let mut guest = guest();
    for size in [0, 1, 256 << 10, 60_000_001] {
        let bytes = random_bytes(size);
        guest.write_file("/a/b/file", &bytes, 0o751).unwrap();
        assert_eq!(
            shell(&mut guest, "stat -c '%a %s' /a/b/file"),
            format!("751 {size}\n")
        );
        assert!(guest.read_file("/a/b/file").unwrap() == bytes, "{size}");
        let output = guest.run(&script("cat /a/b/file >&2"), LIMIT).unwrap();
        assert!(output.stderr == bytes, "{size}");
    }
}

#[test]
fn the_kernels_files_can_be_read_and_written() {
    let mut guest = guest();
    let hostname = "/proc/sys/kernel/hostname";
    guest.write_file(hostname, b"written", 0o644).unwrap();
    assert_eq!(guest.read_file(hostname).unwrap(), b"written\n");
    assert_eq!(
        guest.read_file("/sys/kernel/tracing/trace_pipe").unwrap(),
        b""
    );
}

#[test]
fn a_refused_request_leaves_the_guest_usable() {
    let mut guest = guest();
    let huge = Command::new("true").arg("x".repeat(1 << 20));
    assert_eq!(
        refusal(guest.run(&huge, LIMIT)),
        ErrorKind::ArgumentListTooLong
    );
    assert_eq!(
        refusal(guest.run(&Command::new("missing"), LIMIT)),
        ErrorKind::NotFound
    );
    assert_eq!(
        refusal(guest.run(&Command::new("a\0b"), LIMIT)),
        ErrorKind::InvalidInput
    );
    assert_eq!(refusal(guest.read_file("/missing")), ErrorKind::NotFound);
    assert_eq!(
        refusal(guest.write_file("/dev/full", b"x", 0o666)),
        ErrorKind::StorageFull
    );
    let module = guest.insert_module(b"not a module");
    assert!(matches!(module, Err(Error::Refused { .. })), "{module:?}");
    assert_eq!(shell(&mut guest, "echo alive"), "alive\n");
}

#[test]
fn a_command_is_killed_at_its_limit_and_leaves_no_process() {
    let mut guest = guest();
    for text in [
        "setsid sleep 999 & sleep 999",
        "exec >&- 2>&-; sleep 999",
        "yes",
        "kill -STOP $$",
    ] {
        let output = guest
            .run(&script(text), Duration::from_millis(500))
            .unwrap();
        assert_eq!(output.status, Status::TimedOut, "{text}");
    }
    assert_eq!(shell(&mut guest, "setsid sleep 999 & echo left"), "left\n");
    assert_eq!(shell(&mut guest, "! pidof sleep yes"), "");
}

#[test]
fn console_noise_does_not_disturb_the_channel() {
    let mut guest = guest();
    let noise =
        r"printf '\6\6noise\0\377\n' >/dev/console; echo '<2>WARNING: made up' >/dev/kmsg; echo on";
    assert_eq!(shell(&mut guest, noise), "on\n");
    assert_eq!(guest.console().first_splat(), Some("WARNING: made up"));
}
