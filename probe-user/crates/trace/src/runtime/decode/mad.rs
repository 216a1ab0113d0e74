//! PortCounters and PortCountersExtended, under the names that `perfquery` prints.

use kcompat_ebpf::{Call, MAD_LEN, MadRequest, tag};

use crate::runtime::{Attribute, Counter, Read, Via};

const STATUS: usize = 4;
const DATA: usize = 64;

/// A counter's name, its file in `counters/`, and its offset and width in bits.
type Field = (&'static str, &'static str, usize, usize);

/// In the order of the bits of CounterSelect, then of CounterSelect2.
#[rustfmt::skip]
const PORT_COUNTERS: [Field; 18] = [
    ("SymbolErrorCounter",           "symbol_error",                     32, 16),
    ("LinkErrorRecoveryCounter",     "link_error_recovery",              48,  8),
    ("LinkDownedCounter",            "link_downed",                      56,  8),
    ("PortRcvErrors",                "port_rcv_errors",                  64, 16),
    ("PortRcvRemotePhysicalErrors",  "port_rcv_remote_physical_errors",  80, 16),
    ("PortRcvSwitchRelayErrors",     "port_rcv_switch_relay_errors",     96, 16),
    ("PortXmitDiscards",             "port_xmit_discards",              112, 16),
    ("PortXmitConstraintErrors",     "port_xmit_constraint_errors",     128,  8),
    ("PortRcvConstraintErrors",      "port_rcv_constraint_errors",      136,  8),
    ("LocalLinkIntegrityErrors",     "local_link_integrity_errors",     152,  4),
    ("ExcessiveBufferOverrunErrors", "excessive_buffer_overrun_errors", 156,  4),
    ("VL15Dropped",                  "VL15_dropped",                    176, 16),
    ("PortXmitData",                 "port_xmit_data",                  192, 32),
    ("PortRcvData",                  "port_rcv_data",                   224, 32),
    ("PortXmitPkts",                 "port_xmit_packets",               256, 32),
    ("PortRcvPkts",                  "port_rcv_packets",                288, 32),
    ("PortXmitWait",                 "port_xmit_wait",                  320, 32),
    ("QP1Dropped",                   "",                                160, 16),
];
/// In the order of the bits of CounterSelect.
#[rustfmt::skip]
const EXTENDED: [Field; 8] = [
    ("PortXmitData",          "port_xmit_data",          64, 64),
    ("PortRcvData",           "port_rcv_data",          128, 64),
    ("PortXmitPkts",          "port_xmit_packets",      192, 64),
    ("PortRcvPkts",           "port_rcv_packets",       256, 64),
    ("PortUnicastXmitPkts",   "unicast_xmit_packets",   320, 64),
    ("PortUnicastRcvPkts",    "unicast_rcv_packets",    384, 64),
    ("PortMulticastXmitPkts", "multicast_xmit_packets", 448, 64),
    ("PortMulticastRcvPkts",  "multicast_rcv_packets",  512, 64),
];

/// The 64-bit forms of the other PortCounters, which newer agents put after [`EXTENDED`], in the
/// order of the bits of its CounterSelect2.
fn additional() -> impl Iterator<Item = Field> {
    let is_new = |field: &Field| EXTENDED.iter().all(|known| known.0 != field.0);
    let others = PORT_COUNTERS.into_iter().filter(is_new).enumerate();
    others.map(|(index, (name, ..))| (name, "", 576 + 64 * index, 64))
}

pub fn attribute(id: u16) -> Option<Attribute> {
    match id {
        MadRequest::PORT_COUNTERS => Some(Attribute::PortCounters),
        MadRequest::EXTENDED => Some(Attribute::PortCountersExtended),
        _ => None,
    }
}

/// A request and its `answer`, which is empty if the call failed.
///
/// What was asked for comes from the request, because some drivers leave it out of the answer.
pub fn decode(mut read: Read, call: &Call, answer: &[u8]) -> Option<Read> {
    let request = call.mad;
    let attribute = attribute(request.attribute)?;
    (read.attribute, read.port_select) = (Some(attribute), Some(request.port_select));
    if call.tag == tag::MAD_WIRE {
        (read.via, read.source_lid) = (Some(Via::Wire), Some(request.lid));
    } else {
        (read.via, read.target_lid) = (Some(Via::Umad), Some(request.lid));
    }
    if read.error.is_none() {
        let answer: &[u8; MAD_LEN] = answer.first_chunk()?;
        match u16::from_be_bytes([answer[STATUS], answer[STATUS + 1]]) {
            0 => read.counters = counters(attribute, &answer[DATA..]),
            status => (read.error, read.mad_status) = (Some("EIO".to_owned()), Some(status)),
        }
    }
    if request.method == MadRequest::SET {
        let mut confirmed = request;
        // perfquery selects the additional counters of any agent. One that has them repeats that.
        if let (Attribute::PortCountersExtended, Some(echo)) = (attribute, answer.get(DATA + 4..)) {
            confirmed.select2 &= u32::from_be_bytes(*echo.first_chunk()?);
        }
        let cleared = read.error.is_none().then(|| selected(attribute, confirmed));
        read.cleared = Some(cleared.unwrap_or_default());
        read.selected = Some(selected(attribute, request));
    }
    Some(read)
}

