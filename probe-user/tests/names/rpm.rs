//! Names in RPM and pacman repositories, each in its distribution's shape.

use crate::{mirror::Mirror, server::Fault};

/// Makes a repository in `folder` with the kernel `package` of each of `versions`, in `packages`.
fn red_hat(
    mirror: &Mirror,
    distro: &str,
    [folder, packages]: [&str; 2],
    package: &str,
    versions: &[&str],
) {
    for version in versions {
        mirror.parts(&[&format!("{version}.x86_64")]);
        mirror.make(
            distro,
            &format!("red_hat_kernel {folder}/{packages} {package} {version}"),
        );
    }
    mirror.make(distro, &format!("rpm_index {folder}"));
}

#[test]
fn rocky_has_builds_flavours_and_past_minors() {
    let mirror = Mirror::new();
    let [past, old, new] = [
        "5.14.0-427.13.1.el9_4",
        "5.14.0-570.9.1.el9_6",
        "5.14.0-570.12.1.el9_6",
    ];
    for (release, versions) in [("9", &[new, old][..]), ("9.4", &[past])] {
        let folder = format!("{release}/BaseOS/x86_64/os");
        red_hat(
            &mirror,
            "rocky",
            [&folder, "Packages/k"],
            "kernel",
            versions,
        );
    }
    let (arm64, large_pages) = (format!("{new}.aarch64"), format!("{new}.aarch64+64k"));
    mirror.parts(&[&arm64, &large_pages]);
    let script = format!(
        "MACHINE=aarch64 os=9/BaseOS/aarch64/os
         red_hat_kernel $os/Packages/k kernel {new}; red_hat_kernel $os/Packages/k kernel-64k {new} +64k
         rpm_package $os/Packages/k kernel-debug-core {new}
         MACHINE=x86_64; rpm_package $os/Packages/k kernel-core 9.9-1; rpm_index $os"
    );
    mirror.make("rocky", &script);

    let kernel = mirror.assert_whole("rocky:9", &format!("{new}.x86_64"));
    assert_eq!(kernel["label"], format!("rocky-{new}.x86_64"));
    assert_eq!(
        mirror.assert_whole("rocky:9/arm64", &arm64)["arch"],
        "arm64"
    );
    mirror.assert_whole("rocky:9/64k/arm64", &large_pages);
    assert_eq!(
        mirror.available("rocky:9@*"),
        format!("{old}.x86_64 {new}.x86_64")
    );
    (mirror.kcompat("kernels --available rocky:9/*"))
        .assert_status(0)
        .assert_stderr_has("no kernel for rocky:9/rt/amd64");
    (mirror.kcompat("kernels --available rocky:9/rt"))
        .assert_status(2)
        .assert_stderr_has("404 Not Found");
    for name in ["rocky:9.4".to_owned(), format!("rocky:9@{past}")] {
        assert_eq!(mirror.available(&name), format!("{past}.x86_64"));
    }
}

#[test]
fn each_rebuild_of_red_hats_layout_is_found_in_its_folder() {
    let mirror = Mirror::new();
    for (name, folders, package, version) in [
        (
            "alma:8",
            ["8/BaseOS/x86_64/os", "Packages"],
            "kernel",
            "4.18.0-553.el8_10",
        ),
        (
            "centos:10",
            ["10-stream/BaseOS/x86_64/os", "Packages"],
            "kernel",
            "6.12.0-99.el10",
        ),
        (
            "oracle:9",
            ["OL9/UEKR8/x86_64", "getPackage"],
            "kernel-uek",
            "6.12.0-1.23.3.el9uek",
        ),
        (
            "oracle:9/rhck",
            ["OL9/baseos/latest/x86_64", "getPackage"],
            "kernel",
            "5.14.0-570.el9",
        ),
    ] {
        red_hat(
            &mirror,
            name.split(':').next().unwrap(),
            folders,
            package,
            &[version],
        );
        mirror.assert_whole(name, &format!("{version}.x86_64"));
    }
}

#[test]
fn fedoras_updates_win_over_its_release_in_any_compression() {
    let mirror = Mirror::new();
    let updates = "updates/42/Everything/x86_64";
    for (folder, version) in [
        ("releases/42/Everything/x86_64/os", "6.14.0-63.fc42"),
        (updates, "6.17.4-200.fc42"),
    ] {
        red_hat(
            &mirror,
            "fedora",
            [folder, "Packages/k"],
            "kernel",
            &[version],
        );
    }
    // Debian 12's createrepo_c cannot write zstd.
    let script = format!(
        r#"rpm_index {updates} --general-compress-type xz; cd www/fedora/{updates}/repodata
           old=$(echo *-primary.xml.xz); xz -dc $old | zstd >primary.xml.zst
           sed -i "s/$old/primary.xml.zst/; s/${{old%%-*}}/$(sha256sum <primary.xml.zst | cut -c-64)/
                   s/<size>$(stat -c %s $old)</<size>$(stat -c %s primary.xml.zst)</" repomd.xml"#
    );
    mirror.make("fedora", &script);
    mirror.assert_whole("fedora:42", "6.17.4-200.fc42.x86_64");
}

