//! The packages and the image, installed outside the checkout, and the DaemonSet.

use std::{fs::File, path::PathBuf, process::Command};

use serde_json::json;
use xtask::{dist, lab::Arch};

use crate::common::{KCOMPAT, Run, Sandbox, packaging, root};

/// Takes amd64's tarball, `.deb` and RPM, and the root of its image.
const INSTALL: &str = r#"
    set -eu
    mkdir -p tar deb/var/lib/dpkg
    tar -xf "$0" -C tar --strip-components=1
    fakeroot dpkg --root=deb --log=/dev/null --force-bad-path --install "$1"
    fakeroot rpm --dbpath "$PWD/rpm-db" --prefix "$PWD/rpm" --install "$2"
    for prefix in "$PWD/tar" "$PWD/deb/usr" "$PWD/rpm" "$3/usr"; do
        env -i "$prefix/bin/kcompat" check probe.o -k 5.10 | grep '3 ok'
        man --manpath "$prefix/share/man" kcompat-check | grep -e --lock
        bash -c "source $prefix/share/bash-completion/completions/kcompat; complete -p kcompat"
        grep -q 'btf-rs.*LGPL' "$prefix/share/doc/kcompat/copyright"
        promtool check rules "$prefix/share/kcompat/alerts.yml"
        ls "$prefix"/share/kcompat/{dashboard.json,daemonset.yml}
        sed "s|^ExecStart=|&$prefix/bin/|" "$prefix/lib/systemd/system/kcompat.service" >kcompat.service
        test -z "$(systemd-analyze verify --man=no ./kcompat.service 2>&1 | grep kcompat)"
    done"#;

/// Takes arm64's, and prints the architecture that each claims, and that of each one's binary.
const INSPECT: &str = r#"
    set -eu
    mkdir arm; cd arm; mkdir tar rpm
    dpkg-deb --field "$1" Architecture
    rpm --dbpath "$PWD/db" --query --package --queryformat '%{ARCH}\n' "$2"
    tar -xf "$0" -C tar --strip-components=1
    dpkg-deb --extract "$1" deb
    bsdtar -xf "$2" -C rpm
    for prefix in tar deb/usr rpm/usr "$3/usr"; do
        readelf --file-header "$prefix/bin/kcompat" | sed -n 's/ *Machine: *//p'
    done"#;

fn assert_packages_install(sandbox: &Sandbox, binaries: &[(Arch, PathBuf); 2]) {
    let packages = dist::pack(binaries, &sandbox.path("dist")).unwrap();
    let run = |script, arch, own: &[PathBuf]| {
        let root = packaging::unpack_image(sandbox, &packages[6], arch).join("rootfs");
        let mut bash = Command::new("bash");
        bash.args(["-xc", script]).args(own).arg(root);
        Run::of(bash.current_dir(sandbox.path("")))
            .assert_status(0)
            .stdout
    };
    run(INSTALL, "amd64", &packages[..3]);
    assert_eq!(
        run(INSPECT, "arm64", &packages[3..6]),
        format!("arm64\naarch64\n{}", "AArch64\n".repeat(4))
    );
}

#[test]
fn each_package_and_the_image_install_a_working_kcompat() {
    let sandbox = Sandbox::with_programs();
    // Any arm64 program will do to show which binary goes where.
    let init = File::open(root().join("probe-user/guest/bin/init-arm64.zst")).unwrap();
    let arm64 = sandbox.write("arm64", zstd::decode_all(init).unwrap());
    assert_packages_install(
        &sandbox,
        &[
            (Arch::Amd64, packaging::stripped_kcompat(&sandbox)),
            (Arch::Arm64, arm64),
        ],
    );
}

#[test]
#[ignore = "builds for release: cargo xtask test --full"]
fn the_release_is_statically_linked_and_packed_for_each_architecture() {
    let binaries = dist::binaries().unwrap();
    for (_, binary) in &binaries {
        let headers = Run::of(
            Command::new("readelf")
                .args(["--segments", "--dynamic"])
                .arg(binary),
        );
        let headers = headers.assert_status(0).stdout;
        assert!(
            !headers.contains("INTERP") && !headers.contains("NEEDED"),
            "{headers}"
        );
    }
    assert_packages_install(&Sandbox::with_programs(), &binaries);
}

#[test]
fn the_daemonset_is_valid_for_kubernetes_and_names_this_version() {
    let (sandbox, text) = (Sandbox::new(), packaging::text("daemonset.yml"));
    let validate = |text: &str| {
        let mut validator = xtask::kubernetes::validator().unwrap();
        let versions = ["--strict", "-k", "1.37", "-k", "1.32"];
        Run::of(
            validator
                .args(versions)
                .arg(sandbox.write("daemonset.yml", text)),
        )
    };
    validate(&text)
        .assert_status(0)
        .assert_stdout_has("daemonset/kcompat");
    assert_ne!(validate(&text.replace("readOnly:", "readonly:")).status, 0);

    let spec = &packaging::daemonset()["spec"];
    assert_eq!(
        spec["selector"]["matchLabels"],
        spec["template"]["metadata"]["labels"]
    );
    let image = concat!("localhost/kcompat:", env!("CARGO_PKG_VERSION"));
    assert_eq!(
        spec["template"]["spec"]["containers"][0]["image"],
        json!(image)
    );
}

#[test]
fn progress_is_shown_only_on_a_terminal() {
    let sandbox = Sandbox::new();
    sandbox.write("in", crate::common::recording::sample());
    let slow = format!("(sleep 1.5; cat in) | '{KCOMPAT}' report - -o /dev/null");
    let run = |words: &[&str]| {
        Run::of(
            Command::new(words[0])
                .args(&words[1..])
                .env("TERM", "xterm")
                .current_dir(sandbox.path("")),
        )
        .assert_status(0)
    };
    run(&["script", "-qec", &slow, "/dev/null"]).assert_stdout_has("reading [");
    assert_eq!(run(&["sh", "-c", &slow]).stderr, "");
}
