//! Decoding of ethtool records. The attribute numbers are those of `ethtool_netlink.h`.

use bytemuck::cast_slice;
use kcompat_ebpf::{Call, state, tag};
use serde_json::{Value, json};

use super::DESCRIPTOR;
use crate::paths::testing::{attribute, call, decode, decoder, nested, to_json};

/// Returns a call in another network namespace, where the decoder asks the kernel nothing.
fn call_in(namespace: u64, tag: u32) -> Call {
    Call {
        state: state::HAS_DETAIL,
        detail: namespace,
        ..call(tag)
    }
}

fn message(command: u8, device: &str, groups: &[Vec<u8>]) -> Vec<u8> {
    let header = nested(2, &[attribute(2, format!("{device}\0").as_bytes())]);
    let payload = [vec![command, 1, 0, 0], header, groups.concat()].concat();
    [
        cast_slice(&[payload.len() as u32 + 16, 21, 0, 0]),
        &payload[..],
    ]
    .concat()
}

fn group(id: u32, members: &[Vec<u8>]) -> Vec<u8> {
    nested(4, &[attribute(2, &id.to_ne_bytes()), members.concat()])
}

fn stat(index: u16, value: u64) -> Vec<u8> {
    nested(4, &[attribute(index, &value.to_ne_bytes())])
}

#[test]
fn values_get_names_only_from_the_same_interface_and_of_the_same_number() {
    let mut decoder = decoder(&DESCRIPTOR, &[]);
    // A name that fills its field has no terminator.
    let strings = [&[b'a'; 32][..], b"b", &[0; 31]].concat();
    let learned = decoder.replay(
        &call_in(1, tag::ETHTOOL_STRINGS),
        &[(tag::VALUES, &strings)],
    );
    assert_eq!(to_json(learned.unwrap()), Some(json!([])));

    let mut names = |namespace, more: &[u64]| -> Value {
        let payloads = [
            (tag::VALUES, cast_slice(&[7u64])),
            (tag::MORE_VALUES, cast_slice(more)),
        ];
        let reads = to_json(
            decoder
                .replay(&call_in(namespace, tag::ETHTOOL_IOCTL), &payloads)
                .unwrap(),
        );
        let read = reads.unwrap()[0].take();
        assert_eq!(read["netns"], namespace);
        read["counters"]
            .as_array()
            .unwrap()
            .iter()
            .map(|counter| counter["name"].clone())
            .collect()
    };
    assert_eq!(names(1, &[8]), json!(["a".repeat(32), "b"]));
    assert_eq!(names(2, &[8]), json!(["0", "1"]));
    assert_eq!(names(1, &[8, 9]), json!(["0", "1", "2"]));
}

#[test]
fn a_dump_has_a_read_for_each_interface_and_numbers_what_it_does_not_know() {
    let dump = [
        message(
            33,
            "eth0",
            &[group(1, &[stat(3, u64::MAX - 1), stat(99, 2)])],
        ),
        message(33, "eth1", &[group(9, &[stat(0, 3)])]),
        cast_slice(&[20u32, 3, 0, 0, 0]).to_vec(),
    ]
    .concat();
    let reads = decode(&DESCRIPTOR, &call(tag::ETHTOOL_DUMP), &dump, &[]).unwrap();
    let found = reads
        .as_array()
        .unwrap()
        .iter()
        .map(|read| json!([read["device"], read["counters"]]));
    assert_eq!(
        Value::from_iter(found),
        json!([
            ["eth0", [{"name": "eth-mac-FramesReceivedOK", "value": u64::MAX - 1},
                      {"name": "eth-mac-99", "value": 2}]],
            ["eth1", [{"name": "group9-0", "value": 3}]],
        ])
    );
}

#[test]
fn a_truncated_or_foreign_reply_is_a_loss() {
    let reply = message(33, "eth0", &[group(0, &[stat(0, 1)])]);
    for wrong in (1..reply.len())
        .map(|len| &reply[..len])
        .chain([&message(1, "eth0", &[])[..]])
    {
        assert_eq!(
            decode(&DESCRIPTOR, &call(tag::ETHTOOL_NETLINK), wrong, &[]),
            None
        );
    }
}
