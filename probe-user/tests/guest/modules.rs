//! Tests tracing while modules load and unload, and with a module that has no BTF.

use serde_json::{Value, json};

use crate::lab::{self, GuestRun, assert_calls_match};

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
    (guest.run("all").assert_stderr_has("tracing perf with"))
        .assert_stderr_has("skipping mad: the module ib_core");

    let calls = guest.calls("readers");
    assert_eq!(calls.len(), 3 * 4);
    assert_calls_match(&calls, &recording.events(|_| true));

    let skips: Vec<_> = recording.of_type("skip").iter().map(reason).collect();
    let refused = ["hwstats", "mad"].map(|probe| json!([probe, "module-undescribed"]));
    assert_eq!(skips[skips.len() - 2..], refused);
    guest
        .run("vendor")
        .assert_status(2)
        .assert_stderr_has("no BTF describes the module ib_core");
}
