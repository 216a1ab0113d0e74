//! PortCounters, against the project's readers and `perfquery`.

use serde_json::{Value, json};
use xtask::reads::column;

use crate::lab::{Left, Recording, assert_same, counter, results};

pub fn judge(left: &Left, recording: &Recording) {
    let calls = left.calls("mad");
    let ending = "8 8 8 8 8 EIO 8 8 8 ETIMEDOUT ECANCELED 1 1";
    assert_eq!(
        results(&calls),
        format!("{}EINVAL {ending}", "1 ".repeat(21))
    );
    let recorded = recording.by("mad", "-reader");
    assert_same(&calls, &recorded);
    assert_eq!(recorded[21]["unavailable"], json!(["SymbolErrorCounter"]));

    // Every request came from this machine, and so has its client's record and no other.
    assert_eq!(
        recording.events(|event| event["via"] == "wire"),
        Vec::<Value>::new()
    );
    let files = &recorded[recorded.len() - 2..];
    assert_eq!(saturated(&files[0]), ["LinkDownedCounter"]);
    assert_eq!(saturated(&files[1]), ["PortRcvData"]);
    assert_eq!(files[1]["attribute"], "PortCountersExtended");
    judge_perfquery(left, &recording.by("mad", "perfquery"));

    // A file has the name that perfquery has for the counter with its value.
    let by_file = recorded[..21].iter().map(|event| &event["counters"][0]);
    let asked = [
        recording.by("mad", "perfquery")[0].clone(),
        recorded[22].clone(),
    ];
    for from_file in by_file {
        let name = from_file["name"].as_str().unwrap();
        let has_it = |event: &&Value| column(event, "name").contains(&name.into());
        let other = counter(asked.iter().rfind(has_it).unwrap(), name)["value"]
            .as_u64()
            .unwrap();
        // The ports start a little apart, and the counters much further. See `device/pma.c`.
        let value = from_file["value"].as_u64().unwrap();
        assert!(
            value.abs_diff(other) <= 1 + value / 400,
            "{name}: {value}, {other}"
        );
    }
}

fn judge_perfquery(left: &Left, events: &[Value]) {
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
        let text = left.text(&format!("perfquery-{name}.txt"));
        let mut printed: Vec<_> = (text.lines().skip(1))
            .filter_map(|line| line.split_once(':'))
            .filter(|(name, _)| !name.contains("Select"))
            .map(|(name, value)| (name, value.trim_start_matches('.').parse::<u64>().unwrap()))
            .collect();
        assert_eq!(printed.len(), column(event, "name").len(), "{text}");
        // perfquery takes this one from other bits than the specification has it in.
        printed.retain(|&(name, _)| name != "QP1Dropped");
        for (name, value) in printed {
            assert_eq!(counter(event, name)["value"], value, "{name}");
        }
        assert_eq!(
            (&event["type"], &event["target_lid"]),
            (&json!("read"), &json!(2001))
        );
    }
    assert_eq!(
        (&plain["port_select"], &extended["port_select"]),
        (&json!(1), &json!(2))
    );
    assert_eq!(saturated(plain), Vec::<&str>::new());
    assert_eq!(saturated(full), ["LinkDownedCounter", "PortXmitWait"]);

    // The agent's next answer shows what it took the selects to mean.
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

/// To kctest1, which answers, perfquery on kctest0 is another node.
pub fn judge_wire(all: &Recording, of_kctest1: &Recording) {
    let (asked, answered) = (
        all.by("mad", "perfquery"),
        of_kctest1.events(|event| event["via"] == "wire"),
    );
    assert_eq!(asked.len(), answered.len());
    for (asked, answered) in asked.iter().zip(&answered) {
        for field in ["type", "counters", "cleared", "attribute", "port_select"] {
            assert_eq!(asked[field], answered[field], "{field}");
        }
        let place = ["source_lid", "pid", "comm", "device", "port"].map(|field| &answered[field]);
        assert_eq!(json!(place), json!([1001, null, null, "kctest1", 1]));
    }
}

fn saturated(event: &Value) -> Vec<&str> {
    let counters = event["counters"].as_array().unwrap().iter();
    let full = counters.filter(|counter| counter["saturated"] == true);
    full.filter_map(|counter| counter["name"].as_str())
        .collect()
}
