//! Compares perf records with the output of the test reader and `perf stat`.

use std::collections::BTreeSet;

use crate::lab::{GuestRun, Recording, assert_calls_match, call_results};

pub fn assert_recorded(guest: &GuestRun, recording: &Recording) {
    let calls = guest.calls("perf");
    let recorded = recording.events_by("perf", "perf-reader");
    assert_calls_match(&calls, &recorded);

    // Debian's 5.10 has PERF_FORMAT_LOST too, as a backport.
    let formats: BTreeSet<_> = calls
        .iter()
        .map(|call| call["read_format"].as_u64())
        .collect();
    assert_eq!(formats.len(), 32);
    let last = call_results(&calls[calls.len() - 7..]);
    assert_eq!(last, "2047 ENOSPC EFAULT 1 ENOSPC 1 EFAULT");

    // Software events always run, so scaling changes nothing.
    for event in recorded.iter().filter(|event| event["error"].is_null()) {
        let has_both_times = event["read_format"].as_u64().unwrap() & 3 == 3;
        for counter in event["counters"].as_array().unwrap() {
            assert_eq!(
                counter.get("scaled"),
                has_both_times.then(|| &counter["value"])
            );
        }
    }

    let events = recording.events_by("perf", "perf");
    let counters = events
        .iter()
        .flat_map(|event| event["counters"].as_array().unwrap());
    let seen: BTreeSet<_> = counters
        .map(|counter| {
            format!(
                "{},,{}",
                counter["value"],
                counter["name"].as_str().unwrap()
            )
        })
        .collect();
    let text = guest.text("perf-stat.csv");
    let rows = text
        .lines()
        .filter(|line| line.starts_with(|first: char| first.is_ascii_digit()));
    let printed = rows.map(|row| row.split(',').take(3).collect::<Vec<_>>().join(","));
    assert_eq!(seen, printed.collect());
    assert_eq!(seen.len(), 4);
}
