//! Debian's real packages, and RPM and Arch packages that are made from them.

use std::fs;

use serde_json::{Value, json};
use xtask::{debian, lab::Guest};

use crate::{
    common::Sandbox,
    tools::{field_per_kernel, kernels, link_packages, shell},
};

#[test]
fn a_package_matches_the_kernel_booted_from_it() {
    for series in xtask::lab::MAIN_SERIES {
        let (sandbox, packages) = (Sandbox::new(), debian::kernel(series).unwrap());
        link_packages(&sandbox, &packages);
        let booted = Guest::new(series).unwrap().kernel_folder().unwrap();
        std::os::unix::fs::symlink(booted, sandbox.path("booted")).unwrap();
        let [packed, booted] = &kernels(&sandbox, "-k debs -k booted")[..] else {
            panic!("not two kernels");
        };
        assert_eq!(packed["id"], booted["id"]);
        let identity =
            ["distro", "release", "arch", "flavour", "extent"].map(|field| &packed[field]);
        assert_eq!(
            json!(identity),
            json!(["debian", packages.release, "amd64", "generic", "package"])
        );

        let page = sandbox.kcompat("show mlx5_ib_mcounters -k debs -k booted --format json");
        let found = &page.assert_status(0).json()["items"][0]["kernels"];
        assert_eq!(found[0]["definitions"], found[1]["definitions"]);
        assert_eq!(found[0]["definitions"][0]["module"], "mlx5_ib");
    }
}

#[test]
fn a_kernel_split_over_several_packages_is_reassembled() {
    let (sandbox, packages) = (Sandbox::new(), debian::kernel("newest").unwrap());
    link_packages(&sandbox, &packages);
    let [kernel] = &kernels(&sandbox, "-k debs/*.deb")[..] else {
        panic!("not one kernel");
    };
    assert_eq!(kernel["evidence"]["config"], true);
    assert!(
        kernel["evidence"]["modules"]
            .as_array()
            .unwrap()
            .contains(&Value::from("ib_core"))
    );
    assert_eq!(
        field_per_kernel(&sandbox, "-k debs/linux-binary-*", "id"),
        kernel["id"]
    );
    sandbox
        .kcompat("kernels -k debs/linux-image-*")
        .assert_status(2)
        .assert_stderr_has("this package is empty");
    sandbox
        .kcompat("kernels -k debs/linux-modules-*")
        .assert_status(2)
        .assert_stderr_has("but not its image");
}

#[test]
fn a_truncated_package_is_an_error() {
    let (sandbox, packages) = (Sandbox::new(), debian::kernel("6.1").unwrap());
    let whole = fs::read(&packages.files[0]).unwrap();
    for len in [30, 500, 1 << 20] {
        sandbox.write("cut.deb", &whole[..len]);
        sandbox
            .kcompat("kernels -k cut.deb")
            .assert_status(2)
            .assert_stderr_has("cut.deb: ")
            .assert_stderr_has("cut short");
    }
}

/// Unpacks the image, the config and the RDMA core of 6.12 as `tree`, laid out as Fedora and Arch do.
fn tree(sandbox: &Sandbox) -> String {
    let kernel = debian::kernel("6.12").unwrap();
    let (package, release) = (kernel.files[0].display(), kernel.release);
    let script = format!(
        "mkdir tree; cd tree; dpkg-deb --fsys-tarfile '{package}' | tar -x --wildcards ./boot '*/infiniband/core'
         for name in vmlinuz config; do mv boot/$name-{release} usr/lib/modules/{release}/$name; done; rm -r boot"
    );
    shell(sandbox, &script);
    release
}

#[test]
fn rpm_and_arch_packages_match_the_tree_they_were_built_from() {
    let sandbox = Sandbox::new();
    let release = tree(&sandbox);
    let mut spec = "Name: kernel\nVersion: 1\nRelease: 1\nSummary: k\nLicense: GPL\n%description\n\
                    %install\ncp -r %{getenv:TREE}/usr %{buildroot}\n"
        .to_owned();
    for (name, files) in [("core", "[vc]*"), ("modules", "kernel")] {
        spec += &format!(
            "%package {name}\nSummary: k\nAutoReqProv: no\n%description {name}\n%files {name}\n/usr/lib/modules/*/{files}\n"
        );
    }
    sandbox.write("kernel.spec", spec);
    let recipe = "pkgname=linux pkgver=1 pkgrel=1 arch=(any) options=(!strip !debug)
                  package() { cp -r \"$startdir/tree/usr\" \"$pkgdir\"; }";
    sandbox.write("PKGBUILD", recipe);
    // makepkg refuses to run as root.
    let script = r#"
        TREE=$PWD/tree rpmbuild --quiet -bb -D "_topdir $PWD/rpm" -D '__os_install_post %{nil}' \
            -D '_binary_payload w1.zstdio' -D '_build_id_links none' kernel.spec
        user=(); [ "$EUID" != 0 ] || user=(setpriv --reuid 65534 --regid 65534 --clear-groups)
        chmod a+rwx .. .; HOME=$PWD PACMAN=true PKGEXT=.pkg.tar.zst "${user[@]}" makepkg --nodeps >/dev/null"#;
    shell(&sandbox, script);

    let summary = |flags: &str| {
        let [kernel] = &kernels(&sandbox, flags)[..] else {
            panic!("{flags}: not one kernel");
        };
        json!(["id", "release", "extent", "evidence"].map(|field| &kernel[field]))
    };
    let expected = summary("-k tree");
    assert_eq!(expected[1], release);
    assert!(
        expected[3]["modules"]
            .as_array()
            .unwrap()
            .contains(&Value::from("ib_umad"))
    );
    assert_eq!(summary("-k rpm/RPMS"), expected);
    assert_eq!(summary("-k *.pkg.tar.zst"), expected);
    sandbox
        .kcompat("kernels -k rpm/RPMS/*/kernel-modules-*")
        .assert_status(2)
        .assert_stderr_has("give its kernel-core");
    shell(&sandbox, "head -c 1M rpm/RPMS/*/kernel-core-* >cut");
    sandbox
        .kcompat("kernels -k cut")
        .assert_status(2)
        .assert_stderr_has("cut short");
}

#[test]
#[ignore = "unpacks every bundled kernel: cargo xtask test --full"]
fn the_package_of_each_architecture_has_its_modules() {
    let with_btf = xtask::fixtures::KERNELS
        .into_iter()
        .filter(|kernel| kernel[1] != "armhf");
    for [series, arch, flavour] in with_btf.filter(|kernel| kernel[1] != "amd64") {
        let sandbox = Sandbox::new();
        link_packages(
            &sandbox,
            &debian::kernel_for(series, arch, flavour).unwrap(),
        );
        let kernel = &kernels(&sandbox, "-k debs")[0];
        assert_eq!(
            json!([kernel["arch"], kernel["extent"]]),
            json!([arch, "package"])
        );
        sandbox
            .kcompat("show ext4_inode_info -k debs")
            .assert_status(0)
            .assert_stdout_has("in ext4");
    }
}
