//! What stops `kcompat run` before any guest starts.

use crate::{
    common::{Run, Sandbox, image, schema},
    tools::shell,
};

#[test]
fn a_command_that_cannot_start_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    let script = r"
        echo 'int f(void) { return 0; }' >f.c; echo 'int f(void); int main(void) { return f(); }' >main.c
        gcc -shared -o libgone.so f.c; gcc -o orphan main.c -L. -lgone; rm libgone.so
        gcc -o homeless main.c f.c -Wl,--dynamic-linker=/no/ld.so; head -c 200 homeless >cut
        gcc -c -m32 -o narrow f.c; echo ls >text; echo '#!./loop' >loop; echo '#!/no/sh' >script
        chmod +x cut narrow text loop script; echo '#!/bin/sh' >plain
        mkfifo fifo; ln -s circle circle; truncate -s 1G large";
    shell(&sandbox, script);
    for (line, cause) in [
        ("-- no-such-command", "there is no such command on PATH"),
        ("-- ./absent", "cannot read ./absent"),
        ("-- ./orphan", "its library libgone.so is missing"),
        ("-- ./homeless", "its interpreter /no/ld.so is missing"),
        ("-- ./script", "its interpreter /no/sh is missing"),
        ("-- ./loop", "its interpreters lead in a circle"),
        ("-- ./cut", "cut short or damaged"),
        ("-- ./narrow", "it is built for i386"),
        ("-- ./text", "neither an ELF program nor a script"),
        ("-- ./plain", "it is not executable"),
        ("--file fifo -- true", "it is not a file or a folder"),
        ("--file circle -- true", "its links form a loop"),
        ("--file /proc/version -- true", "has its own /proc"),
        ("--file large -- true", "more than 768 MiB"),
        ("--env KCOMPAT_UNSET -- true", "it is not set"),
    ] {
        sandbox
            .kcompat(&format!("run -k 6.1 {line}"))
            .assert_status(2)
            .assert_stderr_has(cause);
    }
}

#[test]
fn each_kernel_that_cannot_run_it_gets_a_row_with_the_reason() {
    let sandbox = Sandbox::new();
    sandbox.write("Image", image::kernel("6.1.0-1-arm64", None));
    // It is found, and never started.
    shell(
        &sandbox,
        "mkdir bin; ln -s /bin/false bin/qemu-system-aarch64",
    );
    for (path, reason) in [
        ("empty", "qemu-system-aarch64 is not on PATH"),
        (
            "bin",
            "/bin/true is built for amd64, and the kernel for arm64",
        ),
    ] {
        let mut command = sandbox.command();
        command.env("PATH", sandbox.path(path));
        command.args("run -k 6.1 -k s390x -k Image --format json -- /bin/true".split(' '));
        let document = Run::of(&mut command)
            .assert_status(2)
            .assert_stderr_has(reason)
            .json();
        let reasons = ["it has no boot image", "it is s390x", reason];
        for (index, reason) in reasons.into_iter().enumerate() {
            let result = &document["results"][index];
            assert_eq!(result["outcome"], "not_run");
            assert!(
                result["reason"].as_str().unwrap().contains(reason),
                "{result}"
            );
        }
        schema::check("run", &[document]);
    }
}
