//! Files that are cut during a run, and limits on the size of the files that a run writes.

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

/// Runs `line` with a pipe as one more kernel, which holds the run up until `change` has been made
/// to the mapped file whose name ends with `ending`. The run must fail, and name that file.
#[track_caller]
fn change_during(sandbox: &Sandbox, line: &str, ending: &str, change: impl FnOnce(&Path)) {
    shell(sandbox, "rm -f pipe; mkfifo pipe");
    let mut command = sandbox.command();
    command.args(line.split(' ')).args(["-k", "pipe"]);
    command.env("RAYON_NUM_THREADS", "4");
    let command = command.stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let deadline = Instant::now() + Duration::from_secs(120);
    let mapped = loop {
        let maps = fs::read_to_string(format!("/proc/{}/maps", child.id())).unwrap();
        if let Some(line) = maps.lines().find(|line| line.ends_with(ending)) {
            break line[line.find('/').unwrap()..].to_owned();
        }
        if Instant::now() > deadline || child.try_wait().unwrap().is_some() {
            let _ = child.kill();
            panic!("{ending} was never mapped: {:?}", child.wait_with_output());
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
    let message = format!("{ending}: the file was cut or rewritten");
    assert!(stderr.contains(&message), "{stderr}");
}

fn cut(path: &Path) {
    let file = File::options().write(true).open(path).unwrap();
    file.set_len(100).unwrap();
}

#[test]
fn a_file_that_is_cut_while_mapped_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("k.btf", large(vmlinux(20)));
    shell(&sandbox, "gzip -k k.btf");
    change_during(&sandbox, "show s -k k.btf", "k.btf", cut);

    sandbox.write("node/vmlinux", vmlinux(20).bytes());
    sandbox.write("node/module.btf", large(vmlinux(20).module()));
    change_during(&sandbox, "show filler_7 -k node", "module.btf", cut);

    sandbox.kcompat("show s -k k.btf.gz").exits(0);
    change_during(&sandbox, "show s -k k.btf.gz", ".kcache", cut);
    sandbox
        .kcompat("show s -k k.btf.gz")
        .exits(0)
        .prints("20 bytes");
}

#[test]
fn a_file_that_is_rewritten_while_mapped_is_not_imported() {
    let sandbox = Sandbox::new();
    sandbox.write("k.btf", vmlinux(20).bytes());
    shell(&sandbox, "touch -d 2020-01-01 k.btf");
    change_during(&sandbox, "import k.btf --into fleet", "k.btf", |path| {
        fs::write(path, vmlinux(24).bytes()).unwrap();
    });
    assert!(!sandbox.path("fleet").exists());
}

#[test]
fn a_limit_on_file_size_costs_only_the_cache() {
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
    let run = limited("show s -k k.btf.gz").exits(0).prints("20 bytes");
    assert_eq!(run.stderr, "");
    limited("import k.btf.gz --into fleet")
        .exits(2)
        .complains("File too large");
    for folder in [sandbox.cache(), sandbox.path("tmp"), sandbox.path("fleet")] {
        let left = fs::read_dir(&folder).into_iter().flatten();
        assert_eq!(left.count(), 0, "{}", folder.display());
    }
}
