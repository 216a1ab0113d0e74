//! Which kernels a `-k` value selects, and how they are labelled.

use crate::{
    common::Sandbox,
    tools::{field_per_kernel, vmlinux},
};

#[test]
fn labels_are_given_or_derived_and_always_unique() {
    let sandbox = Sandbox::new();
    for (path, size) in [("x/k.btf", 4), ("y/k.btf", 8), ("a=b", 12)] {
        sandbox.write(path, vmlinux(size).bytes());
    }
    for (flags, labels) in [
        ("-k */k.btf", "k k#2"),
        ("-k x -k x/k.btf", "k"),
        ("-k old=x -k new=y/k.btf", "old new"),
        ("-k site=*/k.btf", "site/k site/k#2"),
        ("-k a=b", "a=b"),
    ] {
        assert_eq!(
            field_per_kernel(&sandbox, flags, "label"),
            labels,
            "{flags}"
        );
    }
    sandbox
        .kcompat("kernels -k a=x -k a=y")
        .assert_status(2)
        .assert_stderr_has("given twice");
}

#[test]
fn a_partial_label_selects_bundled_kernels_unless_a_file_has_that_name() {
    let sandbox = Sandbox::new();
    let release = field_per_kernel(&sandbox, "-k 6.1-x86_64", "release");
    assert!(
        release.starts_with("6.1.0-") && !release.contains(' '),
        "{release}"
    );
    sandbox.write("6.1", vmlinux(4).bytes());
    assert_eq!(field_per_kernel(&sandbox, "-k 6.1", "source"), "6.1");
}

#[test]
fn a_source_that_matches_nothing_is_an_error_that_lists_the_choices() {
    let sandbox = Sandbox::new();
    sandbox
        .kcompat("kernels -k 3.10")
        .assert_status(2)
        .assert_stderr_has("3.10: no such file")
        .assert_stderr_has("debian-6.1.");
    sandbox
        .kcompat("kernels -k *.btf")
        .assert_status(2)
        .assert_stderr_has("no file matches");
    sandbox
        .kcompat("kernels -k no/file")
        .assert_status(2)
        .assert_stderr_has("no/file: No such file");
}
