//! The ethtool read path: a network interface's statistics. Its eBPF programs are in
//! `probe-ebpf/src/program/ethtool`.

mod decode;
mod groups;
mod names;
mod plan;
#[cfg(test)]
mod tests;

use super::descriptor::{Descriptor, IB_CORE, Pool};

pub const DESCRIPTOR: Descriptor = Descriptor {
    name: "ethtool",
    help: "A network interface's statistics, as `ethtool -S` reads them",
    plan: plan::plan,
    modules: &[],
    needed_with: IB_CORE,
    maps: &[],
    decoder: || Box::new(decode::Decoder::new()),
    pool: Pool::Interface,
    has_private_values: false,
    has_device: true,
    has_resets: false,
    has_positional_names: false,
    data_counters: &[],
};
