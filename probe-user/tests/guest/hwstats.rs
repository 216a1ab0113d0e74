//! Hardware statistics, against the project's readers, `cat` and `rdma statistic`.

use serde_json::{Value, json};

use crate::lab::{Left, Recording, assert_same, counter, results};

/// The digits from here up are a bound counter's. See `xtask/guest/device/hwstats.c`.
const BOUND_PART: u64 = 100_000_000_000;

pub fn judge(left: &Left, recording: &Recording) {
    let calls = left.calls("hwstats");
    let expected = "1 1 1 1 1 1 1 EFAULT 4 EINVAL 4 EINVAL 4 EIO EINVAL";
    assert_eq!(results(&calls), expected);
    let recorded = recording.by("hwstats", "-reader");
    assert_same(&[calls, left.calls("cached")].concat(), &recorded);
    for event in recorded.iter().filter(|event| event["via"] == "sysfs") {
        let name = match event["error"] {
            Value::Null => &event["counters"][0]["name"],
            _ => &event["unavailable"][0],
        };
        assert_eq!(name, &event["file"]);
    }
    judge_cached(&recorded[recorded.len() - 110..]);
    judge_stock_readers(left, recording);
}

/// Each call of the driver changes the value.
fn judge_cached(reads: &[Value]) {
    let mut told = [0; 2];
    for pair in reads.windows(2) {
        let was_cached = pair[0]["counters"] == pair[1]["counters"];
        if let Some(cached) = pair[1]["cached"].as_bool() {
            assert_eq!(cached, was_cached, "{pair:?}");
            told[usize::from(cached)] += 1;
        }
    }
    assert!(
        told[0] >= 10 && told[1] >= 1 && told[0] + told[1] >= 80,
        "{told:?}"
    );
}

fn judge_stock_readers(left: &Left, recording: &Recording) {
    let [bound, port, rxe] = &recording.by("hwstats", "rdma")[..] else {
        panic!("{:?}", recording.by("hwstats", "rdma"));
    };
    for (event, name, device) in [
        (bound, "bound", "kctest0"),
        (port, "port", "kctest0"),
        (rxe, "rxe", "rxe0"),
    ] {
        let mut printed = left.json(&format!("rdma-{name}.json"))[0].clone();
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
    assert!(bound["counter_id"].is_u64());

    let by_cat = recording.by("hwstats", "cat");
    let values: Vec<_> = (by_cat
        .iter()
        .map(|event| event["counters"][0]["value"].as_u64().unwrap()))
    .collect();
    let printed: Vec<u64> = left
        .text("cat.txt")
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    assert_eq!(values, printed);
    // The bound counter's share is there, and stays once its queue pair has gone.
    assert!(
        values[0] > BOUND_PART && values[1] > BOUND_PART,
        "{values:?}"
    );
    assert_eq!(
        counter(&by_cat[2], "link_downed")["value"],
        counter(rxe, "link_downed")["value"]
    );
}
