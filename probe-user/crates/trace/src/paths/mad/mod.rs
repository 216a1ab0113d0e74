//! The mad read path: InfiniBand PortCounters. Its eBPF programs are in
//! `probe-ebpf/src/program/mad`.

mod counters;
mod decode;
mod plan;
#[cfg(test)]
mod tests;

use kcompat_ebpf::MAX_CALLS;

use super::descriptor::{Descriptor, IB_CORE, Pool};

pub const DESCRIPTOR: Descriptor = Descriptor {
    name: "mad",
    help: "InfiniBand PortCounters, through counters/, umad and the wire",
    plan: plan::plan,
    modules: &["ib_core", "ib_umad"],
    needed_with: IB_CORE,
    maps: &[("REQUESTS", MAX_CALLS), ("SENT", MAX_CALLS)],
    decoder: || Box::new(decode::Decoder),
    pool: Pool::Local,
    has_private_values: false,
    has_device: true,
    has_resets: true,
    has_positional_names: false,
    data_counters: &[("PortXmitData", 4), ("PortRcvData", 4)],
};
