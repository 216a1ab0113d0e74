//! Decoding of perf records. The layouts follow `struct read_format` in `perf_event.h`.

use bytemuck::cast_slice;
use kcompat_ebpf::{Call, PerfEvent, tag};
use serde_json::{Value, json};

use super::DESCRIPTOR;
use crate::paths::testing::{call, decode};

const BOTH_TIMES: u64 = 0b11;
const GROUP: u64 = 0b1000;
const ALL_BITS: u64 = 0b1_1111;

// Values of `enum perf_sw_ids`.
const TASK_CLOCK: u64 = 1;
const PAGE_FAULTS: u64 = 2;

/// Decodes a read that returned `words`, of these software events.
fn read(format: u64, words: &[u64], events: &[u64]) -> Option<Value> {
    let call = Call {
        detail: format,
        result: size_of_val(words) as i32,
        ..call(tag::PERF)
    };
    let events = Vec::from_iter(events.iter().map(|&config| PerfEvent {
        pmu: 1,
        flags: 0,
        config,
        owner: 1,
        cpu: if config == TASK_CLOCK { 3 } else { -1 },
        id: 70 + config,
    }));
    Some(decode(&DESCRIPTOR, &call, cast_slice(words), cast_slice(&events))?[0].take())
}

#[test]
fn a_single_event_has_its_value_before_the_times() {
    let read = read(ALL_BITS & !GROUP, &[50, 400, 100, 72, 3], &[PAGE_FAULTS]).unwrap();
    assert_eq!(
        read["counters"],
        json!([{"name": "page-faults", "value": 50, "event_id": 72, "id": 72, "lost": 3, "scaled": 200}])
    );
}

#[test]
fn a_group_has_its_size_and_times_before_the_events() {
    let words = [2, 300, 100, 10, 71, 0, 20, 72, 5];
    let read = read(ALL_BITS, &words, &[TASK_CLOCK, PAGE_FAULTS]).unwrap();
    assert_eq!(
        json!([
            read["read_format"],
            read["time_enabled"],
            read["time_running"]
        ]),
        json!([31, 300, 100])
    );
    assert_eq!(
        read["counters"],
        json!([
            {"name": "task-clock", "value": 10, "event_id": 71, "cpu": 3, "id": 71,
             "lost": 0, "scaled": 30},
            {"name": "page-faults", "value": 20, "event_id": 72, "id": 72, "lost": 5, "scaled": 60},
        ])
    );
}

#[test]
fn scaling_survives_large_values_and_an_event_that_never_ran() {
    for (words, scaled) in [
        ([u64::MAX, 1 << 40, 1 << 40], json!(u64::MAX)),
        ([1000, 200, 0], json!(null)),
    ] {
        let read = read(BOTH_TIMES, &words, &[TASK_CLOCK]).unwrap();
        assert_eq!(read["counters"][0].get("scaled"), Some(&scaled));
    }
}

#[test]
fn a_group_that_changed_gets_numbers_instead_of_wrong_names() {
    assert_eq!(
        read(GROUP, &[2, 10, 20], &[TASK_CLOCK]).unwrap()["counters"],
        json!([{"name": "0", "value": 10}, {"name": "1", "value": 20}])
    );
}

#[test]
fn an_event_in_the_error_state_has_no_counters() {
    assert_eq!(read(GROUP, &[], &[]).unwrap()["counters"], json!([]));
}

#[test]
fn bytes_that_do_not_fit_the_format_are_a_loss() {
    assert_eq!(read(GROUP, &[u64::MAX, 10], &[]), None);
    assert_eq!(read(1 << 5, &[10, 20], &[TASK_CLOCK]), None);
}
