//! The memory and CPU time of `report` on large recordings.

use std::{
    io::{BufWriter, Write as _},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::common::{
    KCOMPAT, Run, Sandbox,
    recording::{read, recording, reset},
};

/// Asserts that `report` stays under 100 MiB on `records` reads. Each has its own pid, and there
/// are more names and counters than any table holds.
fn assert_fits_in_100_mib(records: u64) {
    let mut command = Command::new("time");
    command.args([
        "--format=%M",
        KCOMPAT,
        "report",
        "-",
        "--format=json",
        "--report=html=/dev/null",
        "--report=csv=/dev/null",
    ]);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = BufWriter::new(child.stdin.take().unwrap());
    for index in 0..records {
        let (probe, lid) = (["mad", "perf"][index as usize % 2], index / 2 % 48_000);
        writeln!(
            input,
            r#"{{"type":"read","probe":"{probe}","time_ns":1{index:09},"duration_ns":{},"pid":{index},"comm":"c{}","target_lid":{lid},"counters":[{{"name":"n{}","value":{index}}}]}}"#,
            index.wrapping_mul(2_654_435_761) % (1 << (index % 30)),
            index % 1000,
            index % 7,
        )
        .unwrap();
    }
    drop(input);
    let output = child.wait_with_output().unwrap();
    let (document, stderr) = (
        serde_json::from_slice::<Value>(&output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    );
    assert_eq!(document["recordings"][0]["reads"], records);
    assert!(stderr.contains("too many counters"), "{stderr}");
    let kib: u64 = stderr.lines().last().unwrap().parse().unwrap();
    assert!(kib < 100 << 10, "{kib} KiB");
}

#[test]
fn memory_is_bounded() {
    assert_fits_in_100_mib(300_000);
}

#[test]
#[ignore = "slow: cargo xtask test --full"]
fn ten_million_records_fit_in_100_mib() {
    assert_fits_in_100_mib(10_000_000);
}

/// Returns the CPU time that `report` takes on `lines`, in seconds.
fn cpu_seconds(lines: &[Value]) -> f64 {
    let sandbox = Sandbox::new();
    let input = sandbox.write("in", recording("node", lines));
    let timed = [
        "-c",
        "\"$0\" report \"$1\" --format json >/dev/null && times",
        KCOMPAT,
    ];
    let times = Run::of(Command::new("bash").args(timed).arg(input))
        .assert_status(0)
        .stdout;
    let children = times.lines().last().unwrap().split_whitespace();
    let seconds = children.map(|time| {
        let (minutes, seconds) = time.trim_end_matches('s').split_once('m').unwrap();
        minutes.parse::<f64>().unwrap() * 60.0 + seconds.parse::<f64>().unwrap()
    });
    seconds.sum()
}

#[test]
fn time_is_linear_in_counters_perf_ids_ports_and_resets() {
    type Records = fn(u64) -> Vec<Value>;
    let shapes: [(&str, Records); 4] = [
        ("counters", |index| {
            vec![read(index, &format!("c{index}"), 1)]
        }),
        ("resets", |index| {
            vec![read(index, &format!("c{index}"), 1), reset(index, "c0")]
        }),
        ("ports", |index| {
            let mut line = read(index, "c", 1);
            line["device"] = json!(format!("mlx5_{index}"));
            vec![line, reset(index, "c")]
        }),
        ("perf ids", |index| {
            vec![
                json!({"type": "read", "probe": "perf", "time_ns": index, "pid": 7,
                "counters": [{"name": "cycles", "value": 1, "id": index}]}),
            ]
        }),
    ];
    for (name, lines) in shapes {
        let [few, many] = [4_000, 40_000]
            .map(|count| cpu_seconds(&(0..count).flat_map(lines).collect::<Vec<_>>()));
        assert!(
            many < 25.0 * few,
            "{name}: {few} s, and {many} s for ten times as many"
        );
    }
}
