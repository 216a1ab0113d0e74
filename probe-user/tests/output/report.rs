//! Tests `report`.

use std::io::Write as _;

use serde_json::{Value, json};

use crate::common::{
    Run, Sandbox,
    programs::{list, list_or_empty},
    recording::{read, recording, reset, sample},
    schema,
};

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
fn a_version_1_recording_is_summarised() {
    let document = summary(sample()).assert_status(0).json();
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
fn rates_account_for_resets_saturation_losses_and_units() {
    let (wait, data, full) = ("PortXmitWait", "PortXmitData", u32::MAX.into());
    let lost = json!({"type": "lost", "probe": "mad", "count": 1, "cause": "ring-full"});
    let mut by_lid = reset(2, wait);
    by_lid["target_lid"] = 9.into();
    for (lines, rate) in [
        (vec![read(1, wait, 100), read(3, wait, 300)], json!(100.0)),
        (vec![read(1, data, 100), read(3, data, 300)], json!(400.0)),
        // The counter is above its old value again, so only the reset record reveals the reset.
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
            summary(&text).assert_status(0).json()["counters"][0]["per_second"],
            rate,
            "{text}"
        );
    }
}

#[test]
fn counters_are_per_host_and_readers_have_a_rate_and_latency() {
    let reads = |step: u64| {
        (1..=100)
            .map(|second| read(second, "A", second * step))
            .collect::<Vec<_>>()
    };
    let document = summary(recording("one", &reads(1)) + &recording("two", &reads(5)))
        .assert_status(0)
        .json();
    let rates: Vec<_> = list(&document["counters"])
        .iter()
        .map(|counter| json!([counter["host"], counter["per_second"]]))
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
fn boms_crlf_compression_and_unknown_records_do_not_change_the_summary() {
    let (text, later) = (
        sample(),
        "{\"type\":\"of a later version\",\"counters\":7}\n",
    );
    let plain = summary(&text).stdout;
    for bytes in [
        format!("\u{feff}\n{}", text.replace('\n', "\r\n\r\n")).into_bytes(),
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        text.trim_end().into(),
        (text.clone() + later).into(),
        [gzip(&text[..999]), gzip(&text[999..])].concat(),
        zstd::encode_all(text.as_bytes(), 1).unwrap(),
    ] {
        assert_eq!(summary(bytes).assert_status(0).stdout, plain);
    }
    assert_eq!(
        summary(text.repeat(2))
            .assert_stderr_has("counts once")
            .json()["recordings"][0]["reads"],
        19
    );
}

#[test]
fn a_truncated_recording_is_summarised_up_to_the_truncation() {
    let text = recording("node", &[read(1, "A", 1), read(2, "é", 22_222)]);
    let start = text.match_indices('\n').nth(1).unwrap().0 + 1;
    for end in start + 1..start + text[start..].find('\n').unwrap() {
        let run = summary(&text.as_bytes()[..end])
            .assert_status(0)
            .assert_stderr_has("warning: in is cut in line 3");
        assert_eq!(run.json()["recordings"][0]["reads"], 1);
    }
    let packed = gzip(&sample());
    let run = summary(&packed[..packed.len() * 3 / 4])
        .assert_status(0)
        .assert_stderr_has("is cut");
    assert!(run.json()["recordings"][0]["reads"].as_u64() > Some(0));
}

#[test]
fn a_malformed_line_is_an_error_but_other_lines_are_still_counted() {
    let run = summary(sample().replacen("\"pid\":254", "\"pid\":x", 1))
        .assert_status(2)
        .assert_stderr_has("in: line 2");
    assert_eq!(run.json()["recordings"][0]["reads"], 18);
    summary("")
        .assert_status(2)
        .assert_stderr_has("it is empty");
    summary("hello\n")
        .assert_status(2)
        .assert_stderr_has("it is not a recording");
    summary(sample().replace("\"schema\":1", "\"schema\":2"))
        .assert_status(2)
        .assert_stderr_has("upgrade kcompat");
    let sandbox = Sandbox::new();
    sandbox.write("in", sample());
    sandbox
        .kcompat("report in --format csv -o ./in")
        .assert_status(2)
        .assert_stderr_has("is an input");
    sandbox
        .kcompat("report in --format csv -o /dev/full")
        .assert_status(2)
        .assert_stderr_has("No space left");
}

#[test]
fn csv_has_a_row_for_each_value_with_its_reader() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "in",
        recording("node", &[read(1, "A,32", u64::MAX), reset(2, "B")]),
    );
    let text = sandbox
        .kcompat("report in --format csv")
        .assert_status(0)
        .stdout;
    assert_eq!(
        text.lines().skip(1).collect::<Vec<_>>(),
        [
            "1000000000,node,read,mad,sysfs,7,exporter,,mlx5_0,mlx5_0/1,,1000,,\"A,32\",18446744073709551615,,false,,,,,,,,",
            "2000000000,node,reset,mad,wire,,,4,mlx5_0,mlx5_0/1,,,,B,,,,,,,,,,,",
        ]
    );
}

