//! Debian's real indexes and packages, as apt downloaded them.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::{
    common::{Run, programs::list},
    mirror::Mirror,
    tools::kernels,
};

/// Serves Debian's `suite`, with the packages of its current kernel of `flavour`.
fn serve(suite: &str, flavour: &str) -> Mirror {
    let (mirror, folder) = (
        Mirror::new(),
        xtask::debian::mirror(suite, flavour).unwrap(),
    );
    mirror.sandbox.write("www/index.html", "");
    symlink(folder, mirror.sandbox.path("www/debian")).unwrap();
    mirror
}

#[track_caller]
fn assert_loaded(mirror: &Mirror, flags: &str) {
    let run = mirror.kcompat(&format!("check probe.o --format json {flags}"));
    let document = run.json();
    assert_eq!(document["errors"], json!([]));
    let results = list(&document["results"]);
    assert!(results.iter().all(|result| result["basis"] == "loaded"));
    assert_eq!(results[0]["load"]["attached"], true);
}

/// Returns the kernel that `name` selects, which has to be the one in the mirror's packages.
fn assert_matches_its_packages(mirror: &Mirror, name: &str) -> Value {
    let run = mirror.kcompat(&format!("kernels -k {name} --format json"));
    let named = run.assert_status(0).json()["kernels"][0].take();
    let given = &kernels(&mirror.sandbox, "-k www/debian/pool")[0];
    for field in ["label", "id", "release", "arch", "flavour", "evidence"] {
        assert_eq!(named[field], given[field], "{field}");
    }
    assert_eq!(named["extent"], "package");
    named
}

#[test]
fn a_named_kernel_is_its_package_and_boots_as_does_its_fixture() {
    let mirror = serve("trixie", "cloud-amd64");
    let kernel = assert_matches_its_packages(&mirror, "debian:13/cloud");
    assert_loaded(&mirror, "-k debian:13/cloud --offline");
    (mirror.kcompat("import debian:13/cloud --modules ib_core --into fleet")).assert_status(0);

    mirror.clear_cache();
    mirror.server.take_requests();
    (mirror.kcompat("check probe.o -k fleet --boot --offline"))
        .assert_status(2)
        .assert_stderr_has("run once without --offline");
    assert_loaded(&mirror, "-k fleet --boot");
    let script = "cat /proc/version /proc/modules";
    let mut run =
        mirror.command("run -k fleet --boot --module veth --file cat --show-output -- sh -c");
    Run::of(run.arg(script))
        .assert_status(0)
        .assert_stdout_has(&format!(
            "Linux version {}",
            kernel["release"].as_str().unwrap()
        ))
        .assert_stdout_has("veth ");
    assert_eq!(mirror.server.take_count(".deb"), 1);
}

#[test]
fn a_kernel_that_debian_splits_is_taken_whole() {
    let mirror = serve("forky", "cloud-amd64");
    assert_matches_its_packages(&mirror, "debian:14/cloud");
    assert!(mirror.server.take_count(".deb") >= 3);
}

/// Debian 11 gets no more point releases, so its index keeps the bundled build.
#[test]
fn a_bundled_kernel_fetches_its_image() {
    let mirror = serve("bullseye", "amd64");
    assert_loaded(&mirror, "-k 5.10 --boot");
}
