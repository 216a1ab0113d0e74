//! Builds recordings as input for `report`.

use std::fs;

use serde_json::{Value, json};

use super::root;

const SECOND: u64 = 1_000_000_000;

pub fn sample() -> String {
    fs::read_to_string(root().join("probe-user/tests/samples/recording-1.jsonl")).unwrap()
}

/// Returns a record of a read of one port counter, at time `second`.
pub fn read(second: u64, name: &str, value: u64) -> Value {
    json!({"type": "read", "probe": "mad", "via": "sysfs", "time_ns": second * SECOND, "duration_ns": 1000 * second, "pid": 7, "comm": "exporter",
        "device": "mlx5_0", "port": 1, "counters": [{"name": name, "value": value, "saturated": value == u64::from(u32::MAX)}]})
}

pub fn reset(second: u64, name: &str) -> Value {
    json!({"type": "reset", "probe": "mad", "via": "wire", "time_ns": second * SECOND, "source_lid": 4, "device": "mlx5_0", "port": 1,
        "port_select": 1, "selected": [name], "cleared": [name]})
}

pub fn recording(host: &str, lines: &[Value]) -> String {
    let (start, end) = (
        json!({"type": "start", "schema": 1, "host": host}),
        json!({"type": "end"}),
    );
    [&[start], lines, &[end]]
        .concat()
        .iter()
        .map(|line| format!("{line}\n"))
        .collect()
}
