//! Tests the shipped unit under systemd, with node_exporter as the reader.

use std::fs;

use serde_json::{Value, json};

use crate::{
    common::programs::list,
    lab::{self, GuestRun, fields},
};

pub fn run(test: &str) {
    let guest = GuestRun::of_script("service", &lab::guest(test));
    assert_eq!(guest.text("paranoid.txt"), "3\n");
    let identity = guest.text("identity.txt");
    assert!(
        !identity.contains("Uid:\t0\t") && identity.contains("000000c000200000"),
        "{identity}"
    );
    let metrics = guest.metrics("first");
    assert_eq!(metrics.values("kcompat_untraced", ""), [0.0; 5]);
    assert!(
        metrics
            .values("kcompat_hooks", "")
            .iter()
            .all(|&hooks| hooks > 0.0)
    );

    assert_exporter_values(&guest);
    assert_nothing_is_forgotten(&guest);
    assert_rotation(&guest);
}

fn assert_exporter_values(guest: &GuestRun) {
    let (theirs, ours) = (guest.metrics("first-node"), guest.metrics("first"));
    for (name, place, counter) in [
        (
            "node_infiniband_link_downed_total",
            "device=kctest0 port=2",
            "LinkDownedCounter",
        ),
        (
            "node_infiniband_port_transmit_wait_total",
            "device=kctest1 port=1",
            "PortXmitWait",
        ),
        (
            "node_infiniband_port_packets_received_total",
            "device=kctest1 port=2",
            "PortRcvPkts",
        ),
        ("node_ethtool_net0_stat1", "device=kcnet0", "net0_stat1"),
    ] {
        let [value] = theirs.values(name, place)[..] else {
            panic!("node_exporter has no {name}");
        };
        assert_eq!(
            ours.values("kcompat_last_value", &format!("{place} counter={counter}")),
            [value],
            "{name}"
        );
    }
    let reader = "probe=mad device=kctest0 unit=prometheus-node-exporter.service";
    assert!(
        !ours.values("kcompat_reads_total", reader).is_empty(),
        "{}",
        ours.0
    );
}

/// There was a reset before a restart, one after, one on a full disk, and one once there was room.
fn assert_nothing_is_forgotten(guest: &GuestRun) {
    let ports = ["kctest0/1", "kctest0/2", "kctest1/1", "kctest1/2"];
    let report = guest.report("recordings", "json").assert_status(0).json();
    assert_eq!(
        fields(list(&report["reset_events"]), "owner"),
        json!(ports.map(|port| [port]))
    );
    assert_eq!(list(&report["recordings"]).len(), 3);

    let journal = guest.text("journal.txt");
    let logged = journal
        .lines()
        .filter_map(|line| line.strip_prefix("reset of ")?.split_once(" by perfquery["));
    assert_eq!(
        Vec::from_iter(logged.map(|(port, _)| port)),
        ports,
        "{journal}"
    );
    assert!(journal.contains("No space left on device"), "{journal}");

    assert!(
        guest
            .metrics("full")
            .values("kcompat_lost_total", "cause=write-failed")
            .iter()
            .sum::<f64>()
            > 0.0
    );
    assert_eq!(
        guest
            .metrics("still-full")
            .values("kcompat_recording_failed", ""),
        [1.0]
    );
    assert_eq!(guest.text("modes.txt"), "700\n600\n600\n600\n");

    // With a file in place of the folder, a restart adds to it.
    let report = guest.report("one.jsonl", "json").assert_status(0).json();
    assert_eq!(
        fields(list(&report["recordings"]), "reads complete"),
        json!([[1, true], [1, true]])
    );
}

fn assert_rotation(guest: &GuestRun) {
    let files = fs::read_dir(guest.path("rotated")).unwrap();
    let bytes: u64 = files
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum();
    assert!((32 << 10..=48 << 10).contains(&bytes), "{bytes}");
    let report = guest.report("rotated", "json").assert_status(0).json();
    let recordings = list(&report["recordings"]);
    assert!(
        recordings.len() > 4
            && recordings
                .iter()
                .all(|recording| recording["complete"] == true)
    );
    // The oldest reads have made way for the latest, each of which still has its caller.
    let [reader] = list(&report["readers"]) else {
        panic!("{}", report["readers"])
    };
    assert!(reader["calls"].as_u64() < Some(10_000), "{reader}");
    assert_eq!(
        reader["cmdline"],
        Value::from(["perf-reader", "spin:10000"])
    );
}
