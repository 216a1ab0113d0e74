//! Files that are not usable eBPF objects.

use std::process::Command;

use crate::common::{Run, Sandbox};

#[test]
fn an_invalid_object_exits_2_with_its_cause_and_other_objects_are_still_checked() {
    let sandbox = Sandbox::with_programs();
    let whole = sandbox.read("probe.o");
    sandbox.write("cut.o", &whole[..whole.len() / 2]);
    sandbox.write("empty.o", "");
    sandbox.write("text.o", "int main;");
    sandbox.write("data.c", "int data = 1;");
    Run::of(
        Command::new("clang-22")
            .args(["-target", "bpf", "-g", "-c", "data.c"])
            .current_dir(sandbox.path("")),
    )
    .assert_status(0);
    for (flag, name) in [
        ("--strip-all", "nameless.o"),
        ("--remove-section=*.BTF*", "typeless.o"),
    ] {
        Run::of(
            Command::new("llvm-objcopy-22")
                .args([flag, "usage.o", name])
                .current_dir(sandbox.path("")),
        )
        .assert_status(0);
    }
    for (file, cause) in [
        ("nameless.o", "has no symbols"),
        ("typeless.o", "build it with -g"),
        ("cut.o", "cut short"),
        ("empty.o", "the file is empty"),
        ("text.o", "no eBPF object"),
        ("data.o", "no program"),
        ("absent.o", "No such file"),
        ("6.12", "put -k before"),
    ] {
        sandbox
            .run(["check", file, "probe.o", "-k", "5.10"])
            .assert_status(2)
            .assert_stderr_has(cause)
            .assert_stdout_has("3 ok");
    }
}
