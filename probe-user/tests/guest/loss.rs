//! Tests that every read is either recorded or counted as lost.

use std::collections::HashSet;

use serde_json::{Value, json};
use xtask::reads;

use crate::lab::{self, GuestRun, Recording, assert_calls_match};

pub fn sleepers(test: &str) {
    let guest = GuestRun::of_script("sleepers", &lab::guest(test).no_device());
    let calls = guest.calls("readers");
    assert_eq!(calls.len(), 5 * 200 + 12);
    assert!(calls.iter().all(|call| call["error"].is_null()));

    let killed = guest.text("killed.txt");
    let killed: Vec<u64> = (killed.lines())
        .map(|line| line.split(' ').next().unwrap().parse().unwrap())
        .collect();
    let was_killed = |event: &Value| killed.iter().any(|pid| event["pid"] == *pid);
    for name in ["all", "fallback"] {
        let recording = guest.lossless(name);
        assert_calls_match(&calls, &recording.events(|event| !was_killed(event)));
        // The driver's sleep is interruptible, so the calls of killed readers also return.
        assert_eq!(recording.events(was_killed).len(), 5 + 1 + 1 + 1 + 5);

        // The test device never returns the same flow counter value twice.
        let reads = recording.events(|event| event["probe"] == "uverbs");
        let values: Vec<_> = reads
            .iter()
            .flat_map(|read| reads::column(read, "value"))
            .collect();
        assert_eq!(values.iter().collect::<HashSet<_>>().len(), 210 * 3);
    }
    let tables = reads::parse(&guest.text("tables.json")).unwrap();
    assert_eq!(tables, vec![json!([]); 2 * 5 * 2]);
}

pub fn run(test: &str) {
    let guest = GuestRun::of_script("loss", &lab::guest(test));
    guest
        .run("small")
        .assert_status(2)
        .assert_stderr_has("reads were lost");
    let (small, calls) = (guest.recording("small"), guest.calls("readers"));
    for probe in ["uverbs", "hwstats", "mad", "perf"] {
        let recorded = small.events(|event| event["probe"] == probe).len() as u64;
        let lost = small.lost(|loss| loss["probe"] == probe);
        assert!(recorded > 0 && lost > 0, "{probe}: {recorded} and {lost}");
        assert_eq!(recorded + lost, 100, "{probe}");
    }
    assert_eq!(small.lost(|loss| loss["cause"] != "ring-full"), 0);
    for event in small.events(|event| event["probe"] != "perf") {
        let is_its_call = |call| {
            let (reader, recorded) = (Some(call), Some(&event));
            reads::Pair { reader, recorded }.difference().is_none()
        };
        assert!(calls.iter().any(is_its_call), "nobody got {event}");
    }

    guest.run("unfinished").assert_status(0);
    assert_eq!(
        causes(&guest.recording("unfinished")),
        [json!(["unfinished", 1])]
    );
    (guest.run("full").assert_status(125)).assert_stderr_has("full.jsonl: No space left on device");
}

fn causes(recording: &Recording) -> Vec<Value> {
    let losses = recording.of_type("lost").into_iter();
    losses
        .map(|loss| json!([loss["cause"], loss["count"]]))
        .collect()
}

pub fn soak(test: &str) {
    let guest = GuestRun::of_script("soak", &lab::guest(test));
    guest.run("soak").assert_status(0);
    let end = guest.json("last.jsonl");
    let [events, lost] = ["events", "lost"].map(|total| end[total].as_u64().unwrap());
    assert_eq!(events + lost, 1_000_000);
    assert!(events > 100_000, "{end}");

    let text = guest.text("memory.txt");
    let kib: Vec<u64> = text.lines().map(|line| line.parse().unwrap()).collect();
    assert!(kib[9] <= kib[1] + 2048, "memory grew: {kib:?}");
}
