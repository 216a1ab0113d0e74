//! Tests that reads and resets by every route meet on the right port, in the report and the metrics.

use serde_json::{Value, json};

use crate::{
    common::programs::list,
    lab::{self, GuestRun, Recording, assert_calls_match, fields},
};

pub fn run(test: &str) {
    let guest = GuestRun::of_script("ports", &lab::guest(test));
    let recording = guest.lossless("ports");
    assert_calls_match(
        &guest.calls("sweep"),
        &recording.events_by("mad", "umad-reader"),
    );
    assert_eq!(
        fields(
            &recording.events(|event| event["via"] == "wire"),
            "type source_lid device port pid cleared"
        ),
        json!([["reset", 5999, "kctest1", 1, null, ["PortXmitWait"]]])
    );

    let report = guest.report("ports.jsonl", "json").assert_status(0).json();
    assert_resets(&guest, &report);
    assert_saturation(&guest, &report);
    assert_perf_events(&guest, &recording, &report);

    let error = "device=kctest1 port=2 counter=small comm=cat error=EIO";
    assert_eq!(
        guest
            .metrics("cleared")
            .values("kcompat_errors_total", error),
        [1.0]
    );
    assert_eq!(
        fields(list(&report["failures"]), "caller owner counters errors"),
        json!([["cat", "kctest1/2", ["small"], {"EIO": 1}]])
    );
}

fn counters<'a>(report: &'a Value, name: &'a str) -> impl Iterator<Item = &'a Value> {
    list(&report["counters"])
        .iter()
        .filter(move |counter| counter["name"] == name)
}

fn assert_resets(guest: &GuestRun, report: &Value) {
    assert_eq!(
        fields(list(&report["reset_events"]), "owner caller"),
        json!([
            ["kctest0/1", "perfquery"],
            ["kctest0/2", "perfquery"],
            ["kctest1/1", "LID 5999"],
            ["LID 5001 port 1 via kctest0/1", "perfquery"],
            ["kctest0/1", "perfquery"],
        ])
    );
    assert_eq!(
        fields(counters(report, "PortXmitWait"), "owner reads resets drops"),
        json!([
            ["kctest0/1", 2, 1, 0],
            ["kctest0/2", 2, 1, 0],
            ["kctest1/1", 2, 1, 0]
        ])
    );
    // The second read of these two got zero, and only the time since the reset counts.
    assert_eq!(
        fields(counters(report, "PortXmitWait").skip(1), "last per_second"),
        json!([[0, 0.0], [0, 0.0]])
    );

    let metrics = guest.metrics("cleared");
    for place in [
        "device=kctest0 port=1 target_lid=",
        "device=kctest0 port=2 target_lid=",
        "device=kctest1 port=1 source_lid=5999",
        "device= port=1 target_lid=5001 carrier=kctest0/1",
    ] {
        assert_eq!(
            metrics.values(
                "kcompat_resets_total",
                &format!("counter=PortXmitWait {place}")
            ),
            [1.0],
            "{place}"
        );
    }
}

fn assert_saturation(guest: &GuestRun, report: &Value) {
    let saturated = |scrape| {
        guest
            .metrics(scrape)
            .values("kcompat_saturated", "counter=LinkDownedCounter")
    };
    // The sweep before this had more values than there is room for.
    assert!(
        guest
            .metrics("saturated")
            .values("kcompat_series_overflows_total", "")[0]
            > 0.0
    );
    assert_eq!(saturated("saturated"), [1.0; 3]);
    assert_eq!(saturated("cleared"), [0.0, 0.0, 1.0]);
    assert_eq!(saturated("removed"), [0.0; 0]);

    assert_eq!(
        fields(list(&report["falls"]), "owner counter from to"),
        json!([["kctest0/2", "LinkDownedCounter", 255, 31]])
    );
    guest
        .report("ports.jsonl", "text")
        .assert_stdout_has("1 fall with no reset seen");
}

/// `perf stat` prints each CPU's growth in each interval, and reads once more at its end.
fn assert_perf_events(guest: &GuestRun, recording: &Recording, report: &Value) {
    let (text, reads) = (
        guest.text("perf-stat.csv"),
        recording.events_by("perf", "perf"),
    );
    let rows: Vec<_> = counters(report, "context-switches").collect();
    assert_eq!(fields(rows.clone(), "cpu drops"), json!([[0, 0], [1, 0]]));
    for (cpu, row) in rows.into_iter().enumerate() {
        let counts = text
            .lines()
            .filter_map(|line| line.split_once(&format!(",CPU{cpu},")));
        let printed: Vec<u64> = counts
            .map(|(_, rest)| rest.split(',').next().unwrap().parse().unwrap())
            .collect();
        let samples = reads
            .iter()
            .filter(|read| read["counters"][0]["cpu"] == cpu);
        let (times, values): (Vec<_>, Vec<_>) = samples
            .map(|read| {
                (
                    read["time_ns"].as_u64().unwrap(),
                    read["counters"][0]["value"].as_u64().unwrap(),
                )
            })
            .unzip();
        assert_eq!(
            printed,
            [values[0], values[1] - values[0], values[2] - values[1]]
        );

        let last = values.len() - 1;
        let rate = (values[last] - values[0]) as f64 * 1e9 / (times[last] - times[0]) as f64;
        assert!(
            (row["per_second"].as_f64().unwrap() - rate).abs() < 1e-6,
            "{row}: {rate}"
        );
    }
}
