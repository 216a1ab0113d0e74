//! Compares MAD records with the output of the test readers and `perfquery`.

use serde_json::{Value, json};
use xtask::reads::column;

use crate::lab::{GuestRun, Recording, assert_calls_match, call_results, counter, fields};

pub fn assert_recorded(guest: &GuestRun, recording: &Recording) {
    let calls = guest.calls("mad");
    let ending = "8 8 8 8 8 EIO 8 8 8 ETIMEDOUT ECANCELED 1 1";
    assert_eq!(
        call_results(&calls),
        format!("{}EINVAL {ending}", "1 ".repeat(21))
    );
    let recorded = recording.events_by("mad", "-reader");
    assert_calls_match(&calls, &recorded);
    assert_eq!(recorded[21]["unavailable"], json!(["SymbolErrorCounter"]));

    // Every request was local, so it is recorded for its client and not again from the wire.
    assert_eq!(
        recording.events(|event| event["via"] == "wire"),
        Vec::<Value>::new()
    );
    let files = &recorded[recorded.len() - 2..];
    assert_eq!(saturated(&files[0]), ["LinkDownedCounter"]);
    assert_eq!(saturated(&files[1]), ["PortRcvData"]);
    assert_eq!(files[1]["attribute"], "PortCountersExtended");
    assert_perfquery(guest, &recording.events_by("mad", "perfquery"));

    // A sysfs read must be recorded under perfquery's name for the counter with that value.
    let by_file = recorded[..21].iter().map(|event| &event["counters"][0]);
    let asked = [
        recording.events_by("mad", "perfquery")[0].clone(),
        recorded[22].clone(),
    ];
    for from_file in by_file {
        let name = from_file["name"].as_str().unwrap();
        let has_counter = |event: &&Value| column(event, "name").contains(&name.into());
        let other = counter(asked.iter().rfind(has_counter).unwrap(), name)["value"]
            .as_u64()
            .unwrap();
        // Ports start with similar values, and counters with very different ones. See
        // `device/pma.c`.
        let value = from_file["value"].as_u64().unwrap();
        assert!(
            value.abs_diff(other) <= 1 + value / 400,
            "{name}: {value}, {other}"
        );
    }
}

fn assert_perfquery(guest: &GuestRun, events: &[Value]) {
    let [plain, extended, full, some, after, all, all_extended] = events else {
        panic!("not one record for each MAD: {events:?}");
    };
    let reads = [
        ("plain", plain),
        ("extended", extended),
        ("saturated", full),
        ("after-some", after),
    ];
    for (name, event) in reads {
        let text = guest.text(&format!("perfquery-{name}.txt"));
        let mut printed: Vec<_> = (text.lines().skip(1))
            .filter_map(|line| line.split_once(':'))
            .filter(|(name, _)| !name.contains("Select"))
            .map(|(name, value)| (name, value.trim_start_matches('.').parse::<u64>().unwrap()))
            .collect();
        assert_eq!(printed.len(), column(event, "name").len(), "{text}");
        // perfquery reads this counter from different bits than the specification gives.
        printed.retain(|&(name, _)| name != "QP1Dropped");
        for (name, value) in printed {
            assert_eq!(counter(event, name)["value"], value, "{name}");
        }
        assert_eq!(
            fields([event], "type target_lid target_device target_port"),
            json!([["read", 2001, "kctest1", 1]])
        );
    }
    assert_eq!(
        (&plain["port_select"], &extended["port_select"]),
        (&json!(1), &json!(2))
    );
    assert_eq!(saturated(plain), Vec::<&str>::new());
    assert_eq!(saturated(full), ["LinkDownedCounter", "PortXmitWait"]);

    // The PMA's next reply shows which counters the select masks really cleared.
    let mut zeroed = column(after, "name");
    zeroed.retain(|name| {
        name != "QP1Dropped" && counter(after, name.as_str().unwrap())["value"] == 0
    });
    assert_eq!(
        some["cleared"],
        json!(["LinkErrorRecoveryCounter", "PortXmitWait"])
    );
    assert_eq!(some["cleared"], json!(zeroed));
    assert_eq!(all["cleared"], json!(column(plain, "name")[..17]));
    assert_eq!(all_extended["cleared"], json!(column(extended, "name")));
    assert!(
        [some, all, all_extended]
            .iter()
            .all(|event| event["type"] == "reset")
    );
}

fn saturated(event: &Value) -> Vec<&str> {
    let counters = event["counters"].as_array().unwrap().iter();
    let full = counters.filter(|counter| counter["saturated"] == true);
    full.filter_map(|counter| counter["name"].as_str())
        .collect()
}
