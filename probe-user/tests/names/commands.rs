//! A name in each command and in the config, and the fixtures that pin one.

use std::fs;

use kcompat::Layouts;
use serde_json::Value;

use crate::{
    common::{fixture, programs::list},
    mirror::{GA, Mirror},
    tools::shell,
};

const EXACT: &str = "ubuntu:22.04/amd64@5.15.0-130-generic";

#[test]
fn every_command_takes_a_name() {
    let mirror = Mirror::with_jammy();
    for (line, status) in [
        ("show ib_umad_state -k ubuntu:22.04", 0),
        ("show s -k prod=ubuntu:22.04,6.1", 0),
        ("check --builtin --no-boot -k ubuntu:22.04", 3),
        ("diff ubuntu:22.04 ubuntu:jammy", 0),
    ] {
        let run = mirror.kcompat(&format!("{line} --format json"));
        let document = run.assert_status(status).json();
        assert_eq!(document["kernels"][0]["source"], EXACT, "{line}");
    }
    (mirror.kcompat("lock s -k ubuntu:22.04 -o s.lock")).assert_status(0);
    let config = "lock = \"../s.lock\"\nkernels = [\"ubuntu:22.0[4]/ga/amd64\"]\nboot = false\n";
    mirror.sandbox.write("ci/kcompat.toml", config);
    assert_eq!(
        mirror.field("check --config ci/kcompat.toml", "source"),
        EXACT
    );
    let line = "check --config ci/kcompat.toml --offline";
    assert_eq!(mirror.field(line, "source"), EXACT);
}

#[test]
fn a_path_wins_and_only_a_name_or_boot_uses_the_network() {
    let mirror = Mirror::with_jammy();
    (mirror.sandbox).write("ubuntu:22.04", fs::read(fixture("5.10")).unwrap());
    assert_eq!(mirror.field("kernels -k ubuntu:22.04", "distro"), "debian");
    (mirror.sandbox).write("kcompat.toml", "kernels = [\"ubuntu:jammy\"]\n");
    let document = mirror.kcompat("check probe.o -k 6.1 --format json").json();
    assert_eq!(document["results"][0]["basis"], "predicted");
    (mirror.kcompat("run -k 6.1 -- /bin/true"))
        .assert_status(2)
        .assert_stderr_has("download it with --boot");
    assert_eq!(mirror.server.take_count("GET"), 0);

    let error = Layouts::open("ubuntu:jammy").err().unwrap();
    let message = format!("{:#}", anyhow::Error::from(error));
    assert!(
        message.contains("the library downloads nothing"),
        "{message}"
    );
}

#[test]
fn a_fixture_pins_its_build_and_its_packages() {
    let mirror = Mirror::with_jammy();
    (mirror.kcompat("import ubuntu:22.04 --into fleet")).assert_status(0);
    assert_eq!(mirror.field("kernels -k fleet --offline", "origin"), EXACT);
    let manifest = shell(&mirror.sandbox, "tar -xOf fleet/* kcompat-fixture.json");
    let manifest: Value = serde_json::from_str(&manifest).unwrap();
    let hash = shell(
        &mirror.sandbox,
        "sha256sum www/ubuntu/pool/*/main/linux-image-5*",
    );
    assert_eq!(
        manifest["origin"]["packages"][format!("linux-image-{GA}")],
        format!("sha256:{}", &hash[..64])
    );

    let script = format!(
        "echo CONFIG_NET=y >>parts/{GA}/config
         ubuntu_kernel jammy-updates/main {GA} linux-image-generic; apt_index jammy"
    );
    mirror.make("ubuntu", &script);
    let run = mirror.kcompat("check probe.o -k fleet --boot --refresh --format json");
    let run = (run.assert_status(2))
        .assert_stderr_has("is not the one that the kernel was imported from");
    assert_eq!(list(&run.json()["results"])[0]["basis"], "predicted");
}

#[test]
fn every_bundled_kernel_has_a_name_that_leads_to_its_suite() {
    let mirror = Mirror::new();
    let origins = mirror.field("kernels -k bundled", "origin");
    for origin in origins.split(' ') {
        (mirror.kcompat(&format!("kernels --available {origin}")))
            .assert_status(2)
            .assert_stderr_has("404 Not Found for the index in");
    }
}
