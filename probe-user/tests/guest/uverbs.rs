//! Tests `ibv_read_counters` records, on the test device and through mlx5's own read function.

use serde_json::json;

use crate::lab::{GuestRun, Recording, assert_calls_match, call_results};

pub fn assert_recorded(guest: &GuestRun, recording: &Recording) {
    let calls = guest.calls("uverbs");
    let through_mlx5 = if guest.path("mlx5.lines").exists() {
        "5 EINVAL "
    } else {
        ""
    };
    let expected = format!(
        "EINVAL 0 8191 16 17 3 EINVAL 1 2 EFAULT ENOENT 4 5 7 7 7 EIO {through_mlx5}EINVAL"
    );
    assert_eq!(call_results(&calls), expected);
    assert_calls_match(
        &calls,
        &recording.events(|event| event["probe"] == "uverbs"),
    );
}

/// The stock mlx5_ib filled these slots, following the descriptions in `device/mlx5.c`.
pub fn assert_mlx5_slots(guest: &GuestRun, recording: &Recording) {
    let tid = &guest.calls("mlx5")[0]["tid"];
    let read = &recording.events(|event| &event["tid"] == tid)[0];
    let mut expected = json!([
        {"name": "bytes", "slot": 0, "value": 7000},
        {"name": "1", "value": 0},
        {"name": "packets", "slot": 2, "value": 7},
        {"name": "packets+bytes", "slot": 3, "value": 7007},
        {"name": "4", "value": 0},
    ]);
    if !guest.has_module_btf() {
        for (slot, counter) in expected.as_array_mut().unwrap().iter_mut().enumerate() {
            *counter = json!({"name": slot.to_string(), "value": counter["value"]});
        }
    }
    assert_eq!(read["counters"], expected);
}
