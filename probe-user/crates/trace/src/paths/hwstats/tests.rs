//! Decoding of hwstats records. The attribute numbers are those of `rdma_netlink.h`.

use kcompat_ebpf::{Call, state, tag};
use serde_json::json;

use super::DESCRIPTOR;
use crate::paths::testing::{attribute, call, decode, nested, sysfs_file};

fn port_index(port: u32) -> Vec<u8> {
    attribute(3, &port.to_ne_bytes())
}

fn hwcounters(counters: &[(&str, u64)]) -> Vec<u8> {
    let entry = |&(name, value): &(&str, u64)| {
        let name = attribute(82, format!("{name}\0").as_bytes());
        nested(81, &[name, attribute(83, &value.to_ne_bytes())])
    };
    nested(80, &Vec::from_iter(counters.iter().map(entry)))
}

/// Returns a netlink message about the device `rxe0`.
fn reply(attributes: &[Vec<u8>]) -> Vec<u8> {
    let device = [attribute(1, &[0; 4]), attribute(2, b"rxe0\0")];
    [vec![0; 16], device.concat(), attributes.concat()].concat()
}

#[test]
fn a_netlink_reply_has_the_statistics_of_a_port() {
    let statistics = hwcounters(&[("sent_pkts", 3), ("rx", u64::MAX)]);
    let reply = reply(&[port_index(2), statistics]);
    assert_eq!(
        decode(&DESCRIPTOR, &call(tag::HWSTATS_NETLINK), &reply, &[]).unwrap(),
        json!([{
            "probe": "hwstats", "time_ns": 1100, "duration_ns": 30, "pid": 7, "tid": 8,
            "cgroup_id": 9, "comm": "reader", "device": "rxe0", "port": 2, "error": null,
            "flags": null, "via": "netlink", "cached": false,
            "counters": [{"name": "sent_pkts", "value": 3}, {"name": "rx", "value": u64::MAX}],
        }])
    );
}

#[test]
fn a_dump_has_a_read_for_each_bound_counter() {
    let entry = |id: u32, value| {
        let id = attribute(79, &id.to_ne_bytes());
        nested(78, &[port_index(1), id, hwcounters(&[("rx", value)])])
    };
    let reply = reply(&[nested(77, &[entry(4, 40), entry(5, 50)])]);
    let reads = decode(&DESCRIPTOR, &call(tag::HWSTATS_DUMP), &reply, &[]).unwrap();
    let found = (reads.as_array().unwrap().iter()).map(|read| {
        json!([
            read["port"],
            read["counter_id"],
            read["counters"][0]["value"]
        ])
    });
    assert_eq!(
        Vec::from_iter(found),
        [json!([1, 4, 40]), json!([1, 5, 50])]
    );
}

#[test]
fn a_truncated_reply_is_a_loss() {
    let reply = reply(&[port_index(1), hwcounters(&[("rx", 1)])]);
    for len in 0..reply.len() {
        let call = call(tag::HWSTATS_NETLINK);
        assert_eq!(
            decode(&DESCRIPTOR, &call, &reply[..len], &[]),
            None,
            "{len}"
        );
    }
}

#[test]
fn a_sysfs_read_says_whether_it_was_cached() {
    let file = sysfs_file("2", "out_of_buffer", "1234\n");
    for (state, detail, cached) in [
        (state::HAS_DETAIL, 1, json!(true)),
        (state::HAS_DETAIL, 0, json!(false)),
        (0, 0, json!(null)),
    ] {
        let call = Call {
            state,
            detail,
            result: 5,
            ..call(tag::HWSTATS_SYSFS)
        };
        let read = &decode(&DESCRIPTOR, &call, &file, &[]).unwrap()[0];
        assert_eq!(read.get("cached"), Some(&cached));
        assert_eq!(
            json!([read["via"], read["port"], read["counters"]]),
            json!(["sysfs", 2, [{"name": "out_of_buffer", "value": 1234}]])
        );
    }
}

#[test]
fn a_sysfs_read_at_end_of_file_has_no_value() {
    let file = sysfs_file("", "lifespan", "10\n");
    let read = &decode(&DESCRIPTOR, &call(tag::HWSTATS_SYSFS), &file, &[]).unwrap()[0];
    assert_eq!(
        json!([
            read["file"],
            read["port"],
            read["counters"],
            read["unavailable"]
        ]),
        json!(["lifespan", null, [], null])
    );
}