#[test]
fn concatenated_recordings_are_not_double_counted_or_mixed_up() {
    let early: String = sample().split_inclusive('\n').take(3).collect();
    assert_eq!(
        summary(early + &sample()).json()["readers"],
        summary(sample()).json()["readers"]
    );
    let cut = recording("one", &[read(1, "A", 1), read(2, "A", 2)]);
    let joined = cut[..cut.len() - 40].to_owned() + &recording("two", &[reset(3, "A")]);
    let document = summary(joined)
        .assert_status(0)
        .assert_stderr_has("is cut")
        .json();
    assert_eq!(
        json!([
            document["readers"][0]["host"],
            document["resets"][0]["host"]
        ]),
        json!(["one", "two"])
    );
}

#[test]
fn equal_lids_on_two_devices_stay_separate_and_mass_resets_hide_no_caller() {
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
            .map(|counter| &counter["per_second"])
            .collect::<Vec<_>>(),
        [0.0, 0.0]
    );

    let mut resets: Vec<_> = (0..5_000)
        .map(|lid| remote(reset(lid, "A"), "mlx5_0", lid))
        .collect();
    resets[4_999]["comm"] = "culprit".into();
    summary(recording("node", &resets)).assert_stdout_has("culprit");
}

#[test]
fn joined_recordings_keep_their_hosts_despite_byte_order_marks_and_damage() {
    let first = recording("one", &[read(1, "A", 1)]);
    let second = recording("two", &[read(2, "A", 2), read(3, "A", 3)]);
    let reads_by_host = |run: Run| -> Value {
        let document = run.json();
        let recordings = list(&document["recordings"]).iter();
        recordings
            .map(|entry| json!([entry["host"], entry["reads"]]))
            .collect()
    };
    let marked = summary(format!("\u{feff}{first}\u{feff}{second}")).assert_status(0);
    assert_eq!(marked.stderr, "");
    assert_eq!(reads_by_host(marked), json!([["one", 1], ["two", 2]]));
    let damaged = summary(first + &second.replacen("\"host", "host", 1)).assert_status(2);
    assert_eq!(reads_by_host(damaged), json!([["one", 1], ["in", 2]]));
}

#[test]
fn a_recording_cut_in_its_first_line_is_an_error() {
    summary(&sample()[..40])
        .assert_status(2)
        .assert_stderr_has("no whole record");
}

#[test]
fn the_blind_spots_of_the_first_release_s_recordings_are_reported() {
    let finding = |code: &str, message: &str| json!([{"code": code, "message": message}]);
    let skipped = |code| json!([{"probe": "mad", "time_ns": 1, "findings": finding(code, "why")}]);
    let umad = "perfquery and other umad clients are not seen: no BTF describes the module ib_umad";
    for (field, value, status) in [
        ("skipped", skipped("module-undescribed"), 3),
        ("skipped", skipped("attach-refused"), 3),
        ("warnings", finding("part-missing", umad), 3),
        ("skipped", skipped("module-not-loaded"), 0),
    ] {
        let start = json!({"type": "start", "schema": 1, "time_ns": 1, field: value});
        let report = summary(format!("{start}\n")).assert_status(status).json();
        assert_eq!(
            list_or_empty(&report["untraced"]).len(),
            usize::from(status == 3)
        );
    }
}

#[test]
fn a_reset_under_another_address_hides_no_fall() {
    let wait = "PortXmitWait";
    let by_lid = |mut call: Value| {
        call["target_lid"] = 9.into();
        call
    };
    let mut unplaced = reset(2, wait);
    unplaced["device"] = Value::Null;
    let (high, low) = (read(1, wait, 900), read(4, wait, 5));
    let remote = "LID 9 port 1 via mlx5_0/1";
    let remote_read = |mut call: Value| {
        call["port_select"] = 1.into();
        by_lid(call)
    };
    for (lines, falls) in [
        (
            [high.clone(), by_lid(reset(2, wait)), low.clone()],
            json!([["mlx5_0/1", remote]]),
        ),
        (
            [
                remote_read(high.clone()),
                reset(2, wait),
                remote_read(low.clone()),
            ],
            json!([[remote, "mlx5_0/1"]]),
        ),
        (
            [by_lid(reset(0, wait)), high.clone(), low.clone()],
            json!([["mlx5_0/1", null]]),
        ),
        ([high.clone(), reset(2, wait), low.clone()], json!([])),
        ([high, unplaced, low], json!([])),
    ] {
        let report = summary(recording("node", &lines)).assert_status(0).json();
        let row = |fall: &Value| json!([fall["owner"], fall["reset_elsewhere"]]);
        assert_eq!(
            Value::from_iter(list_or_empty(&report["falls"]).iter().map(row)),
            falls
        );
    }
}

#[test]
fn a_folder_stands_for_its_recordings() {
    let sandbox = Sandbox::new();
    sandbox.write("empty/notes.txt", "hello");
    (sandbox.kcompat("report empty").assert_status(2))
        .assert_stderr_has("the folder has no recording");

    sandbox.write("all/1.jsonl", recording("node", &[read(1, "A", 9)]));
    sandbox.write(
        "all/2.jsonl.gz",
        gzip(&recording("node", &[read(2, "A", 4)])),
    );
    sandbox.write("all/3.jsonl.zst", "");
    sandbox.write("all/notes.txt", "hello");
    let report = sandbox
        .kcompat("report all --format json")
        .assert_status(0)
        .json();
    assert_eq!(
        json!([report["falls"][0]["from"], report["falls"][0]["to"]]),
        json!([9, 4])
    );
    (sandbox
        .kcompat("report all -o all/1.jsonl")
        .assert_status(2))
    .assert_stderr_has("is an input");
}
