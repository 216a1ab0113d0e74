//! The replies to `rdma statistic`. The numbers are those of the kernel's `rdma_netlink.h`.

use super::text;
use crate::runtime::{Counter, Read, Via};

const HEADER_LEN: usize = 16;
const TYPE_MASK: u16 = 0x3fff;

const DEV_NAME: u16 = 2;
const PORT_INDEX: u16 = 3;
const COUNTER_TABLE: u16 = 77;
const COUNTER_ENTRY: u16 = 78;
const COUNTER_ID: u16 = 79;
const HWCOUNTERS: u16 = 80;
const HWCOUNTER_ENTRY: u16 = 81;
const HWCOUNTER_NAME: u16 = 82;
const HWCOUNTER_VALUE: u16 = 83;

/// The reads in `reply`: a port's, or one for each bound counter.
pub fn decode(mut read: Read, reply: &[u8]) -> Option<Vec<Read>> {
    read.via = Some(Via::Netlink);
    // The kernel keeps no cache on this path.
    read.cached = Some(read.error.is_none().then_some(false));
    if read.error.is_some() {
        return Some(vec![read]);
    }
    let message = reply.get(HEADER_LEN..)?;
    read.device = Some(text(find(message, DEV_NAME)?));
    match find(message, COUNTER_TABLE) {
        Some(table) => (all(table, COUNTER_ENTRY).map(|entry| fill(read.clone(), entry))).collect(),
        None => Some(vec![fill(read, message)?]),
    }
}

fn fill(mut read: Read, attributes: &[u8]) -> Option<Read> {
    let number = |kind| Some(u32::from_ne_bytes(*find(attributes, kind)?.first_chunk()?));
    let counter = |entry| {
        let value = u64::from_ne_bytes(*find(entry, HWCOUNTER_VALUE)?.first_chunk()?);
        Some(Counter::new(text(find(entry, HWCOUNTER_NAME)?), value))
    };
    let entries = all(find(attributes, HWCOUNTERS)?, HWCOUNTER_ENTRY);
    read.counters = entries.map(counter).collect::<Option<_>>()?;
    (read.port, read.counter_id) = (number(PORT_INDEX), number(COUNTER_ID));
    Some(read)
}

fn find(attributes: &[u8], kind: u16) -> Option<&[u8]> {
    all(attributes, kind).next()
}

/// The payload of each attribute of that kind.
fn all(mut rest: &[u8], kind: u16) -> impl Iterator<Item = &[u8]> {
    let attributes = std::iter::from_fn(move || {
        let [len, found] = bytemuck::cast::<[u8; 4], [u16; 2]>(*rest.first_chunk()?);
        let payload = rest.get(4..len.into())?;
        rest = (rest.get(usize::from(len).next_multiple_of(4)..)).unwrap_or_default();
        Some((found & TYPE_MASK, payload))
    });
    attributes.filter_map(move |(found, payload)| (found == kind).then_some(payload))
}
