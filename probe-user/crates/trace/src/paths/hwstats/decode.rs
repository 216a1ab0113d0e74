//! Decodes the files in `hw_counters/`, and the netlink replies to `rdma statistic`.

use kcompat_ebpf::tag;

use super::DEV_NAME;
use crate::{
    decode::{
        call::{Decode, Input},
        netlink::{MESSAGE_HEADER_LEN, find, find_all, number, string},
    },
    paths::sysfs,
    recording::{Counter, Read, Text, Via},
};

// Values of `enum rdma_nldev_attr`, in `include/uapi/rdma/rdma_netlink.h`.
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
            #[cfg(target_os = "linux")]
            if read.error.is_some() && read.device.is_none() {
                read.device = input.detail().and_then(super::device::name).map(Text::from);
            }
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
    read.device = Some(string(message, DEV_NAME)?.into());
    match find(message, COUNTER_TABLE) {
        Some(table) => find_all(table, COUNTER_ENTRY)
            .map(|entry| with_statistics(read.clone(), entry))
            .collect(),
        None => Some(vec![with_statistics(read, message)?]),
    }
}

fn with_statistics(mut read: Read<'static>, attributes: &[u8]) -> Option<Read<'static>> {
    let counter = |entry| {
        Some(Counter::new(
            string(entry, HWCOUNTER_NAME)?,
            number(entry, HWCOUNTER_VALUE)?,
        ))
    };
    let entries = find_all(find(attributes, HWCOUNTERS)?, HWCOUNTER_ENTRY);
    read.counters = entries.map(counter).collect::<Option<_>>()?;
    read.port = number(attributes, PORT_INDEX);
    read.counter_id = number(attributes, COUNTER_ID);
    Some(read)
}
