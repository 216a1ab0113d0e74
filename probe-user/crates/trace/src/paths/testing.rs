//! Helpers that feed ring-buffer records to a read path's decoder.

use bytemuck::Zeroable as _;
use kcompat_ebpf::{Call, SysfsFile, tag};
use serde_json::Value;

use super::descriptor::Descriptor;
use crate::decode::{
    devices::Devices,
    ring::{Decoded, RingDecoder},
};

/// Returns a decoder whose clock is 1000 ns behind Unix time.
pub fn decoder(descriptor: &Descriptor, wanted_devices: &[&str]) -> RingDecoder {
    let devices = Devices::new(wanted_devices.iter().map(|&name| name.into()).collect());
    RingDecoder::new(descriptor.name, (descriptor.decoder)(), 1000, devices)
}

/// Returns a successful call by thread 8 of process 7 on `mlx5_0`, from 100 to 130 ns.
pub fn call(tag: u32) -> Call {
    Call {
        tag,
        thread: 7 << 32 | 8,
        start_ns: 100,
        end_ns: 130,
        cgroup_id: 9,
        comm: padded("reader"),
        device: padded("mlx5_0"),
        ..Call::zeroed()
    }
}

/// Returns the payload for a read of a sysfs file.
pub fn sysfs_file(port: &str, name: &str, text: &str) -> Vec<u8> {
    let (name, port, text) = (padded(name), padded(port), padded(text));
    bytemuck::bytes_of(&SysfsFile { name, port, text }).to_vec()
}

/// Returns a `struct nlattr` with its payload and padding.
pub fn attribute(kind: u16, payload: &[u8]) -> Vec<u8> {
    let len = payload.len() as u16 + 4;
    let mut bytes = [&len.to_ne_bytes(), &kind.to_ne_bytes(), payload].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

pub fn nested(kind: u16, attributes: &[Vec<u8>]) -> Vec<u8> {
    const NLA_F_NESTED: u16 = 1 << 15;
    attribute(kind | NLA_F_NESTED, &attributes.concat())
}

/// Returns the reads as a recording has them, or `None` if the call counts as lost.
pub fn to_json(decoded: Decoded) -> Option<Value> {
    match decoded {
        Decoded::Reads(reads) => Some(serde_json::to_value(reads).unwrap()),
        Decoded::ValuesMissed => None,
        Decoded::Closed { .. } => panic!("expected a call"),
    }
}

/// Decodes `call` with these payloads, as [`to_json`] returns it.
pub fn decode(descriptor: &Descriptor, call: &Call, values: &[u8], names: &[u8]) -> Option<Value> {
    let payloads = [(tag::VALUES, values), (tag::NAMES, names)];
    to_json(decoder(descriptor, &[]).replay(call, &payloads).unwrap())
}

fn padded<const N: usize>(text: &str) -> [u8; N] {
    let mut field = [0; N];
    field[..text.len()].copy_from_slice(text.as_bytes());
    field
}
