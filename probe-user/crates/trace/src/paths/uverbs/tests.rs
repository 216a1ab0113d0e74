//! Decoding of uverbs records, and through them of what all read paths share.

use bytemuck::{bytes_of, cast_slice};
use kcompat_ebpf::{Call, Payload, state, tag};
use serde_json::json;

use super::DESCRIPTOR;
use crate::paths::testing::{call, decode, decoder, to_json};

/// Returns a record with the values of the call that began at `start_ns`, followed by padding.
fn values_record(thread: u64, start_ns: u64, values: &[u64]) -> Vec<u8> {
    let header = Payload {
        tag: tag::VALUES,
        len: size_of_val(values) as u32,
        thread,
        start_ns,
    };
    [bytes_of(&header), cast_slice(values), &[0xff; 16]].concat()
}

#[test]
fn a_read_has_its_caller_flags_and_numbered_slots() {
    let call = Call {
        state: state::HAS_DETAIL,
        detail: 1,
        ..call(tag::UVERBS)
    };
    assert_eq!(
        decode(&DESCRIPTOR, &call, cast_slice(&[5, u64::MAX]), &[]).unwrap(),
        json!([{
            "probe": "uverbs", "time_ns": 1100, "duration_ns": 30, "pid": 7, "tid": 8,
            "cgroup_id": 9, "comm": "reader", "device": "mlx5_0", "port": null, "error": null,
            "flags": 1, "counters": [{"name": "0", "value": 5}, {"name": "1", "value": u64::MAX}],
        }])
    );
}

#[test]
fn mlx5_descriptions_name_the_slots() {
    // `struct mlx5_ib_flow_counters_desc { description, index }`: 0 is packets and 1 is bytes.
    // The last two name a slot and a description that do not exist.
    let descriptions: [[u32; 2]; 5] = [[1, 0], [0, 2], [1, 2], [0, 3], [2, 1]];
    let (values, names) = (cast_slice(&[700u64, 0, 707]), cast_slice(&descriptions));
    let reads = decode(&DESCRIPTOR, &call(tag::UVERBS), values, names).unwrap();
    assert_eq!(
        reads[0]["counters"],
        json!([
            {"name": "bytes", "value": 700, "slot": 0},
            {"name": "1", "value": 0},
            {"name": "packets+bytes", "value": 707, "slot": 2},
        ])
    );
}

#[test]
fn a_failed_call_has_an_errno_and_no_values() {
    for (result, name) in [
        (-524, "ENOTSUPP"),
        (-4000, "4000"),
        #[cfg(target_os = "linux")]
        (-14, "EFAULT"),
    ] {
        let call = Call {
            result,
            ..call(tag::UVERBS)
        };
        let reads = decode(&DESCRIPTOR, &call, &[1; 8], &[]).unwrap();
        assert_eq!(reads[0]["error"], name);
        assert_eq!(reads[0]["counters"], json!([]));
    }
}

#[test]
fn interleaved_values_go_to_their_own_calls() {
    let mut decoder = decoder(&DESCRIPTOR, &[]);
    for (thread, start_ns, value) in [(1, 10, 7), (2, 11, 8), (3, 12, 9)] {
        (decoder.decode(&values_record(thread, start_ns, &[value]))).unwrap();
    }
    let mut counters = |thread, start_ns| {
        let call = Call {
            thread,
            start_ns,
            ..call(tag::UVERBS)
        };
        let reads = to_json(decoder.decode(bytes_of(&call)).unwrap())?;
        Some(reads[0]["counters"].clone())
    };
    assert_eq!(counters(2, 11), Some(json!([{"name": "0", "value": 8}])));
    assert_eq!(counters(1, 10), Some(json!([{"name": "0", "value": 7}])));
    assert_eq!(counters(3, 99), None, "a later call of the same thread");
}

#[test]
fn the_device_filter_drops_only_other_named_devices() {
    let count = |wanted, call: &Call| {
        let decoded = decoder(&DESCRIPTOR, &[wanted]).replay(call, &[(tag::VALUES, &[])]);
        to_json(decoded.unwrap()).unwrap().as_array().unwrap().len()
    };
    let mut call = call(tag::UVERBS);
    assert_eq!([count("mlx5_0", &call), count("mlx5_1", &call)], [1, 0]);
    call.device[0] = 0;
    assert_eq!(count("mlx5_1", &call), 1);
}

#[test]
fn a_short_or_foreign_record_is_an_error() {
    let mut decoder = decoder(&DESCRIPTOR, &[]);
    let record = values_record(1, 1, &[1, 2, 3]);
    assert!(decoder.decode(&record[..32]).is_err());
    assert!(decoder.decode(bytes_of(&call(tag::PERF))).is_err());
}
