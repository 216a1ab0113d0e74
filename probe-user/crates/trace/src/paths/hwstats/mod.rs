//! The hwstats read path: a driver's hardware statistics. Its eBPF programs are in
//! `probe-ebpf/src/program/hwstats`.

mod decode;
mod plan;
#[cfg(test)]
mod tests;

use super::descriptor::Descriptor;

pub const DESCRIPTOR: Descriptor = Descriptor {
    name: "hwstats",
    help: "A driver's statistics, through hw_counters/ and netlink",
    plan: plan::plan,
    modules: &["ib_core"],
    maps: &[("TIMESTAMPS", 4096)],
    decoder: || Box::new(decode::Decoder),
    is_per_process: false,
    has_device: true,
    has_resets: false,
    has_positional_names: false,
    data_counters: &[],
};
