//! What is downloaded once, and what is asked for again.

use crate::{
    common::Run,
    mirror::{GA, Mirror},
    tools::shell,
};

const NEXT: &str = "5.15.0-131-generic";

/// Publishes [`NEXT`], and removes [`GA`].
fn update(mirror: &Mirror) {
    mirror.parts(&[NEXT]);
    let script = format!(
        "rm -r www/ubuntu/pool
         ubuntu_kernel jammy-updates/main {NEXT} linux-image-generic; apt_index jammy"
    );
    mirror.make("ubuntu", &script);
}

#[test]
fn a_second_run_asks_for_nothing_until_it_is_told_to() {
    let mirror = Mirror::with_jammy();
    let release =
        |flags: &str| mirror.field(&format!("kernels -k ubuntu:22.04 {flags}"), "release");
    (mirror.kcompat("kernels -k ubuntu:22.04 --offline"))
        .assert_status(2)
        .assert_stderr_has("run once without --offline");
    assert_eq!(mirror.server.take_count("GET"), 0);
    assert_eq!(release(""), GA);
    assert_eq!(mirror.server.take_count(".deb"), 3);

    assert_eq!([release(""), release("--offline")], [GA; 2]);
    (mirror.kcompat("import ubuntu:22.04 --offline --image --modules * --into fleet"))
        .assert_status(0);
    assert_eq!(mirror.server.take_count("GET"), 0);

    assert_eq!(release("--refresh"), GA);
    let requests = mirror.server.take_requests();
    assert_eq!(requests.len(), 3, "{requests:?}");
    assert!(requests.iter().all(|head| head.contains("/InRelease ")));

    update(&mirror);
    assert_eq!([release(""), release("--refresh")], [GA, NEXT]);
}

#[test]
fn an_index_is_read_again_after_six_hours_unless_offline() {
    let mirror = Mirror::with_jammy();
    assert_eq!(mirror.available("ubuntu:22.04"), GA);
    update(&mirror);
    let library = shell(&mirror.sandbox, "echo /usr/lib/*/faketime/libfaketime.so.1");
    for (shift, flags, expected) in [("+5h", "", GA), ("+7h", "--offline", GA), ("+7h", "", NEXT)] {
        let mut command = mirror.command(&format!("kernels --available ubuntu:22.04 {flags}"));
        command
            .env("LD_PRELOAD", library.trim())
            .env("FAKETIME", shift);
        Run::of(command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1"))
            .assert_status(0)
            .assert_stdout_has(expected);
    }
}

#[test]
fn a_kept_index_that_the_server_has_outrun_is_read_again() {
    for name in ["ubuntu:22.04".to_owned(), format!("ubuntu:22.04@{NEXT}")] {
        let mirror = Mirror::with_jammy();
        assert_eq!(mirror.available("ubuntu:22.04"), GA);
        update(&mirror);
        assert_eq!(mirror.field(&format!("kernels -k {name}"), "release"), NEXT);
    }
}

#[test]
fn a_damaged_package_in_the_cache_is_downloaded_again() {
    let mirror = Mirror::with_jammy();
    mirror.kcompat("kernels -k ubuntu:22.04").assert_status(0);
    mirror.server.take_requests();
    shell(&mirror.sandbox, "truncate -s 100 ../cache/packages/*");
    mirror.assert_whole("ubuntu:22.04", GA);
    assert_eq!(mirror.server.take_count(".deb"), 3);
}

#[test]
fn a_name_works_with_a_cache_that_is_full_or_cannot_be_made() {
    let mirror = Mirror::with_jammy();
    for (variable, value) in [
        ("KCOMPAT_CACHE", "probe.o/cache"),
        ("KCOMPAT_CACHE_MIB", "0"),
    ] {
        let mut command = mirror.command("import ubuntu:22.04 --image --modules * --into fleet");
        Run::of(command.env(variable, value)).assert_status(0);
        assert_eq!(mirror.cached_packages(), [""; 0]);
    }
}
