//! `report`.

use std::{
    fs,
    io::{BufWriter, Write as _},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::common::{KCOMPAT, Run, Sandbox, programs::list, root, schema};

const SECOND: u64 = 1_000_000_000;

pub fn sample() -> String {
    fs::read_to_string(root().join("probe-user/tests/samples/recording-1.jsonl")).unwrap()
}

/// A read of one port counter, at this second.
pub fn read(second: u64, name: &str, value: u64) -> Value {
    json!({"type": "read", "probe": "mad", "via": "sysfs", "time_ns": second * SECOND, "duration_ns": 1000 * second, "pid": 7, "comm": "exporter",
        "device": "mlx5_0", "port": 1, "counters": [{"name": name, "value": value, "saturated": value == u64::from(u32::MAX)}]})
}

pub fn reset(second: u64, name: &str) -> Value {
    json!({"type": "reset", "probe": "mad", "via": "wire", "time_ns": second * SECOND, "source_lid": 4, "device": "mlx5_0", "port": 1,
        "port_select": 1, "selected": [name], "cleared": [name]})
}

pub fn recording(host: &str, lines: &[Value]) -> String {
    let (start, end) = (
        json!({"type": "start", "schema": 1, "host": host}),
        json!({"type": "end"}),
    );
    [&[start], lines, &[end]]
        .concat()
        .iter()
        .map(|line| format!("{line}\n"))
        .collect()
}

fn summary(bytes: impl AsRef<[u8]>) -> Run {
    let sandbox = Sandbox::new();
    sandbox.write("in", bytes);
    sandbox.kcompat("report in --format json")
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_recording_of_version_1_is_summarised_whole() {
    let document = summary(sample()).exits(0).json();
    schema::check("report", std::slice::from_ref(&document));
    let totals = ["reads", "resets", "failed", "lost", "complete"]
        .map(|field| &document["recordings"][0][field]);
    assert_eq!(json!(totals), json!([19, 2, 6, 89, true]));
    let resetter = &document["resets"][1];
    assert_eq!(
        json!([
            resetter["caller"],
            resetter["pids"],
            resetter["counters"][1]
        ]),
        json!(["perfquery", [320], "PortXmitWait"])
    );
    assert!(
        list(&document["counters"])
            .iter()
            .any(|counter| counter["last"] == 10_000_000_001_001_200_002u64)
    );
}

#[test]
fn rates_respect_resets_saturation_losses_and_the_unit() {
    let (wait, data, full) = ("PortXmitWait", "PortXmitData", u32::MAX.into());
    let lost = json!({"type": "lost", "probe": "mad", "count": 1, "cause": "ring-full"});
    let mut by_lid = reset(2, wait);
    by_lid["target_lid"] = 9.into();
    for (lines, rate) in [
        (vec![read(1, wait, 100), read(3, wait, 300)], json!(100.0)),
        (vec![read(1, data, 100), read(3, data, 300)], json!(400.0)),
        // It has passed its old value again, so only the record of the reset gives that away.
        (
            vec![read(1, wait, 100), reset(2, wait), read(4, wait, 200)],
            json!(100.0),
        ),
        (
            vec![read(1, wait, 100), reset(2, data), read(3, wait, 300)],
            json!(100.0),
        ),
        (
            vec![read(1, wait, 900), read(2, wait, 5), read(3, wait, 105)],
            json!(100.0),
        ),
        (
            vec![
                read(1, wait, 100),
                read(2, wait, 200),
                read(3, wait, full),
                read(9, wait, full),
            ],
            json!(100.0),
        ),
        (vec![read(1, wait, full), read(2, wait, full)], Value::Null),
        (
            vec![read(1, wait, 100), lost, read(3, wait, 150)],
            Value::Null,
        ),
        (
            vec![read(1, wait, 100), by_lid, read(3, wait, 150)],
            Value::Null,
        ),
    ] {
        let text = recording("node", &lines);
        assert_eq!(
            summary(&text).exits(0).json()["counters"][0]["per_second"],
            rate,
            "{text}"
        );
    }
}

#[test]
fn hosts_are_kept_apart_and_readers_have_their_rate_and_latency() {
    let reads = |step: u64| {
        (1..=100)
            .map(|second| read(second, "A", second * step))
            .collect::<Vec<_>>()
    };
    let document = summary(recording("one", &reads(1)) + &recording("two", &reads(5)))
        .exits(0)
        .json();
    let rates: Vec<_> = list(&document["counters"])
        .iter()
        .map(|one| json!([one["host"], one["per_second"]]))
        .collect();
    assert_eq!(json!(rates), json!([["one", 1.0], ["two", 5.0]]));
    let reader = &document["readers"][0];
    assert_eq!(
        json!([
            reader["calls"],
            reader["per_second"],
            reader["latency_ns"]["max"]
        ]),
        json!([100, 1.0, 100_000])
    );
    assert!(
        reader["latency_ns"]["p50"]
            .as_u64()
            .unwrap()
            .abs_diff(50_000)
            <= 2_000
    );
}

#[test]
fn how_the_file_was_saved_makes_no_difference() {
    let (text, later) = (
        sample(),
        "{\"type\":\"of a later version\",\"counters\":7}\n",
    );
    let plain = summary(&text).stdout;
    for bytes in [
        format!("\u{feff}\n{}", text.replace('\n', "\r\n\r\n")).into_bytes(),
        text.trim_end().into(),
        (text.clone() + later).into(),
        [gzip(&text[..999]), gzip(&text[999..])].concat(),
        zstd::encode_all(text.as_bytes(), 1).unwrap(),
    ] {
        assert_eq!(summary(bytes).exits(0).stdout, plain);
    }
    assert_eq!(
        summary(text.repeat(2)).complains("counts once").json()["recordings"][0]["reads"],
        19
    );
}

#[test]
fn a_cut_recording_is_reported_up_to_the_cut() {
    let text = recording("node", &[read(1, "A", 1), read(2, "é", 22_222)]);
    let start = text.match_indices('\n').nth(1).unwrap().0 + 1;
    for end in start + 1..start + text[start..].find('\n').unwrap() {
        let run = summary(&text.as_bytes()[..end])
            .exits(0)
            .complains("warning: in is cut in line 3");
        assert_eq!(run.json()["recordings"][0]["reads"], 1);
    }
    let packed = gzip(&sample());
    let run = summary(&packed[..packed.len() * 3 / 4])
        .exits(0)
        .complains("is cut");
    assert!(run.json()["recordings"][0]["reads"].as_u64() > Some(0));
}

#[test]
fn other_damage_is_an_error_that_loses_nothing_else() {
    let run = summary(sample().replacen("\"pid\":254", "\"pid\":x", 1))
        .exits(2)
        .complains("in: line 2");
    assert_eq!(run.json()["recordings"][0]["reads"], 18);
    summary("").exits(2).complains("it is empty");
    summary("hello\n").exits(2).complains("it is no recording");
    summary(sample().replace("\"schema\":1", "\"schema\":2"))
        .exits(2)
        .complains("upgrade kcompat");
    let sandbox = Sandbox::new();
    sandbox.write("in", sample());
    sandbox
        .kcompat("report in --format csv -o ./in")
        .exits(2)
        .complains("is an input");
    sandbox
        .kcompat("report in --format csv -o /dev/full")
        .exits(2)
        .complains("No space left");
}

#[test]
fn csv_has_a_row_for_each_value_with_its_reader() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "in",
        recording("node", &[read(1, "A,32", u64::MAX), reset(2, "B")]),
    );
    let text = sandbox.kcompat("report in --format csv").exits(0).stdout;
    assert_eq!(
        text.lines().skip(1).collect::<Vec<_>>(),
        [
            "1000000000,node,read,mad,sysfs,7,exporter,,mlx5_0,mlx5_0/1,,1000,,\"A,32\",18446744073709551615,,false",
            "2000000000,node,reset,mad,wire,,,4,mlx5_0,mlx5_0/1,,,,B,,,",
        ]
    );
}

