//! Names in repositories of Ubuntu's and Debian's shapes.

use serde_json::json;

use crate::{
    common::{Run, schema},
    mirror::{GA, Mirror},
    server::Fault,
};

const FIRST: &str = "5.15.0-25-generic";
const OLDER: &str = "5.15.0-91-generic";
const OLDER_HWE: &str = "6.5.0-45-generic";
const HWE: &str = "6.8.0-50-generic";
const AWS: &str = "6.8.0-1021-aws";
const GKE: &str = "5.15.0-1070-gke";
const LARGE_PAGES: &str = "5.15.0-130-generic-64k";

/// Ubuntu 22.04 with several flavours and builds, and 24.04 with the build that is 22.04's HWE.
fn ubuntu() -> Mirror {
    let mirror = Mirror::new();
    mirror.parts(&[FIRST, OLDER, GA, OLDER_HWE, HWE, AWS, GKE, LARGE_PAGES]);
    let script = format!(
        "ubuntu_kernel jammy/main {FIRST} linux-image-generic
         ubuntu_kernel jammy-updates/main {OLDER} linux-image-generic
         ubuntu_kernel jammy-security/main {GA} linux-image-generic
         ubuntu_kernel jammy-updates/main {OLDER_HWE}
         ubuntu_kernel jammy-updates/main {HWE} linux-image-generic-hwe-22.04
         ubuntu_kernel jammy-updates/main {AWS} linux-image-aws
         ubuntu_kernel jammy-updates/universe {GKE} linux-image-gke
         ubuntu_kernel noble-updates/main {HWE} linux-image-generic
         ARCH=arm64
         ubuntu_kernel jammy-updates/main {GA} linux-image-generic
         ubuntu_kernel jammy-updates/main {LARGE_PAGES} linux-image-generic-64k
         apt_index jammy; apt_index noble"
    );
    mirror.make("ubuntu", &script);
    mirror
}

#[test]
fn each_name_of_ubuntu_selects_its_builds() {
    let mirror = ubuntu();
    for (name, expected) in [
        ("ubuntu:22.04", &[GA][..]),
        ("ubuntu:jammy/ga/x86_64", &[GA]),
        ("ubuntu:22.04/arm64", &[GA]),
        ("ubuntu:22.04/64k/arm64", &[LARGE_PAGES]),
        ("ubuntu:22.04/hwe", &[HWE]),
        ("ubuntu:22.04/gke", &[GKE]),
        ("ubuntu:22.04/*", &[GA, HWE, AWS, GKE]),
        ("ubuntu:22.04@5.15.0-91-generic", &[OLDER]),
        ("ubuntu:22.04@5.15.0-1070-gke", &[GKE]),
        ("ubuntu:22.04@*", &[FIRST, OLDER, GA]),
        ("ubuntu:22.04@5.15.0-1*", &[GA]),
        ("ubuntu:22.04@*-aws", &[AWS]),
        ("ubuntu:22.04/hwe@*", &[OLDER_HWE, HWE]),
        ("ubuntu:2[24].04", &[GA, HWE]),
        ("ubuntu:22.04,ubuntu:jammy", &[GA]),
    ] {
        assert_eq!(mirror.available(name), expected.join(" "), "{name}");
    }
    (mirror.kcompat("kernels --available ubuntu:22.04/*"))
        .assert_stdout_has("ubuntu:22.04/amd64@6.8.0-1021-aws")
        .assert_stdout_has(" MB")
        .assert_stderr_has("no kernel for ubuntu:22.04/aws-lts/amd64");
    for (name, cause) in [
        ("ubuntu:22.04/azure", "it has no package linux-image-azure"),
        ("ubuntu:22.04/s390x", "not built for this architecture"),
        (
            "ubuntu:22.04@5.15.0-92-generic",
            "did you mean 5.15.0-91-generic?",
        ),
    ] {
        (mirror.kcompat(&format!("kernels -k {name}")))
            .assert_status(2)
            .assert_stderr_has(cause);
    }
    let listed = mirror
        .kcompat("kernels --available ubuntu:22.04 --format json")
        .json();
    let packages = &listed["kernels"][0]["packages"];
    assert_eq!(
        json!([0, 1, 2, 3].map(|index| &packages[index]["name"])),
        json!([
            format!("linux-image-{GA}"),
            format!("linux-modules-{GA}"),
            format!("linux-modules-extra-{GA}"),
            null
        ])
    );
    let distributions = mirror.kcompat("kernels --available --format json").json();
    schema::check("available", &[listed, distributions]);
    assert_eq!(mirror.server.take_count(".deb"), 0);

    mirror.assert_whole("ubuntu:22.04", GA);
    mirror.assert_whole("ubuntu:22.04/64k/arm64", LARGE_PAGES);
    assert_eq!(
        mirror.assert_whole("ubuntu:22.04/gke", GKE)["flavour"],
        "gke"
    );
    assert_eq!(
        mirror.field(
            "kernels -k ubuntu:22.04/hwe -k ubuntu:24.04 -k ubuntu:noble",
            "label"
        ),
        format!("ubuntu-jammy-{HWE}-amd64 ubuntu-noble-{HWE}-amd64")
    );
}

