//! Decoding of mad records. Offsets and select bits follow `struct ib_pma_portcounters` and
//! `struct ib_pma_portcounters_ext` in the kernel's `include/rdma/ib_pma.h`.

use kcompat_ebpf::{Call, MadRequest, tag};
use serde_json::{Value, json};

use super::DESCRIPTOR;
use crate::paths::testing::{call, decode, sysfs_file};

const GET: MadRequest = MadRequest {
    id: 1,
    select: 0,
    select2: 0,
    attribute: 0x12,
    lid: 4,
    method: 1,
    port_select: 2,
};
const EXTENDED: u16 = 0x1d;
const SET: u8 = 2;

/// Returns a 256-byte MAD whose attribute data begins with `data`.
fn response(status: u16, data: &[u8]) -> Vec<u8> {
    let mut mad = vec![0; 256];
    mad[4..6].copy_from_slice(&status.to_be_bytes());
    mad[64..][..data.len()].copy_from_slice(data);
    mad
}

fn exchange(tag: u32, mad: MadRequest, response: &[u8]) -> Option<Value> {
    let call = Call { mad, ..call(tag) };
    Some(decode(&DESCRIPTOR, &call, response, &[])?[0].take())
}

fn read_file(attribute: u16, name: &str, text: &str, result: i32) -> Value {
    let call = Call {
        mad: MadRequest { attribute, ..GET },
        result,
        ..call(tag::MAD_SYSFS)
    };
    decode(&DESCRIPTOR, &call, &sysfs_file("1", name, text), &[]).unwrap()[0].take()
}

#[test]
fn port_counters_are_big_endian_and_saturate_at_their_own_widths() {
    #[rustfmt::skip]
    let data = [
        0, 2, 0, 0,             // reserved, PortSelect, CounterSelect
        0x01, 0x02, 3, 0xff,    // symbol errors, link recoveries, link downs
        0x00, 0xff, 0, 5,       // receive errors, remote physical errors
        0, 6, 0xff, 0xff,       // switch relay errors, discards
        8, 9, 0, 0xaf,          // constraint errors, CounterSelect2, integrity and overrun
        0, 18, 0, 12,           // QP1 and VL15 drops
        0x01, 0, 0, 0,          // data sent
        0xff, 0xff, 0xff, 0xff, // data received
        0, 0, 0, 15,            // packets sent
        0, 0, 0, 16,            // packets received
        0, 0, 0, 17,            // ticks of waiting
    ];
    let read = exchange(tag::MAD_UMAD, GET, &response(0, &data)).unwrap();
    assert_eq!(
        read["counters"],
        json!([
            {"name": "SymbolErrorCounter", "value": 0x0102},
            {"name": "LinkErrorRecoveryCounter", "value": 3},
            {"name": "LinkDownedCounter", "value": 0xff, "saturated": true},
            {"name": "PortRcvErrors", "value": 0xff},
            {"name": "PortRcvRemotePhysicalErrors", "value": 5},
            {"name": "PortRcvSwitchRelayErrors", "value": 6},
            {"name": "PortXmitDiscards", "value": 0xffff, "saturated": true},
            {"name": "PortXmitConstraintErrors", "value": 8},
            {"name": "PortRcvConstraintErrors", "value": 9},
            {"name": "LocalLinkIntegrityErrors", "value": 0xa},
            {"name": "ExcessiveBufferOverrunErrors", "value": 0xf, "saturated": true},
            {"name": "VL15Dropped", "value": 12},
            {"name": "PortXmitData", "value": 0x0100_0000},
            {"name": "PortRcvData", "value": u32::MAX, "saturated": true},
            {"name": "PortXmitPkts", "value": 15},
            {"name": "PortRcvPkts", "value": 16},
            {"name": "PortXmitWait", "value": 17},
            {"name": "QP1Dropped", "value": 18},
        ])
    );
    assert_eq!(
        json!([
            read["via"],
            read["attribute"],
            read["target_lid"],
            read["port_select"]
        ]),
        json!(["umad", "PortCounters", 4, 2])
    );
    assert_eq!(read.get("selected"), None);
}

