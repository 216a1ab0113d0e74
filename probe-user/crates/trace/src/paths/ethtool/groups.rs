//! The standard statistics in a netlink reply, with the names that `ethtool` prints.
//!
//! The numbers are those of `include/uapi/linux/ethtool_netlink.h`, and the names those of IEEE
//! 802.3 and RFC 2819.

use crate::{
    decode::{
        bytes::split_pod,
        netlink::{attributes, number},
    },
    recording::Counter,
};

// The attributes of a group, and of a histogram's bucket.
const GROUP_ID: u16 = 2;
const STAT: u16 = 4;
const RX_BUCKET: u16 = 5;
const TX_BUCKET: u16 = 6;
const BUCKET_LOW: u16 = 7;
const BUCKET_HIGH: u16 = 8;
const BUCKET_VALUE: u16 = 9;

/// Each group by its id, with its statistics by their attribute types.
const GROUPS: [(&str, &[&str]); 5] = [
    ("eth-phy", &["SymbolErrorDuringCarrier"]),
    (
        "eth-mac",
        &[
            "FramesTransmittedOK",
            "SingleCollisionFrames",
            "MultipleCollisionFrames",
            "FramesReceivedOK",
            "FrameCheckSequenceErrors",
            "AlignmentErrors",
            "OctetsTransmittedOK",
            "FramesWithDeferredXmissions",
            "LateCollisions",
            "FramesAbortedDueToXSColls",
            "FramesLostDueToIntMACXmitError",
            "CarrierSenseErrors",
            "OctetsReceivedOK",
            "FramesLostDueToIntMACRcvError",
            "MulticastFramesXmittedOK",
            "BroadcastFramesXmittedOK",
            "FramesWithExcessiveDeferral",
            "MulticastFramesReceivedOK",
            "BroadcastFramesReceivedOK",
            "InRangeLengthErrors",
            "OutOfRangeLengthField",
            "FrameTooLongErrors",
        ],
    ),
    (
        "eth-ctrl",
        &[
            "MACControlFramesTransmitted",
            "MACControlFramesReceived",
            "UnsupportedOpcodesReceived",
        ],
    ),
    (
        "rmon",
        &[
            "etherStatsUndersizePkts",
            "etherStatsOversizePkts",
            "etherStatsFragments",
            "etherStatsJabbers",
        ],
    ),
    (
        "phydev",
        &[
            "RxFrames", "RxOctets", "RxErrors", "TxFrames", "TxOctets", "TxErrors",
        ],
    ),
];

/// Adds the statistics in the attribute `ETHTOOL_A_STATS_GRP`. Those of a later kernel get numbers.
pub fn decode(group: &[u8], counters: &mut Vec<Counter<'static>>) -> Option<()> {
    let id: u32 = number(group, GROUP_ID)?;
    let known = GROUPS.get(id as usize);
    let prefix = known.map_or_else(|| format!("group{id}"), |&(name, _)| name.to_owned());
    for (kind, nested) in attributes(group) {
        counters.push(match kind {
            STAT => {
                let (index, value) = attributes(nested).next()?;
                let name = match known.and_then(|(_, names)| names.get(usize::from(index))) {
                    Some(name) => format!("{prefix}-{name}"),
                    None => format!("{prefix}-{index}"),
                };
                Counter::new(name, split_pod(value)?.0)
            }
            RX_BUCKET => bucket(&format!("rx-{prefix}"), nested)?,
            TX_BUCKET => bucket(&format!("tx-{prefix}"), nested)?,
            _ => continue,
        });
    }
    Some(())
}

fn bucket(prefix: &str, bucket: &[u8]) -> Option<Counter<'static>> {
    let range = match (
        number::<u32>(bucket, BUCKET_LOW)?,
        number::<u32>(bucket, BUCKET_HIGH)?,
    ) {
        (0, high) => high.to_string(),
        (low, 0) => format!("{low}toMax"),
        (low, high) => format!("{low}to{high}"),
    };
    let name = format!("{prefix}-etherStatsPkts{range}Octets");
    Some(Counter::new(name, number(bucket, BUCKET_VALUE)?))
}
