//! Tests output files: how they are written, and which files they never overwrite.

use std::{
    fs,
    os::unix::fs::{PermissionsExt as _, symlink},
    process::Command,
};

use crate::{
    common::recording::sample,
    common::{KCOMPAT, Run, Sandbox, fixture, root},
};

const SHOW: &str = "show list_head -k 6.1";

/// Runs a line of shell in which `$0` is kcompat.
fn shell(sandbox: &Sandbox, line: &str) -> Run {
    let mut command = Command::new("sh");
    command
        .args(["-c", line, KCOMPAT])
        .current_dir(sandbox.path(""));
    Run::of(command.env("KCOMPAT_CACHE", sandbox.cache()))
}

fn file_names(sandbox: &Sandbox) -> Vec<String> {
    let entries = fs::read_dir(sandbox.path("")).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn a_report_never_overwrites_a_kind_of_file_that_kcompat_reads() {
    let sandbox = Sandbox::new();
    let kernel = sandbox.unpack("6.1", "kernel");
    let samples = root().join("probe-user/tests/samples");
    let files = [
        (kernel.join("vmlinux"), "a binary file"),
        (kernel.join("config"), "one of a kernel's files"),
        (kernel.join("kallsyms"), "one of a kernel's files"),
        (fixture("5.10"), "a binary file"),
        (root().join("probe-ebpf/objects/amd64.o"), "an ELF file"),
        (samples.join("recording-1.jsonl"), "a recording"),
        (samples.join("lock-1.lock"), "a lock"),
        (samples.join("config-1.toml"), "a config"),
    ];
    sandbox.write("in.jsonl", sample());
    for (file, kind) in files {
        let bytes = fs::read(file).unwrap();
        sandbox.write("precious", &bytes);
        for command in [
            "show list_head -k 6.1 -o precious",
            "diff 5.10 6.1 list_head -o precious",
            "check --builtin -k 6.1 --report json=precious",
            "kernels -k 6.1 -o precious",
            "doctor -o precious",
            "report in.jsonl --format csv -o precious",
        ] {
            sandbox
                .kcompat(command)
                .assert_status(2)
                .assert_stderr_has(kind);
            assert!(sandbox.read("precious") == bytes, "{command}");
        }
    }
}

#[test]
fn a_forgotten_output_name_does_not_overwrite_the_first_input() {
    let sandbox = Sandbox::new();
    let windows = format!("\u{feff}\r\n{}", sample().replace('\n', "\r\n"));
    sandbox.write("node1.jsonl", &windows);
    sandbox.write("node2.jsonl", sample());
    shell(&sandbox, "$0 report -o node*.jsonl")
        .assert_status(2)
        .assert_stderr_has("node1.jsonl is a recording");
    assert_eq!(sandbox.read("node1.jsonl"), windows.as_bytes());
}

#[test]
fn an_input_is_not_overwritten_through_a_link_or_inside_a_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("damaged", "no recording\n");
    fs::hard_link(sandbox.path("damaged"), sandbox.path("hard")).unwrap();
    symlink("damaged", sandbox.path("soft")).unwrap();
    for name in ["damaged", "hard", "soft"] {
        sandbox
            .kcompat(&format!("report damaged -o {name}"))
            .assert_status(2)
            .assert_stderr_has("is an input");
    }
    sandbox.unpack("6.1", "kf");
    for name in ["kf/vmlinux", "kf/available_events", "kf/ib_core.btf"] {
        let before = sandbox.read(name);
        sandbox
            .kcompat(&format!("show file -k kf -o {name}"))
            .assert_status(2)
            .assert_stderr_has("never replaced");
        assert!(sandbox.read(name) == before, "{name}");
    }
    sandbox
        .kcompat(&format!("{SHOW} -o a --report json=./a"))
        .assert_status(2)
        .assert_stderr_has("two results");
}

#[test]
fn a_report_of_any_format_replaces_an_earlier_one() {
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", sample());
    sandbox.write("out", "");
    for (command, formats) in [
        (
            "check --builtin -k 6.1",
            &["junit", "sarif", "json", "text"][..],
        ),
        (
            "report in.jsonl",
            &["csv", "json", "markdown", "html", "text"],
        ),
        (SHOW, &["markdown", "text", "text"]),
    ] {
        for format in formats {
            let printed = sandbox
                .kcompat(&format!("{command} --format {format}"))
                .stdout;
            let run = sandbox.kcompat(&format!("{command} --format {format} -o out"));
            assert!(!run.stderr.contains("error"), "{}", run.stderr);
            assert_eq!(sandbox.read("out"), printed.as_bytes());
        }
    }
}

