//! Modules that come and go, and one that no BTF describes.

use serde_json::{Value, json};

use crate::lab::{self, Left, assert_same};

pub fn run(test: &str) {
    let left = Left::by("modules", &lab::guest(test).no_device());
    (left.run("named").exits(2))
        .complains("the uverbs probe cannot work here")
        .complains("modprobe ib_uverbs");
    left.run("named-command")
        .exits(125)
        .complains("modprobe ib_core");

    let recording = left.lossless("all");
    let reason = |skip: &Value| json!([skip["probe"], skip["findings"][0]["code"]]);
    let skipped = recording.start()["skipped"].as_array().unwrap();
    let waiting = ["uverbs", "hwstats", "mad"].map(|probe| json!([probe, "module-not-loaded"]));
    assert_eq!(skipped.iter().map(reason).collect::<Vec<_>>(), waiting);
    (left.run("all").complains("tracing perf with")).complains("skipping mad: the module ib_core");

    let calls = left.calls("readers");
    assert_eq!(calls.len(), 3 * 4);
    assert_same(&calls, &recording.events(|_| true));

    let skips: Vec<_> = recording.of_type("skip").iter().map(reason).collect();
    let refused = ["hwstats", "mad"].map(|probe| json!([probe, "module-undescribed"]));
    assert_eq!(skips[skips.len() - 2..], refused);
    left.run("vendor")
        .exits(2)
        .complains("no BTF describes the module ib_core");
}
