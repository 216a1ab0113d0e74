//! Bad input exits with status 2, and the error names the file and the cause.

use crate::{
    common::Sandbox,
    tools::{shell, vmlinux},
};

#[test]
fn the_error_names_the_invalid_file_and_the_cause() {
    let sandbox = Sandbox::new();
    sandbox.write("raw", vmlinux(4).bytes());
    sandbox.write("module", vmlinux(4).module().bytes());
    for (recipe, cause) in [
        ("true", "it is empty"),
        ("head -c 10 raw", "cut short"),
        ("head -c -3 raw", "cut short"),
        ("xz <raw | head -c -9", "the xz data is cut short"),
        ("zstd <raw | head -c -2", "the zstd data is cut short"),
        ("tar -c raw | head -c 1024", "the tar archive is cut short"),
        ("echo '<!DOCTYPE html><title>404</title>'", "a web page"),
        (
            "echo 'version https://git-lfs.github.com/spec/v1'",
            "git lfs pull",
        ),
        ("zip -q -P secret - raw", "the zip archive is encrypted"),
        (
            "seq 999 >n; zip -q -Z bzip2 - n",
            "n: its compression method is not deflate",
        ),
        ("zip -q - raw | head -c -9", "the zip archive is cut short"),
        (
            "zip -q0 whole.zip raw; sed s/long/lung/ whole.zip",
            "raw: the zip archive is cut short or damaged",
        ),
        ("cat /bin/true", "no .BTF section"),
        ("head -c 5000 /bin/true", "the ELF file is cut short"),
        ("cat module", "a module means nothing without its kernel"),
        ("echo hello", "it is not a kernel"),
        (
            "cp raw 0; for n in {1..9}; do gzip <$((n - 1)) >$n; done; cat 9",
            "nested more than",
        ),
        (
            "head -c 30 raw >vmlinux; tar -c vmlinux",
            "input: vmlinux: ",
        ),
    ] {
        shell(
            &sandbox,
            &format!("{{ {recipe}; }} >input || test $? = 141"),
        );
        sandbox
            .kcompat("show s -k input")
            .assert_status(2)
            .assert_stderr_has("input: ")
            .assert_stderr_has(cause);
    }
}

#[test]
fn an_empty_folder_and_a_link_loop_are_errors() {
    let sandbox = Sandbox::new();
    shell(&sandbox, "mkdir empty; ln -s loop loop");
    sandbox
        .kcompat("kernels -k empty")
        .assert_status(2)
        .assert_stderr_has("empty: there is no kernel in it");
    sandbox
        .kcompat("kernels -k loop")
        .assert_status(2)
        .assert_stderr_has("loop: Too many levels");
}

#[test]
fn valid_kernels_are_still_shown_beside_invalid_ones() {
    let sandbox = Sandbox::new();
    sandbox.write("all/good.btf", vmlinux(20).bytes());
    sandbox.write("all/cut.btf", &vmlinux(4).bytes()[..40]);
    for name in [
        "page.btf",
        "linux-6.9.1.arch1-1-x86_64.pkg.tar.zst",
        "Image-6.12.0",
    ] {
        sandbox.write(format!("all/{name}"), "<html>");
    }
    let run = sandbox
        .kcompat("show s -k all -k nowhere")
        .assert_status(2)
        .assert_stdout_has("20 bytes");
    run.assert_stderr_has("all/cut.btf: ")
        .assert_stderr_has("all/page.btf: ")
        .assert_stderr_has("nowhere: ");
    let document = sandbox
        .kcompat("show s -k all --format json")
        .assert_status(2)
        .json();
    assert_eq!(document["errors"].as_array().unwrap().len(), 4);
}

#[test]
fn a_malformed_kallsyms_is_an_error_with_its_line_number() {
    let sandbox = Sandbox::new();
    sandbox.write("k/vmlinux", vmlinux(4).bytes());
    sandbox.write(
        "k/kallsyms",
        "0 T start\ncat: /proc/kallsyms: Permission denied\n",
    );
    sandbox
        .kcompat("kernels -k k")
        .assert_status(2)
        .assert_stderr_has("k: kallsyms: line 2");
    sandbox
        .kcompat("import k --into fleet")
        .assert_status(2)
        .assert_stderr_has("was not imported");
}
