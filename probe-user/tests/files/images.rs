//! Boot images of each architecture, and the wrappers that distributions put around them.

use serde_json::json;
use xtask::debian;

use crate::{
    common::{Sandbox, image},
    tools::{field_per_kernel, kernels, shell},
};

/// Extracts the image from Debian's package to the file `renamed`, and returns its release.
fn extract(sandbox: &Sandbox, series: &str, arch: &str, flavour: &str) -> String {
    let kernel = debian::kernel_for(series, arch, flavour).unwrap();
    // The image comes first, so the rest of the package need not be unpacked.
    let script = format!(
        "{{ dpkg-deb --fsys-tarfile '{}' 2>/dev/null || true; }} | bsdtar -xqOf - './boot/vmlinu*' >renamed",
        kernel.files[0].display()
    );
    shell(sandbox, &script);
    kernel.release
}

#[test]
fn a_renamed_image_of_each_architecture_is_identified() {
    for (series, arch, flavour) in [
        ("6.1", "amd64", "cloud-amd64"),
        ("6.12", "arm64", "arm64"),
        ("6.12", "ppc64el", "powerpc64le"),
        ("6.12", "riscv64", "riscv64"),
        ("6.12", "s390x", "s390x"),
    ] {
        let sandbox = Sandbox::new();
        let release = extract(&sandbox, series, arch, flavour);
        let kernel = &kernels(&sandbox, "-k renamed")[0];
        let flavour = if arch == "amd64" { "cloud" } else { "generic" };
        let found = ["distro", "release", "arch", "flavour"].map(|field| &kernel[field]);
        assert_eq!(json!(found), json!(["debian", release, arch, flavour]));
        assert_eq!(kernel["evidence"]["kallsyms"], true, "{arch}");
        sandbox
            .kcompat("show list_head -k renamed")
            .assert_status(0)
            .assert_stdout_has("16 bytes");

        shell(
            &sandbox,
            "head -c $(($(stat -c %s renamed) * 3 / 4)) renamed >cut",
        );
        sandbox
            .kcompat("kernels -k cut")
            .assert_status(2)
            .assert_stderr_has("cut short");
    }
}

#[test]
fn an_image_without_btf_is_a_kernel_if_its_symbols_can_be_recovered() {
    let sandbox = Sandbox::new();
    let release = extract(&sandbox, "6.12", "armhf", "armmp");
    let kernel = &kernels(&sandbox, "-k renamed")[0];
    assert_eq!(
        json!([
            kernel["release"],
            kernel["arch"],
            kernel["evidence"]["kallsyms"]
        ]),
        json!([release, "armhf", true])
    );

    let whole = image::kernel("6.1.0-1-arm64", None);
    sandbox.write("stripped", &whole[..whole.len() - 4000]);
    (sandbox.kcompat("kernels -k stripped").assert_status(2))
        .assert_stderr_has("stripped: Linux 6.1.0-1-arm64 was built without BTF")
        .assert_stderr_has("pahole --btf_encode_detached");
}

#[test]
fn gzipped_zboot_and_signed_images_yield_the_same_kernel() {
    let sandbox = Sandbox::new();
    extract(&sandbox, "6.12", "arm64", "arm64");
    let id = field_per_kernel(&sandbox, "-k renamed", "id");
    // The header and the trailer of `drivers/firmware/efi/libstub/Makefile.zboot`.
    let zboot = |compressor| {
        format!(
            r"printf 'MZ\0\0zimg\0\020\0\0'; head -c 4084 /dev/zero; {compressor} <renamed; printf size"
        )
    };
    let signature = r"head -c 700 /bin/true; echo '~Module signature appended~'";
    for recipe in [
        "gzip -1 <renamed".to_owned(),
        zboot("gzip -1"),
        format!("{}; {signature}", zboot("zstd -1")),
        zboot("xz -0"),
        zboot("lz4 -l"),
        format!("cat renamed; {signature}"),
    ] {
        shell(&sandbox, &format!("{{ {recipe}; }} >input"));
        assert_eq!(field_per_kernel(&sandbox, "-k input", "id"), id, "{recipe}");
    }
}

#[test]
fn a_corrupt_table_in_an_image_is_reported_as_missing_evidence() {
    let sandbox = Sandbox::new();
    let whole = image::kernel("6.1.0-1-arm64", Some(&image::types(4)));
    let evidence = |image: &[u8]| {
        sandbox.write("k", image);
        let evidence = &kernels(&sandbox, "-k k")[0]["evidence"];
        json!(
            ["kallsyms", "available_filter_functions", "available_events"]
                .map(|list| &evidence[list])
        )
    };
    assert_eq!(evidence(&whole), json!([true, true, true]));
    let corrupted = |needle: &[u8], byte: u8| {
        let (at, mut image) = (memchr::memmem::find(&whole, needle).unwrap(), whole.clone());
        image[at] = byte;
        evidence(&image)
    };
    assert_eq!(corrupted(b"\x05tf300", 4), json!([false, false, false]));
    assert_eq!(corrupted(b"start_BTF", b'x'), json!([true, false, false]));
    assert_eq!(
        corrupted(b"start_mcount_loc", b'x'),
        json!([true, false, true])
    );
    assert_eq!(corrupted(b"class_family", b'x'), json!([true, true, false]));
}
