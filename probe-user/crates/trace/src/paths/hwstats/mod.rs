//! The hwstats read path: a driver's hardware statistics. Its eBPF programs are in
//! `probe-ebpf/src/program/hwstats`.

mod decode;
#[cfg(target_os = "linux")]
mod device;
mod plan;
#[cfg(test)]
mod tests;

use super::descriptor::{Descriptor, IB_CORE, Pool};

/// `RDMA_NLDEV_ATTR_DEV_NAME`.
const DEV_NAME: u16 = 2;

pub const DESCRIPTOR: Descriptor = Descriptor {
    name: "hwstats",
    help: "A driver's statistics, through hw_counters/ and netlink",
    plan: plan::plan,
    modules: &["ib_core"],
    needed_with: IB_CORE,
    maps: &[("TIMESTAMPS", 4096)],
    decoder: || Box::new(decode::Decoder),
    pool: Pool::Local,
    has_private_values: false,
    has_device: true,
    has_resets: false,
    has_positional_names: false,
    data_counters: &[],
};
