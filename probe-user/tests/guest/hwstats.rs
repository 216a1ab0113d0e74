//! Compares hwstats records with the output of the test readers, `cat` and `rdma statistic`.

use serde_json::{Value, json};

use crate::lab::{GuestRun, Recording, assert_calls_match, call_results, counter, fields};

/// A bound counter contributes the digits from this one up. See `xtask/guest/device/hwstats.c`.
const BOUND_PART: u64 = 100_000_000_000;

/// `runs` names each run of `rdma statistic` that the script made.
pub fn assert_recorded(guest: &GuestRun, recording: &Recording, runs: &[&str]) {
    let calls = guest.calls("hwstats");
    let expected = "1 1 1 1 1 1 1 EFAULT 4 EINVAL 4 EINVAL 4 EIO EINVAL";
    assert_eq!(call_results(&calls), expected);
    let recorded = recording.events_by("hwstats", "-reader");
    assert_calls_match(&[calls, guest.calls("cached")].concat(), &recorded);
    for event in recorded.iter().filter(|event| event["via"] == "sysfs") {
        let name = match event["error"] {
            Value::Null => &event["counters"][0]["name"],
            _ => &event["unavailable"][0],
        };
        assert_eq!(name, &event["file"]);
    }
    // No reply names the device of a failed request. Only the one for index 99 has none.
    let failed = recorded
        .iter()
        .filter(|event| event["via"] == "netlink" && !event["error"].is_null());
    assert_eq!(
        fields(failed, "device"),
        json!([["kctest0"], [null], ["kctest0"]])
    );
    assert_stock_readers(guest, recording, runs);
}

/// Asserts that `cached` is true exactly when the value is unchanged, since every call of the
/// driver changes it.
pub fn assert_cached_flags(recording: &Recording) {
    let (reads, mut counts) = (recording.events_by("hwstats", "-reader"), [0; 2]);
    for pair in reads[reads.len() - 110..].windows(2) {
        let was_cached = pair[0]["counters"] == pair[1]["counters"];
        if let Some(cached) = pair[1]["cached"].as_bool() {
            assert_eq!(cached, was_cached, "{pair:?}");
            counts[usize::from(cached)] += 1;
        }
    }
    assert!(
        counts[0] >= 10 && counts[1] >= 1 && counts[0] + counts[1] >= 80,
        "{counts:?}"
    );
}

fn assert_stock_readers(guest: &GuestRun, recording: &Recording, runs: &[&str]) {
    let by_rdma = recording.events_by("hwstats", "rdma");
    assert_eq!(by_rdma.len(), runs.len(), "{by_rdma:?}");
    for (event, &name) in by_rdma.iter().zip(runs) {
        let device = if name == "rxe" { "rxe0" } else { "kctest0" };
        let mut printed = guest.json(&format!("rdma-{name}.json"))[0].clone();
        let printed = printed.as_object_mut().unwrap();
        assert_eq!(printed.remove("ifname").unwrap(), device);
        assert_eq!(printed.remove("port").unwrap(), event["port"]);
        assert_eq!(
            printed.remove("cntn").unwrap_or_default(),
            event["counter_id"]
        );
        printed.retain(|field, value| value.is_u64() && field != "ifindex" && field != "pid");
        assert_eq!(printed.len(), event["counters"].as_array().unwrap().len());
        for (name, value) in printed {
            assert_eq!(&counter(event, name)["value"], value, "{name}");
        }
        assert_eq!(
            (&event["device"], &event["cached"]),
            (&json!(device), &json!(false))
        );
    }
    assert!(by_rdma[0]["counter_id"].is_u64());

    let by_cat = recording.events_by("hwstats", "cat");
    let values: Vec<_> = (by_cat
        .iter()
        .map(|event| event["counters"][0]["value"].as_u64().unwrap()))
    .collect();
    let printed: Vec<u64> = guest
        .text("cat.txt")
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    assert_eq!(values, printed);
    // The value includes the bound counter's, both before and after its queue pair is destroyed.
    assert!(
        values[0] > BOUND_PART && values[1] > BOUND_PART,
        "{values:?}"
    );
    if let Some(rxe) = by_rdma.get(2) {
        assert_eq!(
            counter(&by_cat[2], "link_downed")["value"],
            counter(rxe, "link_downed")["value"]
        );
    }
}