#[test]
fn a_glob_shows_every_release_and_names_those_that_the_mirror_lacks() {
    let mirror = Mirror::with_jammy();
    let show = || mirror.kcompat("show s -k ubuntu:*");
    (show().assert_status(0).assert_stdout_has(GA))
        .assert_stderr_has("warning: ubuntu:*: the server has no kernel for ubuntu:16.04/amd64, ");
    mirror.server.take_requests();
    show().assert_status(0);
    assert_eq!(mirror.server.take_count("GET"), 0);
    for names in ["ubuntu:22.04,ubuntu:24.04", "ubuntu:1?.04"] {
        (mirror.kcompat(&format!("show s -k {names}")))
            .assert_status(2)
            .assert_stderr_has("404 Not Found");
    }
    mirror.clear_cache();
    mirror.server.fail("noble/InRelease", Fault::Status(403), 1);
    (show().assert_status(2).assert_stdout_has(GA)).assert_stderr_has("error: ubuntu:24.04/amd64");

    mirror.clear_cache();
    mirror.server.take_requests();
    let table = mirror.kcompat("kernels --available --format json").json();
    let codenames = "xenial yakkety zesty artful bionic cosmic disco eoan focal groovy hirsute \
                     impish kinetic lunar mantic noble oracular plucky questing resolute stonking";
    let script = format!(
        r#"cd www/ubuntu/dists; for name in {codenames}; do
               for pocket in "" -updates -security; do ln -s jammy$pocket $name$pocket; done
           done"#
    );
    mirror.make("ubuntu", &script);
    let labels = mirror.field("show s -k ubuntu:*", "label");
    let releases = table["distributions"][0]["releases"].as_array().unwrap();
    assert_eq!(labels.split(' ').count(), releases.len(), "{labels}");
    assert_eq!(mirror.server.take_count(".deb"), 3);
}

#[test]
fn debian_has_its_security_archive_beside_the_main_one() {
    let mirror = Mirror::new();
    let [stable, fixed, cloud, backport] = [
        "6.1.0-9-amd64",
        "6.1.0-10-amd64",
        "6.1.0-9-cloud-amd64",
        "6.12.9+bpo-amd64",
    ];
    mirror.parts(&[stable, fixed, cloud, backport]);
    let script = format!(
        "debian_kernel bookworm/main {stable} 6.1.27-1 linux-image-amd64
         debian_kernel bookworm/main {cloud} 6.1.27-1 linux-image-cloud-amd64
         debian_kernel bookworm-backports/main {backport} 6.12.9-1~bpo12+1 linux-image-amd64
         cd www/debian; for suite in bookworm{{,-updates,-backports}}; do apt_suite $suite; done"
    );
    mirror.make("debian", &script);
    (mirror.kcompat("kernels --available debian:12"))
        .assert_status(0)
        .assert_stdout_has(stable)
        .assert_stderr_has("there may be newer builds")
        .assert_stderr_has("bookworm-security");
    let report = mirror
        .kcompat("check --builtin -k debian:12 --format json")
        .json();
    let warning = report["warnings"][0].as_str().unwrap();
    assert!(warning.contains("bookworm-security"), "{warning}");

    let script = format!(
        "debian_kernel bookworm-security/main {fixed} 6.1.37-1 linux-image-amd64
         cd www/$DISTRO; apt_suite bookworm-security"
    );
    mirror.make("debian-security", &script);
    assert_eq!(mirror.available("debian:12 --refresh"), fixed);
    mirror.assert_whole("debian:bookworm", fixed);
    mirror.assert_whole("debian:12/cloud", cloud);
    mirror.assert_whole("debian:12/backports", backport);
    assert_eq!(mirror.available("debian:12@*"), format!("{stable} {fixed}"));
}

/// Makes Ubuntu 18.04 with a kernel that has no BTF, and returns its release.
fn bionic(mirror: &Mirror) -> &'static str {
    let release = "4.15.0-213-generic";
    mirror.parts(&[release]);
    let script = format!(
        "mv parts/{release}/image{{-without-btf,}}
         ubuntu_kernel bionic-updates/main {release} linux-image-generic; apt_index bionic"
    );
    mirror.make("ubuntu", &script);
    release
}

#[test]
fn a_kernel_without_btf_gets_its_types_from_btfhub() {
    let mirror = Mirror::new();
    let release = bionic(&mirror);
    let summary = |flags: &str| {
        let run = mirror.kcompat(&format!("kernels -k ubuntu:18.04 --format json {flags}"));
        let run = run.assert_status(0);
        let kernel = &run.json()["kernels"][0];
        let evidence = &kernel["evidence"];
        let found = [
            &evidence["config"],
            &evidence["kallsyms"],
            &kernel["bootable"],
        ];
        assert_eq!(found, [true; 3]);
        (kernel["btf_origin"].clone(), run.stderr)
    };
    let (origin, warning) = summary("");
    assert_eq!(origin, "missing");
    assert!(warning.contains("BTFHub does not have it"), "{warning}");

    let archive = format!("www/btfhub/ubuntu/18.04/x86_64/{release}.btf.tar.xz");
    let script = format!(
        "install -D /dev/null {archive}; cp parts/{release}/vmlinux.btf {release}.btf
         tar -cJf {archive} ./{release}.btf"
    );
    mirror.make("btfhub", &script);
    for fault in [
        Fault::Damage,
        Fault::Status(403),
        Fault::Body(b"text".into()),
    ] {
        mirror.server.fail(".btf.tar.xz", fault, usize::MAX);
        (mirror.kcompat("kernels -k ubuntu:18.04"))
            .assert_status(2)
            .assert_stderr_has(".btf.tar.xz");
    }
    mirror.server.mend();
    for flags in ["", "--offline"] {
        assert_eq!(summary(flags), (json!("external"), String::new()));
    }
    (mirror.kcompat("show s -k ubuntu:18.04"))
        .assert_status(0)
        .assert_stdout_has("struct s");

    let mut alone = mirror.command("kernels -k ubuntu:18.04 --offline");
    Run::of(alone.env_remove("KCOMPAT_MIRROR_BTFHUB"))
        .assert_status(0)
        .assert_stderr_has("unless KCOMPAT_MIRROR_BTFHUB is set");
}
