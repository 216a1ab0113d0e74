//! Decodes `ETHTOOL_GSTATS`, and the netlink replies with the standard statistics.

use kcompat_ebpf::tag;

use super::{groups, names::Names};
use crate::{
    decode::{
        bytes::array_of,
        call::{Decode, Input},
        netlink::{self, MESSAGE_HEADER_LEN, find, find_all},
    },
    recording::{Counter, Read, Text, Via},
};

/// `NLMSG_MIN_TYPE`. Lower types are netlink's own, such as the end of a dump.
const MIN_FAMILY: u16 = 16;
/// The size of `struct genlmsghdr`.
const FAMILY_HEADER_LEN: usize = 4;

// From `include/uapi/linux/ethtool_netlink.h`.
const STATS_GET_REPLY: u8 = 33;
const HEADER: u16 = 2;
const GROUP: u16 = 4;
const DEV_NAME: u16 = 2;

pub struct Decoder {
    names: Names,
    /// The inode of this process's network namespace.
    own_namespace: Option<u64>,
}

impl Decoder {
    pub fn new() -> Self {
        Self {
            names: Names::default(),
            own_namespace: crate::decode::namespace::inode("net"),
        }
    }

    fn decode_ioctl(&mut self, mut read: Read<'static>, values: &[u8]) -> Read<'static> {
        read.via = Some(Text::name_of(Via::Ioctl));
        let values = array_of::<u64>(values);
        if values.len() > 0 {
            let names = self.names.of(&interface(&read), values.len());
            let name =
                |index: usize| names.map_or_else(|| index.to_string(), |all| all[index].clone());
            read.counters = values
                .enumerate()
                .map(|(index, value)| Counter::new(name(index), value))
                .collect();
        }
        read
    }
}

impl Decode for Decoder {
    fn tags(&self) -> &'static [u32] {
        &[
            tag::ETHTOOL_IOCTL,
            tag::ETHTOOL_STRINGS,
            tag::ETHTOOL_NETLINK,
            tag::ETHTOOL_DUMP,
        ]
    }

    fn decode(&mut self, mut read: Read<'static>, input: Input<'_>) -> Option<Vec<Read<'static>>> {
        read.netns = input
            .detail()
            .filter(|&inode| Some(inode) != self.own_namespace);
        match input.call.tag {
            tag::ETHTOOL_STRINGS => {
                self.names.learn(interface(&read), input.values()?);
                Some(Vec::new())
            }
            tag::ETHTOOL_IOCTL => Some(vec![self.decode_ioctl(read, input.values()?)]),
            _ => decode_netlink(read, &input),
        }
    }
}

fn interface(read: &Read<'_>) -> (Option<u64>, String) {
    (
        read.netns,
        read.device.as_deref().unwrap_or_default().to_owned(),
    )
}

/// Returns a read for each interface in the reply.
fn decode_netlink(mut read: Read<'static>, input: &Input<'_>) -> Option<Vec<Read<'static>>> {
    read.via = Some(Text::name_of(Via::Netlink));
    let device = |attributes| netlink::string(find(attributes, HEADER)?, DEV_NAME).map(Text::from);
    if read.error.is_some() {
        let request = input.names.get(MESSAGE_HEADER_LEN + FAMILY_HEADER_LEN..);
        read.device = request.and_then(device);
        return Some(vec![read]);
    }
    let mut reads = Vec::new();
    for (kind, payload) in netlink::messages(input.values()?)? {
        if kind < MIN_FAMILY {
            continue;
        }
        let (&[STATS_GET_REPLY, ..], attributes) =
            payload.split_first_chunk::<FAMILY_HEADER_LEN>()?
        else {
            return None;
        };
        let mut read = Read {
            device: Some(device(attributes)?),
            ..read.clone()
        };
        find_all(attributes, GROUP)
            .try_for_each(|group| groups::decode(group, &mut read.counters))?;
        reads.push(read);
    }
    Some(reads)
}