#[test]
fn additional_extended_counters_appear_only_if_the_agent_fills_them() {
    let request = MadRequest {
        attribute: EXTENDED,
        ..GET
    };
    let counters = |data: &[u8]| {
        exchange(tag::MAD_UMAD, request, &response(0, data)).unwrap()["counters"].take()
    };
    let mut data = [0; 192];
    data[8..16].copy_from_slice(&0xffff_ffff_u64.to_be_bytes());
    let plain = counters(&data);
    assert_eq!(plain.as_array().unwrap().len(), 8);
    assert_eq!(plain[0], json!({"name": "PortXmitData", "value": u32::MAX}));

    data[168..176].fill(0xff);
    let all = counters(&data);
    assert_eq!(all.as_array().unwrap().len(), 22);
    assert_eq!(
        all[20],
        json!({"name": "PortXmitWait", "value": u64::MAX, "saturated": true})
    );
}

#[test]
fn a_reset_from_the_wire_has_its_counters_and_no_caller() {
    let request = MadRequest {
        method: SET,
        select: 0x8002,
        select2: 1,
        ..GET
    };
    let read = exchange(tag::MAD_WIRE, request, &response(0, &[])).unwrap();
    let names = json!(["LinkErrorRecoveryCounter", "PortRcvPkts", "PortXmitWait"]);
    assert_eq!([&read["selected"], &read["cleared"]], [&names; 2]);
    assert_eq!(
        json!([
            read["via"],
            read["source_lid"],
            read["pid"],
            read["duration_ns"]
        ]),
        json!(["wire", 4, null, null])
    );
}

#[test]
fn an_extended_reset_clears_only_the_additional_counters_that_are_echoed() {
    let request = MadRequest {
        method: SET,
        attribute: EXTENDED,
        select: 0x0002,
        select2: 0x1001,
        ..GET
    };
    let echo = response(0, &[0, 0, 0, 0, 0, 0, 0x10, 0]);
    let read = exchange(tag::MAD_UMAD, request, &echo).unwrap();
    assert_eq!(
        read["selected"],
        json!(["PortRcvData", "SymbolErrorCounter", "PortXmitWait"])
    );
    assert_eq!(read["cleared"], json!(["PortRcvData", "PortXmitWait"]));
}

#[test]
fn a_refused_reset_clears_nothing() {
    let request = MadRequest {
        method: SET,
        select: 0x1000,
        ..GET
    };
    let read = exchange(tag::MAD_UMAD, request, &response(0x0c, &[])).unwrap();
    assert_eq!(
        json!([
            read["error"],
            read["mad_status"],
            read["selected"],
            read["cleared"]
        ]),
        json!(["EIO", 0x0c, ["PortXmitData"], []])
    );
}

#[test]
fn a_short_response_is_a_loss() {
    assert_eq!(exchange(tag::MAD_UMAD, GET, &[0; 255]), None);
}

#[test]
fn a_file_saturates_at_the_width_of_its_attribute() {
    let counter = |attribute| {
        read_file(attribute, "port_xmit_data", "4294967295\n", 11)["counters"][0].take()
    };
    let unsaturated = json!({"name": "PortXmitData", "value": u32::MAX});
    assert_eq!(counter(GET.attribute)["saturated"], true);
    assert_eq!(counter(EXTENDED), unsaturated);
    assert_eq!(counter(0), unsaturated, "the attribute is unknown");
}

#[test]
fn a_file_without_a_number_is_unavailable_and_not_zero() {
    for (text, result) in [("N/A (no PMA)\n", 13), ("1000\n", -5)] {
        let read = read_file(0, "port_xmit_data", text, result);
        assert_eq!(read["counters"], json!([]));
        assert_eq!(read["unavailable"], json!(["PortXmitData"]));
    }
}
