//! Every read path at once, and whether `check` foretold it.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    common::Sandbox,
    hwstats,
    lab::{self, Left, Recording},
    mad, perf, uverbs,
};

pub fn run(test: &str) {
    let left = Left::by("paths", &lab::guest(test));
    for (name, flags) in [("all", ""), ("fallback", "--no-fexit")] {
        let recording = left.lossless(name);
        check_foretold(&left, flags, &recording);
        uverbs::judge(&left, &recording);
        hwstats::judge(&left, &recording);
        mad::judge(&left, &recording);
        perf::judge(&left, &recording);
    }
    let (all, no_kprobes) = (left.lossless("all"), left.lossless("perf"));
    check_foretold(&left, "--probe perf --no-kprobes", &no_kprobes);
    perf::judge(&left, &no_kprobes);
    assert_eq!(kinds(&no_kprobes), ["fentry", "fexit"]);
    assert_eq!(
        kinds(&left.lossless("fallback")),
        ["kprobe", "raw_tracepoint"]
    );
    // The eBPF program's own message.
    left.run("all").complains("uverbs: thread ");

    mad::judge_wire(&all, &left.lossless("device"));
    let kept = |name: &str, is_wanted: &dyn Fn(&Value) -> bool| {
        let gist = |event: &Value| (event["tid"].clone(), event["counters"].clone());
        let sorted = |events: Vec<Value>| {
            let mut gists: Vec<_> = events.iter().map(gist).collect();
            gists.sort_by_key(|(tid, _)| tid.as_u64());
            gists
        };
        // A request that names no device that exists might have been meant for the wanted one.
        let is_judged = |event: &Value| event["via"] != "wire" && event["error"] != "EINVAL";
        let expected = sorted(all.events(|event| is_judged(event) && is_wanted(event)));
        assert!(expected.len() > 5);
        assert_eq!(
            sorted(left.lossless(name).events(is_judged)),
            expected,
            "{name}"
        );
    };
    kept("device", &|event| event["device"] == "kctest1");
    kept("comm", &|event| {
        event["comm"] == "cat" || event["comm"] == "perfquery"
    });
}

fn kinds(recording: &Recording) -> Vec<&str> {
    let hooks = recording.start()["hooks"].as_array().unwrap();
    let kinds: BTreeSet<_> = hooks
        .iter()
        .filter_map(|hook| hook["kind"].as_str())
        .collect();
    kinds.into_iter().collect()
}

/// `check --builtin`, run here on the folder that was saved from another boot.
fn check_foretold(left: &Left, flags: &str, recording: &Recording) {
    let mut command = Sandbox::new().command();
    command.current_dir(&left.kernel_folder);
    command.args([
        "check",
        "--builtin",
        "--format=json",
        "--deny-warnings",
        "-k",
        ".",
    ]);
    let check = crate::common::Run::of(command.args(flags.split_whitespace())).exits(0);
    let results = check.json()["results"].as_array().unwrap().clone();
    assert!(results.iter().all(|result| result["verdict"] == "ok"));
    for list in ["hooks", "offsets"] {
        let set = |owners: &[Value]| -> BTreeSet<_> {
            let items = owners.iter().flat_map(|one| one[list].as_array().unwrap());
            items.map(Value::to_string).collect()
        };
        assert_eq!(set(&results), set(&recording.lines[..1]), "{list} {flags}");
    }
}
