//! The layouts of PortCounters and PortCountersExtended, with the names that `perfquery` prints.

use crate::recording::{Attribute, Counter};

/// One counter of an attribute.
#[derive(Clone, Copy)]
struct Field {
    name: &'static str,
    /// The counter's file in `counters/`; empty if it has none.
    file: &'static str,
    /// In bits, from the start of the attribute.
    offset: usize,
    /// In bits.
    width: usize,
}

const fn field(name: &'static str, file: &'static str, offset: usize, width: usize) -> Field {
    Field {
        name,
        file,
        offset,
        width,
    }
}

/// In the order of the bits of CounterSelect, then of CounterSelect2.
#[rustfmt::skip]
const PORT_COUNTERS: [Field; 18] = [
    field("SymbolErrorCounter",           "symbol_error",                     32, 16),
    field("LinkErrorRecoveryCounter",     "link_error_recovery",              48,  8),
    field("LinkDownedCounter",            "link_downed",                      56,  8),
    field("PortRcvErrors",                "port_rcv_errors",                  64, 16),
    field("PortRcvRemotePhysicalErrors",  "port_rcv_remote_physical_errors",  80, 16),
    field("PortRcvSwitchRelayErrors",     "port_rcv_switch_relay_errors",     96, 16),
    field("PortXmitDiscards",             "port_xmit_discards",              112, 16),
    field("PortXmitConstraintErrors",     "port_xmit_constraint_errors",     128,  8),
    field("PortRcvConstraintErrors",      "port_rcv_constraint_errors",      136,  8),
    field("LocalLinkIntegrityErrors",     "local_link_integrity_errors",     152,  4),
    field("ExcessiveBufferOverrunErrors", "excessive_buffer_overrun_errors", 156,  4),
    field("VL15Dropped",                  "VL15_dropped",                    176, 16),
    field("PortXmitData",                 "port_xmit_data",                  192, 32),
    field("PortRcvData",                  "port_rcv_data",                   224, 32),
    field("PortXmitPkts",                 "port_xmit_packets",               256, 32),
    field("PortRcvPkts",                  "port_rcv_packets",                288, 32),
    field("PortXmitWait",                 "port_xmit_wait",                  320, 32),
    field("QP1Dropped",                   "",                                160, 16),
];
/// In the order of the bits of CounterSelect.
#[rustfmt::skip]
const EXTENDED: [Field; 8] = [
    field("PortXmitData",          "port_xmit_data",          64, 64),
    field("PortRcvData",           "port_rcv_data",          128, 64),
    field("PortXmitPkts",          "port_xmit_packets",      192, 64),
    field("PortRcvPkts",           "port_rcv_packets",       256, 64),
    field("PortUnicastXmitPkts",   "unicast_xmit_packets",   320, 64),
    field("PortUnicastRcvPkts",    "unicast_rcv_packets",    384, 64),
    field("PortMulticastXmitPkts", "multicast_xmit_packets", 448, 64),
    field("PortMulticastRcvPkts",  "multicast_rcv_packets",  512, 64),
];

/// Returns the 64-bit forms of the other PortCounters, which newer agents put after [`EXTENDED`].
/// They are in the order of the bits of its CounterSelect2.
fn additional() -> impl Iterator<Item = Field> {
    (PORT_COUNTERS.into_iter())
        .filter(|narrow| EXTENDED.iter().all(|wide| wide.name != narrow.name))
        .enumerate()
        .map(|(index, narrow)| field(narrow.name, "", 576 + 64 * index, 64))
}

impl Field {
    fn counter(self, value: u64) -> Counter<'static> {
        Counter {
            saturated: value == u64::MAX >> (64 - self.width),
            ..Counter::new(self.name, value)
        }
    }

    /// Reads the counter from an attribute's big-endian `data`.
    fn read(self, data: &[u8]) -> Counter<'static> {
        let bit = |index: usize| u64::from(data[index / 8] >> (7 - index % 8) & 1);
        let bits = self.offset..self.offset + self.width;
        self.counter(bits.fold(0, |value, index| value << 1 | bit(index)))
    }
}

/// Returns the counters in `data`, which is the whole data field of a MAD.
pub fn read_all(attribute: Attribute, data: &[u8]) -> Vec<Counter<'static>> {
    let read = |field: Field| field.read(data);
    if attribute == Attribute::PortCounters {
        return PORT_COUNTERS.map(read).into();
    }
    // An agent without the additional counters leaves them zeroed, which is not a count of zero.
    let mut additional: Vec<_> = additional().map(read).collect();
    if additional.iter().all(|counter| counter.value == 0) {
        additional.clear();
    }
    EXTENDED.map(read).into_iter().chain(additional).collect()
}

/// Returns the names of the counters whose bits are set in CounterSelect and CounterSelect2.
pub fn selected(attribute: Attribute, select: u16, select2: u32) -> Vec<&'static str> {
    let (first, second) = match attribute {
        Attribute::PortCounters => (&PORT_COUNTERS[..16], PORT_COUNTERS[16..].to_vec()),
        Attribute::PortCountersExtended => (&EXTENDED[..], additional().collect()),
    };
    let mut names = Vec::new();
    for (fields, mask) in [(first, u32::from(select)), (&second, select2)] {
        let set = (fields.iter().enumerate()).filter(|(bit, _)| mask >> bit & 1 == 1);
        names.extend(set.map(|(_, field)| field.name));
    }
    names
}

/// Returns the counter for a file in `counters/`. An unknown file keeps its own name.
pub fn from_file(attribute: Option<Attribute>, file: &str, value: u64) -> Counter<'static> {
    // Some files can come from either attribute. If that is unknown, only the wider is certain to
    // be saturated at all ones.
    let tables: [&[Field]; 2] = match attribute {
        Some(Attribute::PortCounters) => [&PORT_COUNTERS, &EXTENDED],
        _ => [&EXTENDED, &PORT_COUNTERS],
    };
    match (tables.into_iter().flatten()).find(|field| field.file == file) {
        Some(field) => field.counter(value),
        None => Counter::new(file.to_owned(), value),
    }
}
