//! `kcompat run`, on Debian's packages and on a fixture that boots.

use std::{
    fs,
    os::unix::fs::{PermissionsExt as _, symlink},
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use serde_json::{Value, json};
use xtask::debian;

use crate::common::{KCOMPAT, Run, Sandbox, schema};

/// The smallest of the lab's packages.
fn package() -> PathBuf {
    let mut kernel = debian::kernel_for("6.1", "amd64", "cloud-amd64").unwrap();
    kernel.files.remove(0)
}

/// A cache in which [`package`] has been unpacked and booted, once for all the tests.
static CACHE: LazyLock<PathBuf> = LazyLock::new(|| {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("run-cache");
    let _ = fs::remove_dir_all(&cache);
    let mut command = Sandbox::new().command();
    command.current_dir("/").env("KCOMPAT_CACHE", &cache);
    Run::of(
        command
            .args(["run", "-k"])
            .arg(package())
            .args(["--", "true"]),
    )
    .assert_status(0);
    cache
});

/// Runs `kcompat run FLAGS -- COMMAND` in the kernel of [`package`].
fn run(sandbox: &Sandbox, flags: &str, command: &[&str]) -> Run {
    let mut kcompat = sandbox.command();
    kcompat
        .env("KCOMPAT_CACHE", &*CACHE)
        .env_remove("LD_LIBRARY_PATH");
    kcompat.args(["run", "-k"]).arg(package());
    Run::of(
        kcompat
            .args(flags.split_whitespace())
            .arg("--")
            .args(command),
    )
}

/// Returns the only result in a JSON document, which must be valid.
#[track_caller]
fn result(run: &Run) -> Value {
    let document = run.json();
    schema::check("run", std::slice::from_ref(&document));
    assert_eq!(document["results"].as_array().unwrap().len(), 1);
    document["results"][0].clone()
}

fn gcc(sandbox: &Sandbox, line: &str) {
    let mut gcc = Command::new("gcc");
    Run::of(gcc.current_dir(sandbox.path("")).args(line.split(' '))).assert_status(0);
}

/// Unpacks a package as the folder `root`.
fn unpack(sandbox: &Sandbox, package: &Path) {
    let mut dpkg = Command::new("dpkg-deb");
    Run::of(dpkg.arg("--extract").arg(package).arg(sandbox.path("root"))).assert_status(0);
}

fn script(sandbox: &Sandbox, name: &str, text: &str) {
    fs::set_permissions(sandbox.write(name, text), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn a_loader_that_links_libbpf_dynamically_loads_the_object_that_it_is_given() {
    let sandbox = Sandbox::with_programs();
    sandbox.write(
        "loader.c",
        fs::read(xtask::programs::source("loader.c")).unwrap(),
    );
    gcc(&sandbox, "-I/usr/include/bpf -o loader loader.c -lbpf");
    let run = run(&sandbox, "--format json", &["./loader", "probe.o"]).assert_status(0);
    let stdout = result(&run)["stdout"].as_str().unwrap().to_owned();
    let trials = xtask::reads::parse(&stdout).unwrap();
    let outcomes: Vec<_> = trials.iter().map(|trial| &trial["outcome"]).collect();
    // The last program reads a member that Linux 5.14 renamed.
    assert_eq!(outcomes, ["works", "works", "no load"], "{}", run.stdout);
}

#[test]
fn a_go_program_loads_with_cilium_ebpf() {
    let program = xtask::go::program("amd64").unwrap();
    run(
        &Sandbox::new(),
        "--show-output",
        &[program.to_str().unwrap()],
    )
    .assert_status(0)
    .assert_stdout_has("counted every call");
}

#[test]
fn an_aya_program_traces_a_command_that_it_starts() {
    let sandbox = Sandbox::new();
    let source = "#include <linux/perf_event.h>\n#include <sys/syscall.h>\n#include <unistd.h>
        int main(void) {
            struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE, .size = sizeof attr, .read_format = 5};
            long values[3];
            return read(syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0), values, sizeof values) < 0;
        }";
    sandbox.write("reader.c", source);
    gcc(&sandbox, "-o reader reader.c");
    let example = Path::new(KCOMPAT).with_file_name("examples/read_format");
    let object = xtask::ebpf::samples().unwrap().join("read-format");
    let command = [
        example.to_str().unwrap(),
        object.to_str().unwrap(),
        "./reader",
    ];
    run(&sandbox, "--show-output", &command)
        .assert_status(0)
        .assert_stdout_has("read_format 5");
}

#[test]
fn a_script_finds_its_files_libraries_and_variables_as_on_the_host() {
    let sandbox = Sandbox::new();
    sandbox.write("inner.c", "int inner(void) { return 42; }");
    sandbox.write(
        "outer.c",
        "int inner(void); int outer(void) { return inner(); }",
    );
    sandbox.write(
        "main.c",
        "int outer(void); int main(void) { return outer(); }",
    );
    for folder in ["bin", "lib", "extra", "data/empty"] {
        fs::create_dir_all(sandbox.path(folder)).unwrap();
    }
    gcc(&sandbox, "-shared -o extra/libinner.so inner.c");
    gcc(
        &sandbox,
        "-shared -o lib/libouter.so outer.c -Lextra -linner",
    );
    gcc(
        &sandbox,
        "-o bin/main main.c -Llib -louter -Wl,-rpath,$ORIGIN/../lib,-rpath-link,extra",
    );
    symlink("bin/main", sandbox.path("link")).unwrap();
    sandbox.write("elsewhere", "linked");
    symlink("../elsewhere", sandbox.path("data/link")).unwrap();
    sandbox.write("option", "named");
    sandbox.write("unnamed", "");
    let text = r#"#!/usr/bin/env bash
        ./link; echo "$? $(cat data/link "${1#*=}") $WORD $EUID $PWD"
        test -d data/empty && test ! -e unnamed && test -s /boot/config-*"#;
    script(&sandbox, "test.sh", text);
    let flags = "--file link --file data --file cat --env WORD=set --env LD_LIBRARY_PATH=extra --format json";
    let run = run(&sandbox, flags, &["./test.sh", "--input=option"]).assert_status(0);
    let folder = sandbox.path("").canonicalize().unwrap();
    assert_eq!(
        result(&run)["stdout"],
        format!("42 linkednamed set 0 {}\n", folder.display())
    );
}

#[test]
fn a_failure_shows_its_status_and_its_output() {
    let (sandbox, command) = (
        Sandbox::new(),
        ["sh", "-c", "echo out; echo err >&2; exit 3"],
    );
    run(
        &sandbox,
        "--report json=run.json --report markdown=run.md",
        &command,
    )
    .assert_status(1)
    .assert_stdout_has("standard error\n  err\n")
    .assert_stdout_has("exit status 3")
    .assert_stdout_has("passed in 0 of 1 kernel");
    let document: Value = serde_json::from_slice(&sandbox.read("run.json")).unwrap();
    let fields =
        ["outcome", "exit_status", "stdout", "stderr"].map(|field| &document["results"][0][field]);
    assert_eq!(json!(fields), json!(["failed", 3, "out\n", "err\n"]));
    let markdown = String::from_utf8(sandbox.read("run.md")).unwrap();
    assert!(
        markdown.contains("```\nout\n```") && markdown.contains("| failed |"),
        "{markdown}"
    );

    let killed = run(&sandbox, "--format json", &["sh", "-c", "kill -SEGV $$"]).assert_status(1);
    assert_eq!(result(&killed)["signal"], 11);
}

#[test]
fn a_hang_and_a_panic_keep_the_output_before_them() {
    let sandbox = Sandbox::new();
    for (flags, ending, outcome) in [
        ("--time-limit 5s", "while :; do :; done", "timed_out"),
        ("", "echo c >/proc/sysrq-trigger", "panicked"),
    ] {
        let script = format!("echo before; {ending}");
        let run = run(
            &sandbox,
            &format!("--format json {flags}"),
            &["sh", "-c", &script],
        );
        let result = result(&run.assert_status(1));
        assert_eq!(
            json!([result["outcome"], result["stdout"]]),
            json!([outcome, "before\n"])
        );
        let console = result["console"].as_str().unwrap();
        assert_eq!(
            console.contains("Kernel panic"),
            outcome == "panicked",
            "{console}"
        );
    }
}

#[test]
fn an_imported_fixture_boots_and_has_only_the_modules_that_were_named() {
    let sandbox = Sandbox::new();
    let kcompat = |line: &str| {
        let mut command = sandbox.command();
        Run::of(command.env("KCOMPAT_CACHE", &*CACHE).args(line.split(' ')))
    };
    symlink(package(), sandbox.path("kernel.deb")).unwrap();
    kcompat("import kernel.deb --image --modules nf_nat --names task_struct --into fleet")
        .assert_status(0);
    // The sandbox's own cache is empty, so everything comes from the fixture.
    sandbox
        .kcompat("run -k fleet --module nf-nat --show-output -- cat /proc/modules")
        .assert_status(0)
        .assert_stdout_has("nf_conntrack ")
        .assert_stdout_has("nf_nat ");
    sandbox
        .kcompat("run -k fleet --module xfs -- true")
        .assert_status(2)
        .assert_stderr_has("the module xfs is not among the kernel's files");
}

#[test]
#[ignore = "the wider set of guests: cargo xtask test --full"]
fn each_series_runs_the_go_program_with_a_module() {
    for (arch, all_series) in [
        ("amd64", &["5.10", "6.12", "newest"][..]),
        ("arm64", &["6.12"]),
    ] {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command();
        command.args(["run", "--module", "nf_nat"]);
        for series in all_series {
            for file in debian::kernel_for(series, arch, arch).unwrap().files {
                command.arg("-k").arg(file);
            }
        }
        let count = all_series.len();
        Run::of(command.arg("--").arg(xtask::go::program(arch).unwrap()))
            .assert_status(0)
            .assert_stdout_has(&format!("passed in {count} of {count}"));
    }
}

#[test]
#[ignore = "the wider set of guests: cargo xtask test --full"]
fn an_elf_vmlinux_boots_by_its_pvh_entry() {
    let sandbox = Sandbox::new();
    let kernel = debian::kernel("6.1").unwrap();
    unpack(&sandbox, &kernel.files[0]);
    let image = sandbox.read(format!("root/boot/vmlinuz-{}", kernel.release));
    let field = |at: usize| u32::from_le_bytes(*image[at..].first_chunk().unwrap()) as usize;
    // The payload is an xz stream, and then its size.
    let start = (usize::from(image[0x1f1]) + 1) * 512 + field(0x248);
    sandbox.write("vmlinux.xz", &image[start..][..field(0x24c) - 4]);
    sandbox
        .kcompat("run -k vmlinux.xz --show-output -- uname -r")
        .assert_status(0)
        .assert_stdout_has(&format!("  {}\n", kernel.release));
}

#[test]
#[ignore = "the wider set of guests: cargo xtask test --full"]
fn the_host_has_the_image_and_the_modules_that_are_installed_for_it() {
    let sandbox = Sandbox::new();
    unpack(&sandbox, &package());
    let mut prune = Command::new("find");
    prune.arg(sandbox.path("root"));
    Run::of(prune.args(["-name", "*.ko", "!", "-name", "veth.ko", "-delete"])).assert_status(0);
    let script = r#"set -e; "$0" kernels -k host --format json
        cp root/boot/vmlinuz-* /boot; cp -r root/lib/modules /lib/
        "$0" import host --image --modules veth --names list_head --into /fleet
        zstd -dc /fleet/* | tar -t"#;
    let flags = "--file root --file cp --file tar --file zstd --time-limit 30m --show-output";
    run(&sandbox, flags, &["sh", "-c", script, KCOMPAT])
        .assert_status(0)
        .assert_stdout_has("it has no boot image")
        .assert_stdout_has("kcompat-boot/vmlinuz")
        .assert_stdout_has("kcompat-boot/veth.ko");
}
