//! Compares each CO-RE relocation with bpftool's, in both byte orders and both pointer sizes.

use std::collections::BTreeSet;

use crate::common::{Sandbox, fixtures};

#[test]
fn every_relocation_kind_matches_bpftool() {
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
        // Debian's bpftool reads kernels of either byte order, but only objects of its own.
        let little_endian = xtask::programs::objects("bpfel")
            .unwrap()
            .join("relocations.o");
        let kinds = xtask::relocations::compare(&vmlinux, &little_endian, &report);
        let kinds: BTreeSet<_> = kinds
            .unwrap_or_else(|error| panic!("{kernel}: {error}"))
            .into_iter()
            .collect();
        assert_eq!(kinds.len(), 13, "{kinds:?}");
    }
}
