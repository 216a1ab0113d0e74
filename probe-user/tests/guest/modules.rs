//! Tests tracing while modules load and unload, and are replaced by modules that have no BTF.

use serde_json::{Value, json};

use crate::lab::{self, GuestRun, assert_calls_match, fields};

pub fn run(test: &str) {
    let guest = GuestRun::of_script("modules", &lab::guest(test).no_device());
    (guest.run("named").assert_status(2))
        .assert_stderr_has("the uverbs read path cannot be traced here")
        .assert_stderr_has("modprobe ib_uverbs");
    guest
        .run("named-command")
        .assert_status(125)
        .assert_stderr_has("modprobe ib_core");

    let recording = guest.lossless("all");
    let reason = |skip: &Value| json!([skip["probe"], skip["findings"][0]["code"]]);
    let skipped = recording.start()["skipped"].as_array().unwrap();
    let waiting = ["uverbs", "hwstats", "mad"].map(|probe| json!([probe, "module-not-loaded"]));
    assert_eq!(skipped.iter().map(reason).collect::<Vec<_>>(), waiting);
    (guest
        .run("all")
        .assert_stderr_has("tracing perf, ethtool with"))
    .assert_stderr_has("skipping mad: the module ib_core");

    let calls = guest.calls("readers");
    assert_eq!(calls.len(), 4 * 4);
    assert_calls_match(&calls, &recording.events(|_| true));

    // A local client is never taken for another node, whichever modules have BTF.
    let umad = recording.events(|event| event["via"] == "umad");
    assert_eq!(
        fields(&umad, "target_device target_port"),
        json!(vec![json!(["kctest0", 2]); 4])
    );

    // The offsets of the stock modules do not outlive them.
    let attached = recording.of_type("attach");
    let last = |probe: &str| {
        attached
            .iter()
            .rfind(|attach| attach["probe"] == probe)
            .unwrap()
    };
    for probe in ["uverbs", "hwstats", "mad"] {
        crate::vendor::assert_no_module_offsets(last(probe));
    }
    guest.report("all.jsonl", "json").assert_status(0);
}
