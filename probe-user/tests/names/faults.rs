//! Wrong names, and servers that fail.

use std::{thread, time::Duration};

use serde_json::json;

use crate::{
    common::{Run, fixture},
    mirror::{GA, Mirror},
    server::Fault,
};

const PAGE: &[u8] = b"<!DOCTYPE html>\n<html><body>Please log in</body></html>";

#[test]
fn a_wrong_name_asks_no_server() {
    let mirror = Mirror::new();
    for (line, expected) in [
        ("kernels -k ubunto:22.04", "did you mean ubuntu:22.04?"),
        ("kernels --available rocky:11", "The releases are 8, 9, 10"),
        ("kernels -k rhel:9", "take a subscription"),
        ("kernels -k rhel:9", "rocky:9, alma:9"),
        ("kernels -k ubuntu", "write ubuntu:RELEASE"),
        ("check probe.o rocky:9", "put -k before each kernel"),
    ] {
        (mirror.kcompat(line).assert_status(2)).assert_stderr_has(expected);
    }
    let mut command = mirror.command("kernels -k rocky:9");
    Run::of(command.env("KCOMPAT_MIRROR_ROCKY", "/srv/rocky"))
        .assert_status(2)
        .assert_stderr_has("KCOMPAT_MIRROR_ROCKY is not a URL");
    assert_eq!(mirror.server.take_count("GET"), 0);
}

#[test]
fn each_lasting_fault_is_an_error_that_leaves_nothing_behind() {
    let (package, index) = ("linux-modules-extra", "jammy-updates/main/binary-amd64");
    let cases = [
        (package, Fault::Status(404), "404 Not Found"),
        (package, Fault::Status(403), "403"),
        (
            package,
            Fault::Status(503),
            "503 Service Unavailable, in 3 attempts",
        ),
        (package, Fault::Cut, "cut short"),
        (package, Fault::Stall, "stalled"),
        (package, Fault::Silence, "stalled"),
        (package, Fault::Damage, "the checksum is wrong"),
        (package, Fault::Body(PAGE.into()), "an HTML page"),
        (package, Fault::Body(vec![0; 1 << 20]), "it is larger than"),
        (index, Fault::Status(404), "404 Not Found"),
        (index, Fault::Cut, "cut short"),
        (index, Fault::Damage, "the checksum is wrong"),
        ("updates/InRelease", Fault::Status(500), "500"),
        (
            "updates/InRelease",
            Fault::Body(PAGE.into()),
            "an HTML page",
        ),
        (
            "updates/InRelease",
            Fault::Body(Vec::new()),
            "no SHA256 list",
        ),
        (
            "updates/InRelease",
            Fault::Body(vec![b'a'; 17 << 20]),
            "larger than 16 MiB",
        ),
    ];
    thread::scope(|scope| {
        for (part, fault, cause) in cases {
            scope.spawn(move || assert_fails_and_recovers(part, fault, cause));
        }
    });
}

fn assert_fails_and_recovers(part: &str, fault: Fault, cause: &str) {
    let mirror = Mirror::with_jammy();
    let is_silent = matches!(fault, Fault::Stall | Fault::Silence);
    mirror.server.fail(part, fault, usize::MAX);
    let mut command = mirror.command("kernels -k ubuntu:22.04 --format json");
    command.env("KCOMPAT_HTTP_TIMEOUT", if is_silent { "2" } else { "60" });
    let run = Run::of(&mut command)
        .assert_status(2)
        .assert_stderr_has(cause);
    let run = run.assert_stderr_has("ubuntu:22.04/amd64");
    assert_eq!(run.json()["kernels"], json!([]), "{part}: {cause}");
    let kept = mirror.cached_packages();
    let expected = if part.starts_with("linux") { 2 } else { 0 };
    assert_eq!(kept.len(), expected, "{part}: {cause}: {kept:?}");

    mirror.server.mend();
    mirror.assert_whole("ubuntu:22.04", GA);
}

#[test]
fn a_passing_fault_is_retried() {
    let mirror = Mirror::with_jammy();
    for fault in [Fault::Status(503), Fault::Status(429), Fault::Cut] {
        mirror.clear_cache();
        mirror.server.take_requests();
        mirror.server.fail("linux-image", fault, 2);
        assert_eq!(mirror.field("kernels -k ubuntu:22.04", "release"), GA);
        assert_eq!(mirror.server.take_count("linux-image"), 3);
    }
}

#[test]
fn without_a_network_there_is_one_error_and_the_other_kernels_are_reported() {
    let mirror = Mirror::new();
    // A client's end of a connection holds a port on which nothing listens.
    let held = std::net::TcpStream::connect(mirror.server.address).unwrap();
    let url = format!("http://{}", held.local_addr().unwrap());
    let mut command = mirror.command("kernels -k ubuntu:* -k");
    command
        .arg(fixture("5.10"))
        .env("KCOMPAT_MIRROR_UBUNTU", &url);
    let run = (Run::of(&mut command).assert_status(2))
        .assert_stdout_has("debian-5.10")
        .assert_stderr_has(&format!("cannot connect to {url}"))
        .assert_stderr_has("--offline");
    assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
}

#[test]
fn an_index_without_a_kernel_or_past_a_limit_is_an_error() {
    let mirror = Mirror::new();
    mirror.make("ubuntu", "deb jammy/main linux-firmware 1; apt_index jammy");
    for name in ["ubuntu:22.04", "ubuntu:22.04/*", "ubuntu:22.04@*"] {
        (mirror.kcompat(&format!("kernels -k {name}")))
            .assert_status(2)
            .assert_stderr_has("lists no kernel");
    }
    let script =
        "cd www/ubuntu/dists/jammy; head -c 64M /dev/zero | xz -0 >main/binary-amd64/Packages.xz
                  rm InRelease; apt-ftparchive release . >../Release; mv ../Release .";
    mirror.make("ubuntu", script);
    (mirror.kcompat("kernels -k ubuntu:22.04"))
        .assert_status(2)
        .assert_stderr_has("more than 8 MiB, the limit");
}

#[test]
fn a_download_that_is_killed_is_not_taken_for_whole() {
    let mirror = Mirror::with_jammy();
    mirror.server.fail("linux-image", Fault::Stall, 1);
    let mut child = mirror.command("kernels -k ubuntu:22.04").spawn().unwrap();
    while mirror.server.take_count("linux-image") == 0 {
        assert_eq!(child.try_wait().unwrap(), None);
        thread::sleep(Duration::from_millis(20));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    (mirror.kcompat("kernels -k ubuntu:22.04 --offline"))
        .assert_status(2)
        .assert_stderr_has("is not in the cache");
    mirror.assert_whole("ubuntu:22.04", GA);
}
