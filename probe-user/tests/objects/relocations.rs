//! Each relocation against bpftool, in both byte orders and with both sizes of pointer.

use std::collections::BTreeSet;

use crate::common::{Sandbox, fixtures};

#[test]
fn every_kind_comes_out_as_with_bpftool() {
    for (target, kernel) in [
        ("bpfel", "-5.10."),
        ("bpfel", "-6.1.0"),
        ("bpfel", "arm64"),
        ("bpfel", "armhf"),
        ("bpfeb", "s390x"),
    ] {
        let (sandbox, _) = Sandbox::with_objects(target);
        let fixture = fixtures()
            .into_iter()
            .find(|path| path.file_name().unwrap().to_string_lossy().contains(kernel));
        let vmlinux = sandbox.unpack_file(&fixture.unwrap(), "k").join("vmlinux");
        let report = sandbox
            .kcompat("check relocations.o -k k/vmlinux --relocations --format json")
            .json();
        let kinds = xtask::relocations::compare(&vmlinux, &sandbox.path("relocations.o"), &report);
        let kinds: BTreeSet<_> = kinds
            .unwrap_or_else(|error| panic!("{kernel}: {error}"))
            .into_iter()
            .collect();
        assert_eq!(kinds.len(), 13, "{kinds:?}");
    }
}

#[test]
fn an_object_of_the_other_byte_order_is_skipped_and_a_kernel_with_none_fails() {
    let (sandbox, _) = Sandbox::with_objects("bpfeb");
    sandbox
        .kcompat("check branches.o -k 6.1 -k s390x --format json")
        .exits(1)
        .judges(
            "either_state: skipped arch-other | ok
         by_arithmetic: skipped arch-other | warn global-fails
         by_member_that_is_set: skipped arch-other | fail field-missing
         *: fail nothing-applies",
        );
}
