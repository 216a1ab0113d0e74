//! `ibv_read_counters`, on the test device and through mlx5's own code.

use serde_json::json;

use crate::lab::{Left, Recording, assert_same, results};

pub fn judge(left: &Left, recording: &Recording) {
    let calls = left.calls("uverbs");
    let expected = "EINVAL 0 8191 16 17 3 EINVAL 1 2 EFAULT ENOENT 4 5 7 7 7 EIO 5 EINVAL EINVAL";
    assert_eq!(results(&calls), expected);
    assert_same(
        &calls,
        &recording.events(|event| event["probe"] == "uverbs"),
    );

    // The stock mlx5_ib put these into their slots, by the descriptions in `device/mlx5.c`.
    let tid = &left.calls("mlx5")[0]["tid"];
    let read = &recording.events(|event| &event["tid"] == tid)[0];
    let mut expected = json!([
        {"name": "bytes", "slot": 0, "value": 7000},
        {"name": "1", "value": 0},
        {"name": "packets", "slot": 2, "value": 7},
        {"name": "packets+bytes", "slot": 3, "value": 7007},
        {"name": "4", "value": 0},
    ]);
    if !left.has_module_btf() {
        for (slot, counter) in expected.as_array_mut().unwrap().iter_mut().enumerate() {
            *counter = json!({"name": slot.to_string(), "value": counter["value"]});
        }
    }
    assert_eq!(read["counters"], expected);
}
