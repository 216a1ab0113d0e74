//! Decodes the files in `hw_counters/`, and the netlink replies to `rdma statistic`.

use kcompat_ebpf::tag;

use crate::{
    decode::{
        bytes::{c_string, split_pod},
        call::{Decode, Input},
    },
    paths::sysfs,
    recording::{Counter, Read, Text, Via},
};

/// The size of `struct nlmsghdr`.
const MESSAGE_HEADER_LEN: usize = 16;
/// The size of `struct nlattr`, which is also the alignment of attributes.
const ATTRIBUTE_HEADER_LEN: usize = 4;
const ATTRIBUTE_TYPE_MASK: u16 = 0x3fff;

// Values of `enum rdma_nldev_attr`, in `include/uapi/rdma/rdma_netlink.h`.
const DEV_NAME: u16 = 2;
const PORT_INDEX: u16 = 3;
const COUNTER_TABLE: u16 = 77;
const COUNTER_ENTRY: u16 = 78;
const COUNTER_ID: u16 = 79;
const HWCOUNTERS: u16 = 80;
const HWCOUNTER_ENTRY: u16 = 81;
const HWCOUNTER_NAME: u16 = 82;
const HWCOUNTER_VALUE: u16 = 83;

pub struct Decoder;

impl Decode for Decoder {
    fn tags(&self) -> &'static [u32] {
        &[tag::HWSTATS_SYSFS, tag::HWSTATS_NETLINK, tag::HWSTATS_DUMP]
    }

    fn decode(&mut self, mut read: Read<'static>, input: Input<'_>) -> Option<Vec<Read<'static>>> {
        if input.call.tag != tag::HWSTATS_SYSFS {
            return decode_netlink(read, input.values()?);
        }
        read.cached = Some(input.detail().map(|detail| detail != 0));
        let counter = |file: &str, value| Counter::new(file.to_owned(), value);
        Some(vec![sysfs::decode(read, &input, counter)?])
    }
}

/// Returns the reads in `reply`: one for a port, or one for each bound counter.
fn decode_netlink(mut read: Read<'static>, reply: &[u8]) -> Option<Vec<Read<'static>>> {
    read.via = Some(Text::name_of(Via::Netlink));
    // The kernel keeps no cache for netlink.
    read.cached = Some(read.error.is_none().then_some(false));
    if read.error.is_some() {
        return Some(vec![read]);
    }
    let message = reply.get(MESSAGE_HEADER_LEN..)?;
    read.device = Some(c_string(find(message, DEV_NAME)?).into());
    match find(message, COUNTER_TABLE) {
        Some(table) => find_all(table, COUNTER_ENTRY)
            .map(|entry| with_statistics(read.clone(), entry))
            .collect(),
        None => Some(vec![with_statistics(read, message)?]),
    }
}

fn with_statistics(mut read: Read<'static>, attributes: &[u8]) -> Option<Read<'static>> {
    let number = |kind| Some(split_pod::<u32>(find(attributes, kind)?)?.0);
    let counter = |entry| {
        let (value, _) = split_pod(find(entry, HWCOUNTER_VALUE)?)?;
        Some(Counter::new(c_string(find(entry, HWCOUNTER_NAME)?), value))
    };
    let entries = find_all(find(attributes, HWCOUNTERS)?, HWCOUNTER_ENTRY);
    read.counters = entries.map(counter).collect::<Option<_>>()?;
    read.port = number(PORT_INDEX);
    read.counter_id = number(COUNTER_ID);
    Some(read)
}

/// Returns the payload of the first attribute of type `kind`.
fn find(attributes: &[u8], kind: u16) -> Option<&[u8]> {
    find_all(attributes, kind).next()
}

/// Returns the payload of each attribute of type `kind`.
fn find_all(mut rest: &[u8], kind: u16) -> impl Iterator<Item = &[u8]> {
    let attributes = std::iter::from_fn(move || {
        let ([len, found], _) = split_pod::<[u16; 2]>(rest)?;
        let payload = rest.get(ATTRIBUTE_HEADER_LEN..len.into())?;
        let padded_len = usize::from(len).next_multiple_of(ATTRIBUTE_HEADER_LEN);
        rest = rest.get(padded_len..).unwrap_or_default();
        Some((found & ATTRIBUTE_TYPE_MASK, payload))
    });
    attributes.filter_map(move |(found, payload)| (found == kind).then_some(payload))
}
