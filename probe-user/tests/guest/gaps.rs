//! Tests that nothing reports all clear while calls go unseen.

use serde_json::json;

use crate::{
    common::programs::list,
    lab::{self, GuestRun, fields},
};

pub fn run(test: &str) {
    let guest = GuestRun::of_script("gaps", &lab::guest(test).no_device());
    assert_gates(&guest);
    assert_late_refusal(&guest);
    assert_filters(&guest);
}

fn assert_gates(guest: &GuestRun) {
    for command in ["trace", "doctor", "check"] {
        guest.run(&format!("plain-{command}")).assert_status(0);
    }
    guest.report("plain.jsonl", "text").assert_status(0);

    guest
        .run("rdma-trace")
        .assert_status(2)
        .assert_stderr_has("calls of mad are NOT TRACED");
    guest
        .run("rdma-doctor")
        .assert_status(1)
        .assert_stdout_has("calls of uverbs, hwstats, mad, ethtool would go unseen");
    guest
        .run("rdma-check")
        .assert_status(1)
        .assert_stdout_has("kprobes-ruled-out");
    guest
        .report("rdma.jsonl", "text")
        .assert_status(3)
        .assert_stdout_has("NOT TRACED: ethtool, hwstats, mad, uverbs");
}

/// The kernel refuses the hooks for modules that load while the trace runs.
fn assert_late_refusal(guest: &GuestRun) {
    let untraced = |scrape: &str| {
        let metrics = guest.metrics(scrape);
        ["uverbs", "hwstats", "mad", "perf", "ethtool"]
            .map(|probe| metrics.values("kcompat_untraced", &format!("probe={probe}"))[0])
    };
    assert_eq!(untraced("before"), [0.0; 5]);
    assert_eq!(untraced("after"), [1.0, 1.0, 1.0, 0.0, 1.0]);
    assert!(
        guest
            .text("refused.err")
            .contains("kernel.perf_event_paranoid")
    );
    let report = guest
        .report("refused.jsonl", "json")
        .assert_status(3)
        .json();
    assert_eq!(
        fields(list(&report["untraced"]), "probe"),
        json!([["ethtool"], ["hwstats"], ["mad"], ["uverbs"]])
    );
}

fn assert_filters(guest: &GuestRun) {
    for (name, status, message) in [
        (
            "device",
            2,
            "--device mlx5_9: there is no such RDMA device or network interface; the host has kctest0, kctest1",
        ),
        (
            "interface",
            2,
            "--device kcnet0: that is a network interface",
        ),
        ("only", 2, "--only resets can match nothing"),
        ("contained", 125, "--pid 2: kcompat is in a pid namespace"),
    ] {
        guest
            .run(name)
            .assert_status(status)
            .assert_stderr_has(message);
    }
    guest
        .report("device.jsonl", "text")
        .assert_status(3)
        .assert_stdout_has("a filter matched nothing");
}