fn counters(attribute: Attribute, data: &[u8]) -> Vec<Counter> {
    let counter = |(name, _, offset, width): Field| {
        let bit = |at: usize| u64::from(data[at / 8] >> (7 - at % 8) & 1);
        let value = (offset..offset + width).fold(0, |value, at| value << 1 | bit(at));
        Counter {
            saturated: is_all_ones(value, width),
            ..Counter::new(name, value)
        }
    };
    if attribute == Attribute::PortCounters {
        return PORT_COUNTERS.map(counter).into();
    }
    // An agent that lacks the additional ones leaves their room zeroed, which is no count of zero.
    let mut more: Vec<_> = additional().map(counter).collect();
    if more.iter().all(|counter| counter.value == 0) {
        more.clear();
    }
    EXTENDED.map(counter).into_iter().chain(more).collect()
}

fn selected(attribute: Attribute, request: MadRequest) -> Vec<&'static str> {
    let (first, second) = match attribute {
        Attribute::PortCounters => (&PORT_COUNTERS[..16], PORT_COUNTERS[16..].to_vec()),
        Attribute::PortCountersExtended => (&EXTENDED[..], additional().collect()),
    };
    let masks = [(first, request.select.into()), (&second, request.select2)];
    let chosen = masks.into_iter().flat_map(|(fields, mask): (_, u32)| {
        let is_set = move |&(bit, _): &(usize, _)| mask >> bit & 1 == 1;
        fields.iter().enumerate().filter(is_set)
    });
    chosen.map(|(_, field)| field.0).collect()
}

/// Gives a counter that is named after its file its proper name, and marks it if it is saturated.
pub fn describe_file(counter: &mut Counter, attribute: Option<Attribute>) {
    // Some files can be of either attribute. Where it is unknown, only the wider width is certain.
    let tables: [&[Field]; 2] = match attribute {
        Some(Attribute::PortCounters) => [&PORT_COUNTERS, &EXTENDED],
        _ => [&EXTENDED, &PORT_COUNTERS],
    };
    let mut fields = tables.into_iter().flatten();
    if let Some(&(name, _, _, width)) = fields.find(|field| field.1 == counter.name) {
        counter.name = name.to_owned();
        counter.saturated = is_all_ones(counter.value, width);
    }
}

fn is_all_ones(value: u64, width: usize) -> bool {
    value == u64::MAX >> (64 - width)
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable as _;

    use super::*;

    #[test]
    fn the_additional_counters_appear_only_where_an_agent_fills_them() {
        let mut data = [0; MAD_LEN - DATA];
        assert_eq!(counters(Attribute::PortCountersExtended, &data).len(), 8);
        data[168..176].fill(0xff);
        let found = counters(Attribute::PortCountersExtended, &data);
        let saturated: Vec<_> = found.iter().filter(|counter| counter.saturated).collect();
        assert_eq!((found.len(), saturated.len()), (22, 1));
        assert_eq!(saturated[0].name, "PortXmitWait");
    }

    #[test]
    fn each_select_has_its_own_bits() {
        let request = MadRequest {
            select: 0x8002,
            select2: 0x1001,
            ..MadRequest::zeroed()
        };
        assert_eq!(
            selected(Attribute::PortCounters, request),
            ["LinkErrorRecoveryCounter", "PortRcvPkts", "PortXmitWait"]
        );
        assert_eq!(
            selected(Attribute::PortCountersExtended, request),
            ["PortRcvData", "SymbolErrorCounter", "PortXmitWait"]
        );
    }

    #[test]
    fn a_file_saturates_at_the_width_of_its_attribute() {
        let is_saturated = |attribute| {
            let mut counter = Counter::new("port_xmit_data", u32::MAX.into());
            describe_file(&mut counter, attribute);
            counter.saturated
        };
        assert!(is_saturated(Some(Attribute::PortCounters)));
        assert!(!is_saturated(Some(Attribute::PortCountersExtended)));
    }
}
