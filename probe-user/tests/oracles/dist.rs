//! The tarball and the `.deb`, installed outside the checkout.

use std::{path::Path, process::Command};

use crate::common::{KCOMPAT, Run, Sandbox};

const INSTALL: &str = r#"
    set -eu
    mkdir -p tar deb/var/lib/dpkg
    tar -xf "$0" -C tar --strip-components=1
    fakeroot dpkg --root=deb --log=/dev/null --force-bad-path --install "$1"
    for prefix in "$PWD/tar" "$PWD/deb/usr"; do
        env -i "$prefix/bin/kcompat" check probe.o -k 5.10 | grep '3 ok'
        man --manpath "$prefix/share/man" kcompat-check | grep -e --lock
        bash -c "source $prefix/share/bash-completion/completions/kcompat; complete -p kcompat"
        grep -q 'btf-rs.*LGPL' "$prefix/share/doc/kcompat/copyright"
        promtool check rules "$prefix/share/kcompat/alerts.yml"
        sed "s|^ExecStart=|&$prefix/bin/|" "$prefix/lib/systemd/system/kcompat.service" >kcompat.service
        test -z "$(systemd-analyze verify --man=no ./kcompat.service 2>&1 | grep kcompat)"
    done"#;

fn assert_packages_install(binary: &Path) {
    let sandbox = Sandbox::with_programs();
    let packages = xtask::dist::pack(binary, &sandbox.path("dist")).unwrap();
    Run::of(
        Command::new("bash")
            .args(["-xc", INSTALL])
            .args(packages)
            .current_dir(sandbox.path("")),
    )
    .assert_status(0);
}

#[test]
fn the_tarball_and_the_deb_install_a_working_kcompat() {
    assert_packages_install(KCOMPAT.as_ref());
}

#[test]
#[ignore = "builds for release: cargo xtask test --full"]
fn the_release_binary_is_statically_linked() {
    let binary = xtask::dist::binary().unwrap();
    let headers = Run::of(
        Command::new("readelf")
            .args(["--segments", "--dynamic"])
            .arg(&binary),
    )
    .assert_status(0)
    .stdout;
    assert!(
        !headers.contains("INTERP") && !headers.contains("NEEDED"),
        "{headers}"
    );
    assert_packages_install(&binary);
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