/// Every record has another pid, and there are more names and counters than any table takes.
fn fits_in_100_mib(records: u64) {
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
    for at in 0..records {
        let (probe, lid) = (["mad", "perf"][at as usize % 2], at / 2 % 48_000);
        writeln!(
            input,
            r#"{{"type":"read","probe":"{probe}","time_ns":1{at:09},"duration_ns":{},"pid":{at},"comm":"c{}","target_lid":{lid},"counters":[{{"name":"n{}","value":{at}}}]}}"#,
            at.wrapping_mul(2_654_435_761) % (1 << (at % 30)),
            at % 1000,
            at % 7,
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
    fits_in_100_mib(300_000);
}

#[test]
#[ignore = "slow: cargo xtask test --full"]
fn ten_million_records_fit_in_100_mib() {
    fits_in_100_mib(10_000_000);
}

#[test]
fn joined_and_repeated_copies_lose_and_mix_nothing() {
    let early: String = sample().split_inclusive('\n').take(3).collect();
    assert_eq!(
        summary(early + &sample()).json()["readers"],
        summary(sample()).json()["readers"]
    );
    let cut = recording("one", &[read(1, "A", 1), read(2, "A", 2)]);
    let joined = cut[..cut.len() - 40].to_owned() + &recording("two", &[reset(3, "A")]);
    let document = summary(joined).exits(0).complains("is cut").json();
    assert_eq!(
        json!([
            document["readers"][0]["host"],
            document["resets"][0]["host"]
        ]),
        json!(["one", "two"])
    );
}

#[test]
fn fabrics_are_kept_apart_and_a_sweeper_hides_nobody() {
    let remote = |mut line: Value, device: &str, lid: u64| {
        (line["device"], line["target_lid"]) = (device.into(), lid.into());
        line
    };
    let reads = (1..5).map(|second| {
        remote(
            read(second, "A", second % 2 * 900),
            ["mlx5_0", "mlx5_1"][second as usize % 2],
            7,
        )
    });
    let document = summary(recording("node", &reads.collect::<Vec<_>>())).json();
    assert_eq!(
        list(&document["counters"])
            .iter()
            .map(|one| &one["per_second"])
            .collect::<Vec<_>>(),
        [0.0, 0.0]
    );

    let mut resets: Vec<_> = (0..5_000)
        .map(|lid| remote(reset(lid, "A"), "mlx5_0", lid))
        .collect();
    resets[4_999]["comm"] = "culprit".into();
    summary(recording("node", &resets)).prints("culprit");
}

/// The CPU time of a summary of `lines`, in seconds.
fn cpu_seconds(lines: &[Value]) -> f64 {
    let sandbox = Sandbox::new();
    let input = sandbox.write("in", recording("node", lines));
    let timed = [
        "-c",
        "\"$0\" report \"$1\" --format json >/dev/null && times",
        KCOMPAT,
    ];
    let times = Run::of(Command::new("bash").args(timed).arg(input))
        .exits(0)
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
    let shapes: [(&str, fn(u64) -> Vec<Value>); 4] = [
        ("counters", |at| vec![read(at, &format!("c{at}"), 1)]),
        ("resets", |at| {
            vec![read(at, &format!("c{at}"), 1), reset(at, "c0")]
        }),
        ("ports", |at| {
            let mut line = read(at, "c", 1);
            line["device"] = json!(format!("mlx5_{at}"));
            vec![line, reset(at, "c")]
        }),
        ("perf ids", |at| {
            vec![
                json!({"type": "read", "probe": "perf", "time_ns": at, "pid": 7,
                "counters": [{"name": "cycles", "value": 1, "id": at}]}),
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
