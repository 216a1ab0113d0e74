//! Tests how `trace` stops, its flags, the privileges it needs, and `doctor`.

use serde_json::{Value, json};
use xtask::reads;

use crate::{
    common::{programs::list, schema},
    lab::{self, GuestRun, Recording, assert_calls_match},
};

pub fn run(test: &str) {
    let guest = GuestRun::of_script("command", &lab::guest(test));
    assert_stop_conditions(&guest);
    assert_flags(&guest);
    assert_privileges(&guest);
    assert_restricted_hosts(&guest);
}

fn assert_stop_conditions(guest: &GuestRun) {
    let calls = [guest.calls("readers"), guest.calls("chosen")].concat();
    let events = |name| guest.lossless(name).events(|_| true);
    assert_calls_match(&calls, &events("terminated"));
    assert_calls_match(&calls[..2], &events("counted"));
    assert_calls_match(&calls[3..], &events("pid"));

    guest.run("killed").assert_status(128 + 9);
    assert_calls_match(
        &calls,
        &reads::parse_recording(&guest.text("killed.jsonl")).unwrap(),
    );
    let programs = guest.json("programs.json").to_string();
    assert!(!programs.contains("uverbs"), "{programs}");
}

fn assert_flags(guest: &GuestRun) {
    guest
        .run("existing")
        .assert_status(2)
        .assert_stderr_has("killed.jsonl exists");
    let table = guest
        .run("table")
        .assert_status(0)
        .assert_stderr_has("2 reads recorded, 0 lost");
    (table
        .assert_stdout_has("TIME (UTC)")
        .assert_stdout_has("(9 in all) [flags 0x1]"))
    .assert_stdout_has("failed: EINVAL");
    let stream = guest
        .run("stream")
        .assert_status(7)
        .assert_stderr_has("noise");
    assert_eq!(Recording::parse(&stream.stdout).events(|_| true).len(), 1);
    guest
        .run("missing")
        .assert_status(127)
        .assert_stderr_has("no-such-command");
    assert_eq!(guest.lossless("timed").lines.len(), 2);
}

/// Maps the `key` of each entry of the array `list` to the entry's `field`.
fn table(document: &Value, list: &str, key: &str, field: &str) -> Value {
    let entries = document[list].as_array().unwrap().iter();
    entries
        .map(|entry| (entry[key].as_str().unwrap(), entry[field].clone()))
        .collect()
}

fn assert_privileges(guest: &GuestRun) {
    let all_work =
        json!({"uverbs": "ok", "hwstats": "ok", "mad": "ok", "perf": "ok", "ethtool": "ok"});
    for name in ["doctor", "least"] {
        let doctor = guest.run(name).assert_status(0).json();
        schema::check("doctor", std::slice::from_ref(&doctor));
        assert_eq!(table(&doctor, "results", "program", "verdict"), all_work);
        let checks = table(&doctor, "checks", "name", "verdict");
        assert_eq!(checks["privileges"], "ok");
        assert!(
            checks
                .as_object()
                .unwrap()
                .values()
                .all(|verdict| verdict == "ok"),
            "{checks}"
        );
    }
    assert!(
        guest
            .text("doctor.txt")
            .ends_with("This host can be traced.\n")
    );

    // Emulated x86 has no hardware counters, and emulated arm64 does not expose them to user space.
    let features = table(&guest.run("doctor").json(), "perf", "name", "available");
    let expected = json!({"format_lost": true, "group_read": true,
                          "group_read_inherit": true, "rdpmc": false});
    assert_eq!(features, expected);

    for name in ["nobody", "only-bpf", "only-perfmon"] {
        guest
            .run(name)
            .assert_status(2)
            .assert_stderr_has("CAP_BPF and CAP_PERFMON");
    }
    let doctor = guest.run("nobody-doctor").assert_status(1).json();
    assert_eq!(
        table(&doctor, "checks", "name", "verdict")["privileges"],
        "fail"
    );
}

fn assert_restricted_hosts(guest: &GuestRun) {
    let locked = guest.run("locked").assert_status(1).json();
    assert_eq!(
        table(&locked, "checks", "name", "verdict")["lockdown"],
        "fail"
    );
    let findings = list(&locked["results"][0]["findings"]);
    let is_refusal = |finding: &Value| finding["code"] == "attach-refused";
    assert!(findings.iter().any(is_refusal), "{findings:?}");
    guest
        .run("locked-trace")
        .assert_status(125)
        .assert_stderr_has("locked down");

    for name in ["no-btf", "no-btf-check"] {
        guest
            .run(name)
            .assert_status(2)
            .assert_stderr_has("this kernel has no BTF");
    }
    guest
        .run("no-btf-doctor")
        .assert_status(1)
        .assert_stdout_has("this kernel has no BTF");
    (guest
        .run("no-btf-show")
        .assert_status(0)
        .assert_stdout_has("hstats"))
    .assert_stderr_has("leaving out the host");
}
