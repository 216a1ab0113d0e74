//! aya programs that were built against the bindings of Debian's 6.1.

use std::fs;

use crate::common::Sandbox;

fn sandbox() -> Sandbox {
    let (sandbox, built) = (Sandbox::new(), xtask::ebpf::samples().unwrap());
    for name in ["fixed-layout", "stripped", "read-format"] {
        sandbox.write(name, fs::read(built.join(name)).unwrap());
    }
    sandbox
}

#[test]
fn a_compiled_in_layout_must_match_the_kernel() {
    let sandbox = sandbox();
    sandbox
        .kcompat("check fixed-layout -k 6.1 --deny-warnings")
        .assert_status(0);
    sandbox
        .kcompat("check fixed-layout -k 6.12-amd64-generic --format json")
        .assert_status(1)
        .assert_verdicts(
            "through_pointers: fail layout-changed
         of_the_task: fail layout-changed
         loads_directly: fail layout-changed
         unmoved: ok",
        );
    let offset = |kernel: &str| {
        kcompat::Layouts::open(kernel)
            .unwrap()
            .offset_of("file.f_inode")
            .unwrap()
    };
    sandbox
        .kcompat("check fixed-layout -k 6.12-amd64-generic")
        .assert_stdout_has("file.f_inode is not where")
        .assert_stdout_has("fixed_layout.rs:")
        .assert_stdout_has(&format!(
            "the program has 8 bytes at offset {}",
            offset("6.1")
        ))
        .assert_stdout_has(&format!(
            "the kernel has 8 bytes at offset {}",
            offset("6.12-amd64-generic")
        ));
}

#[test]
fn an_object_without_debug_info_is_unknown_with_a_build_hint() {
    sandbox()
        .kcompat("check stripped -k 6.1")
        .assert_status(3)
        .assert_stdout_has("unknown[layout-unknown]")
        .assert_stdout_has("-C debuginfo=2");
}

#[test]
fn an_offset_passed_by_the_loader_works_on_any_layout() {
    sandbox()
        .kcompat("check read-format -k 6.1 -k 6.12-amd64-generic --format json")
        .assert_status(0)
        .assert_verdicts("on_read: ok | ok");
}
