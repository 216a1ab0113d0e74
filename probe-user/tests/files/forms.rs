//! Compressed files, archives and folders yield the kernel inside, whatever their names.

use serde_json::json;

use crate::{
    common::Sandbox,
    tools::{contents, field_per_kernel, kernels, shell, vmlinux},
};

#[test]
fn compressors_archives_and_elf_nest_in_any_order() {
    let sandbox = Sandbox::new();
    sandbox.write("raw", vmlinux(4).bytes());
    let id = field_per_kernel(&sandbox, "-k raw", "id");
    shell(
        &sandbox,
        "echo 'int x;' | gcc -xc -c -o plain.o - && objcopy --add-section .BTF=raw plain.o elf",
    );
    for recipe in [
        "gzip <raw",
        "xz <raw",
        "xz --format=lzma <raw",
        "zstd <raw",
        "lz4 <raw",
        "lz4 -l <raw",
        "bzip2 <raw",
        "cat elf",
        "xz <elf | gzip",
        "tar -c raw | zstd",
        "zip -q - raw | cat",
        "zip -q0 -fz stored.zip raw && xz <stored.zip",
        "tar -cz raw >packed && zip -q outer.zip packed && tar -c outer.zip",
        "gzip <elf >inner && tar -cJ inner >middle && tar -c middle",
    ] {
        shell(&sandbox, &format!("{{ {recipe}; }} >input"));
        assert_eq!(field_per_kernel(&sandbox, "-k input", "id"), id, "{recipe}");
    }
}

#[test]
fn a_kernel_can_be_read_from_a_pipe() {
    let sandbox = Sandbox::new();
    sandbox.write("raw", vmlinux(24).bytes());
    let script = format!(
        "KCOMPAT_CACHE=cache '{}' show s -k <(xz <raw)",
        crate::common::KCOMPAT
    );
    assert!(shell(&sandbox, &script).contains("24 bytes"));
}

#[test]
fn a_btfhub_path_provides_the_distribution_and_architecture() {
    let sandbox = Sandbox::new();
    sandbox.write("4.18.0-80.el8.aarch64.btf", vmlinux(4).bytes());
    shell(
        &sandbox,
        "mkdir -p hub/centos/8/arm64; for f in *.btf; do tar -cJf hub/centos/8/arm64/$f.tar.xz $f; done",
    );
    let kernel = &kernels(&sandbox, "-k hub")[0];
    let identity = ["distro", "release", "arch", "extent"].map(|field| &kernel[field]);
    assert_eq!(
        json!(identity),
        json!(["centos", "4.18.0-80.el8.aarch64", "arm64", "part"])
    );
}

#[test]
fn the_files_of_a_kernel_folder_may_be_compressed() {
    let (sandbox, base) = (Sandbox::new(), vmlinux(4));
    sandbox.write("node/vmlinux", base.bytes());
    sandbox.write("node/ib_core", base.module().bytes());
    sandbox.write("node/mlx5_ib.btf", base.module().bytes());
    sandbox.write("node/kallsyms", "0 T start\n");
    sandbox.write("node/config", "CONFIG_BPF=y\n");
    let plain = kernels(&sandbox, "-k node");
    assert_eq!(
        plain[0]["evidence"]["modules"],
        json!(["ib_core", "mlx5_ib"])
    );
    assert_eq!(plain[0]["evidence"]["kallsyms"], true);
    shell(
        &sandbox,
        "cd node; xz vmlinux kallsyms; gzip config; zstd -q --rm mlx5_ib.btf",
    );
    assert_eq!(kernels(&sandbox, "-k node"), plain);
}

#[test]
fn a_folder_of_kernels_may_contain_other_files_and_a_symlink_loop() {
    let sandbox = Sandbox::new();
    sandbox.write("all/a.btf", vmlinux(4).bytes());
    sandbox.write("all/deeper/b/vmlinux", vmlinux(8).bytes());
    sandbox.write("all/README.md", "# Kernels\n");
    shell(
        &sandbox,
        "cd all; sha256sum a.btf >SHA256SUMS; ln -s .. deeper/up; mkfifo pipe",
    );
    assert_eq!(field_per_kernel(&sandbox, "-k all", "label"), "a b");
}

#[test]
fn hard_linked_kernels_and_two_in_one_folder_are_all_found() {
    let sandbox = Sandbox::new();
    sandbox.write("all/a/vmlinux", vmlinux(4).bytes());
    sandbox.write("all/a/Image", vmlinux(8).bytes());
    shell(
        &sandbox,
        "mkdir all/b; ln all/a/vmlinux all/b; tar --sort=name -cf all.tar all",
    );
    for source in ["-k all", "-k all.tar"] {
        assert_eq!(field_per_kernel(&sandbox, source, "label"), "a a#2 b");
    }
}

#[test]
fn a_link_in_an_archive_may_point_to_a_nested_archive() {
    let sandbox = Sandbox::new();
    sandbox.write("vmlinux", vmlinux(4).bytes());
    let script = "mkdir -p all/{a,b,c}; tar -cf all/a/linux.tar vmlinux; ln all/a/linux.tar all/b
                  ln -s ../a/linux.tar all/c; tar -cf all.tar all";
    shell(&sandbox, script);
    assert_eq!(contents(&sandbox, "all").len(), 3);
    assert_eq!(contents(&sandbox, "all.tar"), contents(&sandbox, "all"));
}

#[test]
fn a_zip_from_macos_or_windows_reads_like_the_original_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("node/vmlinux", vmlinux(4).bytes());
    sandbox.write("node/config", "CONFIG_BPF=y\n");
    for metadata_file in ["__MACOSX/node/._vmlinux", "node/._a.btf", "node/.DS_Store"] {
        sandbox.write(metadata_file, "\0\x05\x16\x07");
    }
    let script = r"mkdir fleet; zip -qr fleet/mac.zip node __MACOSX
        for name in vmlinux config; do cp node/$name 'node\'$name; done; zip -q fleet/windows.zip node\\*";
    shell(&sandbox, script);
    let expected = contents(&sandbox, "node");
    assert_eq!(
        contents(&sandbox, "fleet"),
        [expected.clone(), expected].concat()
    );
    assert_eq!(
        field_per_kernel(&sandbox, "-k fleet", "label"),
        "mac windows"
    );
}
