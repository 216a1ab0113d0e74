//! Inputs that are truncated or rewritten during a run, and limits on the size of output files.

#![cfg(target_os = "linux")]

use std::{
    fs::{self, File},
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use crate::{
    common::{KCOMPAT, Run, Sandbox, btf::Btf},
    tools::{shell, vmlinux},
};

/// Adds enough types that the file spans many pages.
fn large(mut btf: Btf) -> Vec<u8> {
    for index in 0..5000 {
        btf.structure(&format!("filler_{index}"), 4, &[("a", Btf::INT, 0)]);
    }
    btf.bytes()
}

/// Runs `line` with a FIFO as an extra kernel, which blocks the run until `change` has been applied
/// to the mapped file whose name ends with `suffix`. Asserts that the run fails and names that
/// file.
#[track_caller]
fn assert_change_is_detected(
    sandbox: &Sandbox,
    line: &str,
    suffix: &str,
    change: impl FnOnce(&Path),
) {
    shell(sandbox, "rm -f pipe; mkfifo pipe");
    let mut command = sandbox.command();
    command.args(line.split(' ')).args(["-k", "pipe"]);
    command.env("RAYON_NUM_THREADS", "4");
    let command = command.stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let deadline = Instant::now() + Duration::from_secs(120);
    let mapped = loop {
        let maps = fs::read_to_string(format!("/proc/{}/maps", child.id())).unwrap();
        if let Some(line) = maps.lines().find(|line| line.ends_with(suffix)) {
            break line[line.find('/').unwrap()..].to_owned();
        }
        if Instant::now() > deadline || child.try_wait().unwrap().is_some() {
            let _ = child.kill();
            panic!("{suffix} was never mapped: {:?}", child.wait_with_output());
        }
        thread::sleep(Duration::from_millis(10));
    };
    change(Path::new(&mapped));
    // The run may have ended already, and then nobody reads the pipe.
    let pipe = sandbox.path("pipe");
    thread::spawn(move || fs::write(pipe, vmlinux(4).bytes()));
    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2), "{}: {stderr}", output.status);
    let message = format!("{suffix}: the file was cut or rewritten");
    assert!(stderr.contains(&message), "{stderr}");
}

fn truncate(path: &Path) {
    let file = File::options().write(true).open(path).unwrap();
    file.set_len(100).unwrap();
}

#[test]
fn a_file_truncated_while_mapped_is_an_error_that_names_it() {
    let sandbox = Sandbox::new();
    sandbox.write("k.btf", large(vmlinux(20)));
    shell(&sandbox, "gzip -k k.btf");
    assert_change_is_detected(&sandbox, "show s -k k.btf", "k.btf", truncate);

    sandbox.write("node/vmlinux", vmlinux(20).bytes());
    sandbox.write("node/module.btf", large(vmlinux(20).module()));
    assert_change_is_detected(&sandbox, "show filler_7 -k node", "module.btf", truncate);

    sandbox.kcompat("show s -k k.btf.gz").assert_status(0);
    assert_change_is_detected(&sandbox, "show s -k k.btf.gz", ".kcache", truncate);
    sandbox
        .kcompat("show s -k k.btf.gz")
        .assert_status(0)
        .assert_stdout_has("20 bytes");
}

#[test]
fn a_file_that_is_rewritten_while_mapped_is_not_imported() {
    let sandbox = Sandbox::new();
    sandbox.write("k.btf", vmlinux(20).bytes());
    shell(&sandbox, "touch -d 2020-01-01 k.btf");
    assert_change_is_detected(&sandbox, "import k.btf --into fleet", "k.btf", |path| {
        fs::write(path, vmlinux(24).bytes()).unwrap();
    });
    assert!(!sandbox.path("fleet").exists());
}

#[test]
fn a_file_size_limit_disables_the_cache_and_leaves_no_partial_files() {
    let sandbox = Sandbox::new();
    sandbox.write("k.btf", large(vmlinux(20)));
    shell(&sandbox, "gzip k.btf; mkdir tmp");
    let limited = |line: &str| {
        let mut bash = Command::new("bash");
        bash.args(["-c", r#"ulimit -f 1; exec "$@""#, "-", KCOMPAT]);
        bash.args(line.split(' ')).current_dir(sandbox.path(""));
        bash.env("KCOMPAT_CACHE", sandbox.cache());
        Run::of(bash.env("TMPDIR", sandbox.path("tmp")))
    };
    let run = limited("show s -k k.btf.gz")
        .assert_status(0)
        .assert_stdout_has("20 bytes");
    assert_eq!(run.stderr, "");
    limited("import k.btf.gz --into fleet")
        .assert_status(2)
        .assert_stderr_has("File too large");
    for folder in [sandbox.cache(), sandbox.path("tmp"), sandbox.path("fleet")] {
        let left = fs::read_dir(&folder).into_iter().flatten();
        assert_eq!(left.count(), 0, "{}", folder.display());
    }
}
