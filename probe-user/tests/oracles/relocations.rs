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
        // Debian's bpftool reads a kernel of either byte order, and objects of its own alone.
        let twin = xtask::programs::objects("bpfel")
            .unwrap()
            .join("relocations.o");
        let kinds = xtask::relocations::compare(&vmlinux, &twin, &report);
        let kinds: BTreeSet<_> = kinds
            .unwrap_or_else(|error| panic!("{kernel}: {error}"))
            .into_iter()
            .collect();
        assert_eq!(kinds.len(), 13, "{kinds:?}");
    }
}
