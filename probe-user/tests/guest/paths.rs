//! Traces every read path at once, and checks that `check --builtin` predicted the hooks and
//! offsets.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    common::Sandbox,
    ethtool, hwstats,
    lab::{self, GuestRun, Recording},
    mad, perf, uverbs,
};

pub fn run(test: &str) {
    let guest = GuestRun::of_script("paths", &lab::guest(test));
    for (name, flags) in [("all", ""), ("fallback", "--no-fexit")] {
        let recording = guest.lossless(name);
        assert_check_predicted(&guest, flags, &recording);
        uverbs::assert_recorded(&guest, &recording);
        uverbs::assert_mlx5_slots(&guest, &recording);
        hwstats::assert_recorded(&guest, &recording, &["bound", "port", "rxe"]);
        hwstats::assert_cached_flags(&recording);
        ethtool::assert_recorded(&guest, &recording);
        mad::assert_recorded(&guest, &recording);
        perf::assert_recorded(&guest, &recording);
    }
    let (all, no_kprobes) = (guest.lossless("all"), guest.lossless("perf"));
    assert_check_predicted(&guest, "--probe perf --no-kprobes", &no_kprobes);
    perf::assert_recorded(&guest, &no_kprobes);
    assert_eq!(hook_kinds(&no_kprobes), ["fentry", "fexit"]);
    assert_eq!(
        hook_kinds(&guest.lossless("fallback")),
        ["kprobe", "raw_tracepoint"]
    );
    // A log message from the eBPF program.
    guest.run("all").assert_stderr_has("uverbs: thread ");

    let assert_filter_keeps = |name: &str, is_wanted: &dyn Fn(&Value) -> bool| {
        let summary = |event: &Value| (event["tid"].clone(), event["counters"].clone());
        let sorted = |events: Vec<Value>| {
            let mut summaries: Vec<_> = events.iter().map(summary).collect();
            summaries.sort_by_key(|(tid, _)| tid.as_u64());
            summaries
        };
        // A request for a nonexistent device cannot be attributed, so `--device` may keep it.
        let is_compared = |event: &Value| event["error"] != "EINVAL";
        let expected = sorted(all.events(|event| is_compared(event) && is_wanted(event)));
        assert!(expected.len() > 5);
        assert_eq!(
            sorted(guest.lossless(name).events(is_compared)),
            expected,
            "{name}"
        );
    };
    assert_filter_keeps("device", &|event| {
        event["device"] == "kctest1" || event["target_device"] == "kctest1"
    });
    assert_filter_keeps("comm", &|event| {
        event["comm"] == "cat" || event["comm"] == "perfquery"
    });
}

fn hook_kinds(recording: &Recording) -> Vec<&str> {
    let hooks = recording.start()["hooks"].as_array().unwrap();
    let hook_kinds: BTreeSet<_> = hooks
        .iter()
        .filter_map(|hook| hook["kind"].as_str())
        .collect();
    hook_kinds.into_iter().collect()
}

/// Asserts that `check --builtin`, run on the host against a kernel folder from another boot, plans
/// the hooks and offsets that the recording used.
fn assert_check_predicted(guest: &GuestRun, flags: &str, recording: &Recording) {
    let mut command = Sandbox::new().command();
    command.current_dir(&guest.kernel_folder);
    command.args([
        "check",
        "--builtin",
        "--format=json",
        "--deny-warnings",
        "-k",
        ".",
    ]);
    let check = crate::common::Run::of(command.args(flags.split_whitespace())).assert_status(0);
    let results = check.json()["results"].as_array().unwrap().clone();
    assert!(results.iter().all(|result| result["verdict"] == "ok"));
    for list in ["hooks", "offsets"] {
        let set = |owners: &[Value]| -> BTreeSet<_> {
            let items = owners
                .iter()
                .flat_map(|owner| owner[list].as_array().unwrap());
            items.map(Value::to_string).collect()
        };
        assert_eq!(set(&results), set(&recording.lines[..1]), "{list} {flags}");
    }
}
