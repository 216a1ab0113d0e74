//! How `trace` ends, its flags, and `doctor`.

use serde_json::{Value, json};
use xtask::reads;

use crate::{
    common::{programs::list, schema},
    lab::{self, Left, Recording, assert_same},
};

pub fn run(test: &str) {
    let left = Left::by("command", &lab::guest(test));
    judge_endings(&left);
    judge_flags(&left);
    judge_privileges(&left);
    judge_hostile_hosts(&left);
}

fn judge_endings(left: &Left) {
    let calls = [left.calls("readers"), left.calls("chosen")].concat();
    let events = |name| left.lossless(name).events(|_| true);
    assert_same(&calls, &events("terminated"));
    assert_same(&calls[..2], &events("counted"));
    assert_same(&calls[3..], &events("pid"));

    left.run("killed").exits(128 + 9);
    assert_same(
        &calls,
        &reads::parse_recording(&left.text("killed.jsonl")).unwrap(),
    );
    let programs = left.json("programs.json").to_string();
    assert!(!programs.contains("uverbs"), "{programs}");
}

fn judge_flags(left: &Left) {
    left.run("existing")
        .exits(2)
        .complains("killed.jsonl exists");
    let table = left
        .run("table")
        .exits(0)
        .complains("2 reads recorded, 0 lost");
    (table.prints("TIME (UTC)").prints("(9 in all) [flags 0x1]")).prints("failed: EINVAL");
    let stream = left.run("stream").exits(7).complains("noise");
    assert_eq!(Recording::whole(&stream.stdout).events(|_| true).len(), 1);
    left.run("missing").exits(127).complains("no-such-command");
    assert_eq!(left.lossless("timed").lines.len(), 2);
}

/// The `field` of each entry of `list`, by its `key`.
fn table(document: &Value, list: &str, key: &str, field: &str) -> Value {
    let entries = document[list].as_array().unwrap().iter();
    entries
        .map(|entry| (entry[key].as_str().unwrap(), entry[field].clone()))
        .collect()
}

fn judge_privileges(left: &Left) {
    let all_work = json!({"uverbs": "ok", "hwstats": "ok", "mad": "ok", "perf": "ok"});
    for name in ["doctor", "least"] {
        let doctor = left.run(name).exits(0).json();
        schema::check("doctor", std::slice::from_ref(&doctor));
        assert_eq!(table(&doctor, "results", "program", "verdict"), all_work);
        let checks = table(&doctor, "checks", "name", "verdict");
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
        left.text("doctor.txt")
            .ends_with("This host can be traced.\n")
    );

    // An emulated x86 has no counters, and an emulated arm64 keeps them from user space.
    let features = table(&left.run("doctor").json(), "perf", "name", "available");
    let expected = json!({"format_lost": true, "group_read": true,
                          "group_read_inherit": true, "rdpmc": false});
    assert_eq!(features, expected);

    for name in ["nobody", "only-bpf", "only-perfmon"] {
        left.run(name).exits(2).complains("CAP_BPF and CAP_PERFMON");
    }
    let doctor = left.run("nobody-doctor").exits(1).json();
    assert_eq!(
        table(&doctor, "checks", "name", "verdict")["privileges"],
        "fail"
    );
}

fn judge_hostile_hosts(left: &Left) {
    let locked = left.run("locked").exits(1).json();
    assert_eq!(
        table(&locked, "checks", "name", "verdict")["lockdown"],
        "fail"
    );
    let findings = list(&locked["results"][0]["findings"]);
    let is_refusal = |finding: &Value| finding["code"] == "attach-refused";
    assert!(findings.iter().any(is_refusal), "{findings:?}");
    left.run("locked-trace").exits(125).complains("locked down");

    for name in ["no-btf", "no-btf-check"] {
        left.run(name).exits(2).complains("this kernel has no BTF");
    }
    left.run("no-btf-doctor")
        .exits(1)
        .prints("this kernel has no BTF");
    (left.run("no-btf-show").exits(0).prints("hstats")).complains("leaving out the host");
}