#[test]
fn a_run_with_no_result_leaves_the_old_file() {
    let sandbox = Sandbox::new();
    sandbox.write("old", "the old report\n");
    for (command, status) in [
        ("report typo.jsonl --format csv -o old", 2),
        ("report typo.jsonl --format json -o old", 2),
        ("show file -k nosuch/ -o old", 2),
        ("check typo.o -k 6.1 --report html=old", 2),
        ("kernels -k nosuch/ -o old", 2),
    ] {
        sandbox
            .kcompat(command)
            .assert_status(status)
            .assert_stderr_has("old is left as it was");
        assert_eq!(sandbox.read("old"), b"the old report\n", "{command}");
    }
    assert_eq!(file_names(&sandbox), ["old"]);
}

#[test]
fn a_failed_write_keeps_the_old_file_and_leaves_no_temporary_file() {
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", sample());
    sandbox.write("old", "the old report\n");
    for format in ["csv", "json", "html"] {
        shell(
            &sandbox,
            &format!("ulimit -f 1; exec $0 report in.jsonl --format {format} -o old"),
        )
        .assert_status(2)
        .assert_stderr_has("cannot write old: File too large");
        assert_eq!(sandbox.read("old"), b"the old report\n");
    }
    assert_eq!(file_names(&sandbox), ["in.jsonl", "old"]);
}

#[test]
fn a_killed_run_keeps_the_old_file_and_leaves_no_temporary_file() {
    use std::{io::Write as _, process::Stdio};

    let sandbox = Sandbox::new();
    sandbox.write("old.csv", "the old report\n");
    let mut command = sandbox.command();
    let command = command
        .args(["report", "-", "-o", "old.csv"])
        .stdin(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // This far exceeds the pipe's capacity, so kcompat has written rows by the time it returns.
    let line = format!("{}\n", crate::common::recording::read(1, "PortXmitWait", 1));
    let mut input = child.stdin.take().unwrap();
    input.write_all(line.repeat(10_000).as_bytes()).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(sandbox.read("old.csv"), b"the old report\n");
    assert_eq!(file_names(&sandbox), ["old.csv"]);
}

#[test]
fn writing_preserves_symlinks_modes_and_open_descriptors() {
    let sandbox = Sandbox::new();
    let printed = sandbox.kcompat(SHOW).assert_status(0).stdout;
    let private = fs::Permissions::from_mode(0o600);
    fs::set_permissions(sandbox.write("real", "old"), private).unwrap();
    symlink("real", sandbox.path("link")).unwrap();
    sandbox.kcompat(&format!("{SHOW} -o link")).assert_status(0);
    assert!(sandbox.path("link").is_symlink());
    assert_eq!(sandbox.read("real"), printed.as_bytes());
    assert_eq!(
        fs::metadata(sandbox.path("real"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );

    shell(&sandbox, &format!("$0 {SHOW} -o /dev/stdout >> real")).assert_status(0);
    assert_eq!(sandbox.read("real"), printed.repeat(2).as_bytes());
}

#[test]
fn the_extension_selects_the_format_unless_a_flag_does() {
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", sample());
    let check = "check --builtin -k 6.1";
    for (command, name, format) in [
        (SHOW, "a.html", "html"),
        (SHOW, "a.HTM", "html"),
        (SHOW, "a.md", "markdown"),
        (SHOW, "a.json", "json"),
        (SHOW, "a.log", "text"),
        (check, "a.xml", "junit"),
        (check, "a.sarif", "sarif"),
        (check, "a.sarif.json", "sarif"),
        ("report in.jsonl", "a.csv", "csv"),
    ] {
        let printed = sandbox
            .kcompat(&format!("{command} --format {format}"))
            .stdout;
        sandbox.kcompat(&format!("{command} -o {name}"));
        assert_eq!(sandbox.read(name), printed.as_bytes(), "{name}");
    }
    sandbox
        .kcompat(&format!("{SHOW} --format text -o b.html"))
        .assert_status(0);
    assert_eq!(sandbox.read("b.html"), sandbox.read("a.log"));
    sandbox
        .kcompat(&format!("{SHOW} -o b.csv"))
        .assert_status(2)
        .assert_stderr_has("no format for that ending");
}

#[test]
fn a_source_file_or_a_cut_recording_is_not_replaced() {
    let sandbox = Sandbox::new();
    for (name, text) in [("probe.bpf.c", "int main;"), ("cut", &sample()[..40])] {
        sandbox.write(name, text);
        let run = sandbox.kcompat(&format!("show list_head -k 6.1 -o {name}"));
        run.assert_status(2).assert_stderr_has("never replaced");
        assert_eq!(sandbox.read(name), text.as_bytes());
    }
}