#[test]
fn amazons_repositories_are_behind_a_mirror_list() {
    let mirror = Mirror::new();
    let [old, new, series, extra] = [
        "6.1.99-1.amzn2023",
        "6.1.150-2.amzn2023",
        "6.12.40-3.amzn2023",
        "5.10.230-4.amzn2",
    ];
    let package = |name: &str, epoch: &str, version: &str| {
        mirror.parts(&[&format!("{version}.x86_64")]);
        let script = format!(
            "put_whole {version}.x86_64; mkdir -p extra; mv stage/lib/modules/*/kernel/ib_umad* extra
             rpm_package blobstore/hash {name} {epoch}{version}
             install -D -t stage/lib/modules/{version}.x86_64/kernel extra/*
             rpm_package blobstore/hash {name}-modules-extra {epoch}{version}"
        );
        mirror.make("amazon", &script);
    };
    package("kernel", "", extra);
    mirror.make(
        "amazon",
        "amazon_index 2/extras/kernel-5.10/latest/x86_64/mirror.list 2/extras/kernel-5.10/stable/x86_64/hash",
    );
    mirror.assert_whole("amazon:2/5.10", &format!("{extra}.x86_64"));

    package("kernel", "", old);
    package("kernel", "1:", new);
    package("kernel6.12", "", series);
    mirror.make(
        "amazon",
        "amazon_index al2023/core/mirrors/latest/x86_64/mirror.list al2023/core/guids/hash/x86_64",
    );
    mirror.assert_whole("amazon:2023", &format!("{new}.x86_64"));
    mirror.assert_whole("amazon:2023/6.12", &format!("{series}.x86_64"));

    let other = mirror.proxy.url("amazon/al2023/core/guids/hash/x86_64");
    mirror
        .server
        .fail("mirror.list", Fault::Body(other.into()), 1);
    (mirror.kcompat("kernels -k amazon:2023 --refresh"))
        .assert_status(2)
        .assert_stderr_has("points to another host");
}

#[test]
fn azure_linux_links_to_its_image_and_has_drivers_apart() {
    let (mirror, release) = (Mirror::new(), "6.6.96.2-2.azl3");
    mirror.parts(&[release]);
    let script = format!(
        "R={release} base=3.0/prod/base/x86_64
         put_whole $R; rm stage/lib/modules/$R/kernel/ib_umad*
         ln -s /boot/vmlinuz-$R stage/lib/modules/$R/vmlinuz; rpm_package $base/Packages/k kernel $R
         put_module $R ib_umad xz; rpm_package $base/Packages/k kernel-drivers-sound $R; rpm_index $base"
    );
    mirror.make("azurelinux", &script);
    mirror.assert_whole("azurelinux:3", release);
}

#[test]
fn opensuse_counts_rebuilds_and_hashes_with_sha512() {
    let mirror = Mirror::new();
    for (name, folder, release, version) in [
        (
            "opensuse:tumbleweed",
            "tumbleweed/repo/oss",
            "6.17.4-1-default",
            "6.17.4-1.2",
        ),
        (
            "opensuse:15.6",
            "update/leap/15.6/sle",
            "6.4.0-150600.23.25-default",
            "6.4.0-150600.23.25.1",
        ),
    ] {
        mirror.parts(&[release]);
        let script = format!(
            "R={release}; M=usr/lib/modules/$R
             put $R image $M/vmlinuz; put $R image $M/vmlinux; xz stage/$M/vmlinux; put $R config $M/config
             put_module $R ib_core zstd usr/; rpm_package {folder}/x86_64 kernel-default {version}
             put_module $R ib_umad zstd usr/; rpm_package {folder}/x86_64 kernel-default-extra {version}
             put $R image $M/vmlinuz; rpm_package {folder}/x86_64 kernel-default-base {version}
             rpm_index {folder} --checksum sha512; rpm_index distribution/leap/15.6/repo/oss"
        );
        mirror.make("opensuse", &script);
        mirror.assert_whole(name, release);
    }
}

#[test]
fn arch_has_a_package_for_each_flavour() {
    let mirror = Mirror::new();
    let [stock, lts] = ["6.17.0-arch1-1", "6.12.55-2-lts"];
    mirror.parts(&[stock, lts]);
    let script =
        format!("arch_kernel linux 6.17.arch1-1 {stock}; arch_kernel linux-lts 6.12.55-2 {lts}");
    mirror.make("arch", &script);
    mirror.assert_whole("arch:rolling", stock);
    mirror.assert_whole("arch:rolling/lts", lts);

    mirror.server.fail("core.db", Fault::Damage, 1);
    (mirror.kcompat("kernels -k arch:rolling --refresh"))
        .assert_status(2)
        .assert_stderr_has("core.db is damaged");
}

#[test]
fn an_index_without_a_kernel_or_without_a_part_of_one_is_an_error() {
    let (mirror, folder) = (Mirror::new(), "9/BaseOS/x86_64/os");
    mirror.make(
        "alma",
        &format!("rpm_package {folder} kernel-tools 1-1; rpm_index {folder}"),
    );
    (mirror.kcompat("kernels -k alma:9"))
        .assert_status(2)
        .assert_stderr_has("lists no kernel");

    red_hat(
        &mirror,
        "alma",
        [folder, "Packages"],
        "kernel",
        &["5.14.0-1.el9"],
    );
    let script = format!("rm www/alma/{folder}/Packages/kernel-modules-5*; rpm_index {folder}");
    mirror.make("alma", &script);
    (mirror.kcompat("kernels -k alma:9"))
        .assert_status(2)
        .assert_stderr_has("needs kernel-modules, which the index does not list");

    for (part, fault, cause) in [
        ("primary.xml", Fault::Damage, "the checksum is wrong"),
        ("primary.xml", Fault::Status(404), "404 Not Found"),
        (
            "repomd.xml",
            Fault::Body(b"<Error/>".into()),
            "not an index",
        ),
    ] {
        mirror.clear_cache();
        mirror.server.fail(part, fault, usize::MAX);
        (mirror.kcompat("kernels -k alma:9"))
            .assert_status(2)
            .assert_stderr_has(cause);
    }
}
